"""The shapes of the API's answers."""

from datetime import datetime
from typing import Any

import orjson
from fastapi import Response
from pydantic import BaseModel, Field

from myopolar.domain.final import FinalSummary
from myopolar.domain.mde import MdeReport
from myopolar.domain.outcome import ENDED, Status
from myopolar.domain.patient import StudyIdentity
from myopolar.domain.report import Report, Verdict
from myopolar.domain.stored import Images, StoredStudy
from myopolar.domain.submission import Kind


class StudySummary(StudyIdentity):
    """One revision of a study, without its report."""

    id: str
    kind: Kind
    revision: int
    latest_revision: int
    status: Status
    reason: str | None = Field(description="Why it is nondiagnostic or failed.")
    verdict: Verdict | None = Field(description="On the whole study, function included.")
    abnormal: bool | None = Field(description="The call on perfusion, or on enhancement, alone.")
    opinion_hidden: bool = Field(description="Until this reader has recorded their own read.")
    paired_into: str | None = Field(description="The study that has this one as a half.")
    imported: bool = Field(description="From an archive: never delivered and never unread.")
    final: FinalSummary | None = Field(description="The last signed report, if there is one.")
    created_at: datetime
    updated_at: datetime = Field(description="When its status last changed, or it was signed.")


class StudyDetail(StudySummary):
    """One revision of a study."""

    report: Report | MdeReport | None
    images: Images | None = Field(None, description="The maps alone, while the opinion is hidden.")


class StudyPage(BaseModel):
    """Studies, newest first."""

    items: list[StudySummary]
    next_cursor: str | None


_OWN_FIELDS = tuple(name for name in StudySummary.model_fields if name in StoredStudy.__slots__)


def summary(study: StoredStudy) -> dict[str, Any]:
    """The fields of a `StudySummary`."""
    identity: dict[str, Any] = orjson.loads(study.identity_json)
    fields = {name: getattr(study, name) for name in _OWN_FIELDS} | identity
    if final := study.final:
        fields["final"] = final.model_dump()
        if final.revision <= study.revision:
            fields["updated_at"] = max(study.updated_at, final.signed_at)
    return fields


def json_response(body: object, status: int = 200, location: str | None = None) -> Response:
    """An answer that skips FastAPI's second validation."""
    headers = {"Location": location} if location else None
    return Response(orjson.dumps(body), status, headers, "application/json")


def study_response(study: StoredStudy, status: int = 200, location: str | None = None) -> Response:
    """A `StudyDetail`, with the report exactly as it was stored."""
    body = summary(study) | {"report": study.report_json and orjson.Fragment(study.report_json)}
    if study.images:
        body["images"] = study.images.model_dump()
    return json_response(body, status, location)


def accepted_response(study: StoredStudy, waited: bool) -> Response:
    """202, or 200 for a caller who waited and whose study has ended."""
    status = 200 if waited and study.status in ENDED else 202
    return study_response(study, status, f"/studies/{study.id}")
