"""A study as the store gives it back."""

from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from typing import Self

from pydantic import Field, field_validator

from myopolar.domain.acquisition import Phase, Position
from myopolar.domain.fields import Strict, Text
from myopolar.domain.final import FinalSummary
from myopolar.domain.mde import MdeReport
from myopolar.domain.outcome import Status
from myopolar.domain.patient import StudyIdentity
from myopolar.domain.report import Part, Report, VentricleReport, Verdict
from myopolar.domain.submission import Kind
from myopolar.domain.wording import headline

STUDY_ID_PATTERN = r"^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$"

_REPORTS: dict[Kind, type[Report | MdeReport]] = {"perfusion": Report, "mde": MdeReport}
_JUDGED_LATER = "The verdict was added to this report later, by stricter rules."


class MapImage(Part):
    """A map with no opinion on it."""

    phase: Phase
    position: Position | None
    attenuation_corrected: bool | None
    primary: bool
    values: list[list[float]]
    ventricle: VentricleReport | None = None


class Images(Part):
    """The part of a report that a blinded reader may see."""

    maps: list[MapImage] = []
    tid: float | None = None


@dataclass(frozen=True, slots=True)
class StoredStudy:
    """One revision of a study. The JSON stays as stored, since most callers only pass it on."""

    id: str
    kind: Kind
    owner: str
    revision: int
    latest_revision: int
    status: Status
    reason: str | None
    abnormal: bool | None
    created_at: datetime
    updated_at: datetime
    identity_json: str
    report_json: bytes | None = None  # left out of lists
    plain_ids: bool = False  # it ended under release 0.1.0; left out of lists
    read: bool | None = None  # only in lists
    opinion_hidden: bool = False
    paired_into: str | None = None  # the study that holds this one as one of its halves
    images: Images | None = None  # in place of the report, when the opinion is hidden
    imported: bool = False
    verdict: Verdict | None = None
    final: FinalSummary | None = None  # the last signed version, as `Studies` gives it

    @property
    def identity(self) -> StudyIdentity:
        return StudyIdentity.model_validate_json(self.identity_json)

    @property
    def report(self) -> Report | MdeReport | None:
        """As it is shown: one of release 0.1.0 is headed by the verdict that it got later."""
        if not self.report_json:
            return None
        report = _REPORTS[self.kind].model_validate_json(self.report_json)
        if report.verdict or not self.verdict:
            return report
        said = f"{headline(self.verdict)} {report.impression}"
        if self.verdict != "normal" and not report.abnormal.positive:
            said += f" {_JUDGED_LATER}"
        return report.model_copy(update={"verdict": self.verdict, "impression": said})

    def without_opinion(self, images: Images | None = None) -> Self:
        """With no call, verdict or report."""
        return replace(self, abnormal=None, verdict=None, report_json=None, images=images)


class StudyFilter(Strict):
    """Which studies to list. The conditions all apply, to each study's latest revision."""

    patient: Text | None = Field(None, description="A patient id.")
    issuer: Text | None = Field(None, description="The issuer of the patient id.")
    accession: Text | None = None
    search: Text | None = Field(None, description="An id, an accession, or words of a name.")
    status: Status | None = None
    finding: Verdict | None = Field(None, description="The signed verdict, or else the model's.")
    unread: bool = Field(False, description="Only studies with no clinician's read.")
    sign_again: bool = Field(
        False, description="Only studies whose signed report is withdrawn or lacks new images."
    )
    date_from: date | None = Field(None, description="The study date, or else the day received.")
    date_to: date | None = None
    updated_since: datetime | None = Field(
        None, description="Analysed or signed since. UTC unless it has an offset."
    )
    cursor: str | None = Field(None, pattern=STUDY_ID_PATTERN, description="A `next_cursor`.")
    limit: int = Field(50, ge=1, le=500)

    @field_validator("updated_since")
    @classmethod
    def _exists_in_utc(cls, moment: datetime | None) -> datetime | None:
        try:
            return moment.astimezone(UTC) if moment and moment.tzinfo else moment
        except OverflowError:
            raise ValueError("give a moment between the years 1 and 9999 in UTC") from None


@dataclass(frozen=True, slots=True)
class Page:
    """Newest first. `next_cursor` is None on the last page."""

    items: list[StoredStudy]
    next_cursor: str | None
