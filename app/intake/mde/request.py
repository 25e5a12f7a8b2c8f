"""The `metadata` of a delayed-enhancement study."""

from pydantic import Field

from app.domain.patient import StudyIdentity


class MdeRequest(StudyIdentity):
    """Whose study it is, and what its files leave unsaid."""

    series: str | None = Field(
        None, max_length=1000, description="The Series Instance UID or the file to read."
    )
    late_enhancement: bool = Field(
        False, description="States the sequence of a series whose header names none."
    )
    spacing_mm: float | None = Field(None, gt=0, description="Replaces the files' pixel size.")

    def spacing_or(self, found_mm: tuple[float, float]) -> tuple[float, float]:
        return (self.spacing_mm, self.spacing_mm) if self.spacing_mm else found_mm
