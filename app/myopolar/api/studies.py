"""The routes under `/studies`."""

from typing import Annotated

from fastapi import APIRouter, Path, Query, Response
from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from myopolar.api.classify import ACCEPTED
from myopolar.api.dependencies import Admin, Reader, Revision, TheService, Viewer, Wait
from myopolar.api.openapi import download
from myopolar.api.schemas import (
    StudyDetail,
    StudyPage,
    accepted_response,
    json_response,
    study_response,
    summary,
)
from myopolar.domain.anatomy import VESSELS
from myopolar.domain.errors import NotFoundError
from myopolar.domain.fields import OptionalText, Strict
from myopolar.domain.read import Read, RecordedRead
from myopolar.domain.report import Report, VesselReport
from myopolar.domain.revision import RevisionRecord
from myopolar.domain.stored import StudyFilter
from myopolar.intake.request import ViewPose

router = APIRouter(prefix="/studies", tags=["studies"])


class Reanalysis(Strict):
    """Fits to correct. Earlier corrections of other views are kept."""

    poses: list[ViewPose] = []
    note: OptionalText = Field(None, description="Why. It is kept with the revision.")


@router.get("", response_model=StudyPage)
def list_studies(
    service: TheService, caller: Viewer, wanted: Annotated[StudyFilter, Query()]
) -> Response:
    """Studies, newest first. Pass `next_cursor` back as `cursor` for the next page."""
    page = service.studies.page(caller, wanted)
    return json_response({"items": [*map(summary, page.items)], "next_cursor": page.next_cursor})


@router.get("/{study_id}", response_model=StudyDetail)
async def get_study(
    service: TheService, caller: Viewer, study_id: str, revision: Revision = None, wait: Wait = 0
) -> Response:
    """A study and, once it is done, its report."""
    return study_response(await service.studies.fetch_when_ended(caller, study_id, revision, wait))


@router.get("/{study_id}/vessels/{vessel}")
def get_vessel(
    service: TheService,
    caller: Viewer,
    study_id: str,
    vessel: Annotated[str, Path(json_schema_extra={"enum": [*VESSELS]})],
    revision: Revision = None,
) -> VesselReport:
    """The report on one coronary territory."""
    report = service.studies.fetch_reported(caller, study_id, revision).report
    if not isinstance(report, Report):
        raise NotFoundError("Only a perfusion study has vessel reports.")
    for name, found in report.vessels.items():
        if name.lower() == vessel.lower():
            return found
    raise NotFoundError(f"No such vessel. Ask for one of {', '.join(VESSELS)}.")


@router.post("/{study_id}/revisions", **ACCEPTED)
def reanalyse(
    service: TheService,
    caller: Viewer,
    study_id: str,
    change: Reanalysis | SkipJsonSchema[None] = None,
    revision: Revision = None,
) -> Response:
    """Analyse the study again with the active bundle. Earlier revisions stay as they are."""
    change = change or Reanalysis()
    study = service.submissions.reanalyse(caller, study_id, change.poses, revision, change.note)
    return accepted_response(study, waited=False)


@router.get("/{study_id}/revisions")
def list_revisions(
    service: TheService, caller: Viewer, study_id: str, revision: Revision = None
) -> list[RevisionRecord]:
    """Who made each revision, or one of them, when and why. Oldest first."""
    records = service.studies.history(caller, study_id)
    return [record for record in records if revision in (None, record.revision)]


@router.put("/{study_id}/read")
def record_read(
    service: TheService, caller: Reader, study_id: str, read: Read, revision: Revision = None
) -> RecordedRead:
    """Record your own read, the angiography result, or both."""
    return service.reads.record(caller, study_id, read, revision)


@router.get("/{study_id}/reads")
def list_reads(
    service: TheService, caller: Reader, study_id: str, revision: Revision = None
) -> list[RecordedRead]:
    """Every read of the study, or of one revision, oldest first."""
    found = service.reads.of_study(caller, study_id)
    return [read for read in found if revision in (None, read.revision)]


@router.delete("/{study_id}", status_code=204)
def erase_study(
    service: TheService, caller: Admin, study_id: str, revision: Revision = None
) -> None:
    """Erase the study with all its files, revisions and reads."""
    service.studies.erase(caller, study_id, revision)


_MEDIA_TYPE = "application/pdf"


@router.get("/{study_id}/report.pdf", **download(_MEDIA_TYPE))
def get_report_pdf(
    service: TheService, caller: Viewer, study_id: str, revision: Revision = None
) -> Response:
    """The report on one page, with its pictures."""
    from myopolar.reports.pdf.page import (
        stored_pdf,  # a service that prints nothing never loads a typesetter
    )

    study = service.studies.fetch_reported(caller, study_id, revision)
    display = service.studies.display(caller, study.id, study.revision)
    pdf = stored_pdf(study, display, service.studies.history(caller, study.id))
    disposition = f'attachment; filename="myopolar-{study.id}-{study.revision}.pdf"'
    return Response(pdf, media_type=_MEDIA_TYPE, headers={"Content-Disposition": disposition})
