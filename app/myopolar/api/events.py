"""The webhook, as the OpenAPI document describes it. `reports.webhook` writes its bodies."""

from datetime import datetime
from typing import Annotated, Literal

from fastapi import APIRouter, Header, Response
from pydantic import BaseModel, Field

from myopolar.domain.acquisition import Phase, Position
from myopolar.domain.anatomy import Vessel
from myopolar.domain.final import FinalSummary
from myopolar.domain.findings import Topic
from myopolar.domain.mde import MdeReport
from myopolar.domain.outcome import Status
from myopolar.domain.patient import StudyIdentity
from myopolar.domain.read import Call, RecordedPerfusion
from myopolar.domain.report import Opinion, Report, VentricleReport
from myopolar.domain.submission import Kind

EventType = Literal[
    "study.done",
    "study.nondiagnostic",
    "study.failed",
    "study.withdrawn",
    "study.paired",
    "study.ignored",
    "study.signed",
    "study.amended",
    "study.images_changed",
]

router = APIRouter(generate_unique_id_function=lambda route: route.name)


class EventOpinion(Opinion):
    """One call of the report."""

    name: str
    code: str = Field(description="What is called, as in the DICOM and FHIR results.")
    vessel: Vessel | None
    phase: Phase | None


class MeasuredView(BaseModel):
    """What was measured in one view."""

    phase: Phase
    position: Position | None
    attenuation_corrected: bool | None
    primary: bool
    ventricle: VentricleReport | None


class Measurements(BaseModel):
    """What was measured in a signed study."""

    maps: list[MeasuredView]
    tid: float | None


class EventFinal(FinalSummary):
    """A signed report. One that has been withdrawn has only the required fields."""

    study_id: str | None = None
    perfusion: RecordedPerfusion | None = None
    impression: str | None = None
    amends: int | None = None
    superseded_by: int | None = None
    first_signed_at: datetime | None = None
    measurements: Measurements | None = None


class EventData(StudyIdentity):
    """The study, with as much of its result as the destination may have."""

    id: str
    kind: Kind
    revision: int
    status: Status
    reason: str | None
    paired_into: str | None
    preliminary: bool = Field(description="False once a physician has signed.")
    notice: str
    replaces: int | None = Field(description="The revision whose result this one replaces.")
    verdict: Call | None = Field(description="Null while the call on perfusion is withheld.")
    impression: str | None
    opinions: list[EventOpinion]
    withheld: list[Topic] = Field(description="What was left out because it rests on simulation.")
    report: Report | MdeReport | None = Field(description="Null while scores are withheld.")
    final: EventFinal | None


class Event(BaseModel):
    """Each supersedes the study's earlier ones."""

    type: EventType
    timestamp: datetime
    data: EventData


@router.post(
    "study",
    response_class=Response,
    response_description="Any 2xx counts as sent.",
    summary="Event",
)
def receive_event(
    event: Event,
    webhook_id: Annotated[str, Header(description="The same on every attempt.")],
    webhook_timestamp: Annotated[int, Header(description="Seconds since 1970.")],
    webhook_signature: Annotated[
        str, Header(description="`v1,` and the base64 HMAC-SHA256 of `ID.TIMESTAMP.BODY`.")
    ],
) -> None:
    """A revision has ended, or a report was signed. Signed as in Standard Webhooks 1.0."""
