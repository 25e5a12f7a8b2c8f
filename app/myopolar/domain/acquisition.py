"""How a perfusion image was made and how its numbers are arranged."""

from typing import Annotated, Final, Literal, Self

from pydantic import Field, model_validator

from myopolar.domain.fields import OptionalText, Strict, spelled

Phase = Literal["stress", "rest"]
Position = Literal["supine", "upright", "prone"]
Modality = Literal["SPECT", "PET"]
Form = Literal["grid", "segments", "picture", "volume"]
Vector = tuple[float, float, float]

_DIRECTIONS = {
    "cw": "clockwise",
    "ccw": "counterclockwise",
    "anticlockwise": "counterclockwise",
    "counter-clockwise": "counterclockwise",
}
_RING_ORDERS = {"apex-to-base": "apex-first", "base-to-apex": "base-first"}
_MODALITIES = {"spect": "SPECT", "nm": "SPECT", "pet": "PET", "pt": "PET"}


class Layout(Strict):
    """The arrangement of a rings-by-sectors table, against the standard bull's-eye display."""

    first_angle_deg: float = Field(
        0, description="Centre of the first sector: 0 anterior, 90 septal, 180 inferior."
    )
    direction: Annotated[Literal["counterclockwise", "clockwise"], spelled(_DIRECTIONS)] = Field(
        "counterclockwise", description="Counterclockwise runs from anterior to septal."
    )
    ring_order: Annotated[Literal["apex-first", "base-first"], spelled(_RING_ORDERS)] = "apex-first"


STANDARD_LAYOUT: Final = Layout()


class Pose(Strict):
    """Where a left ventricle lies, in DICOM patient coordinates (left, posterior, head)."""

    centre_mm: Vector = Field(description="A point on the long axis, inside the cavity.")
    axis: Vector = Field(description="The direction of the long axis, from base to apex.")
    base_mm: float = Field(
        gt=0, le=150, description="From the centre back along the axis to the valve plane."
    )
    apex_mm: float | None = Field(
        None, gt=0, le=150, description="From the centre on to the apex. If null, it is fitted."
    )

    @model_validator(mode="after")
    def _axis_has_a_direction(self) -> Self:
        if not any(self.axis):
            raise ValueError("axis is zero; give the direction from base to apex")
        return self


class Conditions(Strict):
    """The circumstances of one image. Every field may be unknown."""

    position: Annotated[Position | None, spelled({"sitting": "upright"})] = None
    modality: Annotated[Modality | None, spelled(_MODALITIES)] = None
    tracer: OptionalText = None
    camera: OptionalText = None
    attenuation_corrected: bool | None = None
    edv_ml: float | None = Field(None, gt=0, le=1000)
    esv_ml: float | None = Field(None, gt=0, le=1000)

    @model_validator(mode="after")
    def _systole_is_smaller(self) -> Self:
        if self.edv_ml and self.esv_ml and self.esv_ml > self.edv_ml:
            raise ValueError("esv_ml is above edv_ml; the two are probably swapped")
        return self


class Acquisition(Conditions):
    """One view of the heart: a phase under some conditions."""

    phase: Annotated[Phase, spelled()]

    @property
    def view(self) -> tuple[Phase, Position | None, bool | None]:
        """What tells this image from the study's others."""
        return self.phase, self.position, self.attenuation_corrected
