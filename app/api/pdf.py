"""`GET /studies/{id}/report.pdf`."""

from fastapi import APIRouter, Response

from app.api.dependencies import Revision, TheService, Viewer

router = APIRouter(prefix="/studies", tags=["studies"])

_MEDIA_TYPE = "application/pdf"


@router.get(
    "/{study_id}/report.pdf",
    response_class=Response,
    responses={200: {"content": {_MEDIA_TYPE: {}}}},
)
def get_pdf(
    service: TheService, caller: Viewer, study_id: str, revision: Revision = None
) -> Response:
    """The report on one page, with its pictures."""
    from app.reports.pdf import stored_pdf  # a service that prints nothing never loads a typesetter

    study = service.studies.fetch_reported(caller, study_id, revision)
    pdf = stored_pdf(study, service.studies.display(caller, study.id, study.revision))
    disposition = f'attachment; filename="myopolar-{study.id}-{study.revision}.pdf"'
    return Response(pdf, media_type=_MEDIA_TYPE, headers={"Content-Disposition": disposition})
