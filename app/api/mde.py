"""`POST /classify/mde`."""

from fastapi import APIRouter, Request, Response

from app.api.classify import ACCEPTED, FILES, IdempotencyKey
from app.api.dependencies import Submitter, Wait
from app.api.schemas import accepted_response
from app.api.uploads import submit_body

router = APIRouter(tags=["studies"])

_METADATA = {
    "type": "string",
    "description": "JSON with any of `patient`, `accession`, `study_uid`, `study_date`, `origin`, "
    "`series`, `late_enhancement` and `spacing_mm`.",
}
_FORM = {"type": "object", "properties": {"files": FILES, "metadata": _METADATA}}
_BODY = {"required": True, "content": {"multipart/form-data": {"schema": _FORM}}}


@router.post("/classify/mde", openapi_extra={"requestBody": _BODY}, **ACCEPTED)
async def classify_mde(
    request: Request, caller: Submitter, wait: Wait = 0, idempotency_key: IdempotencyKey = None
) -> Response:
    """Store a delayed-enhancement MRI study (DICOM, NIfTI or zips) and queue it for analysis."""
    study = await submit_body(request, caller, "mde", idempotency_key, wait)
    return accepted_response(study, bool(wait))
