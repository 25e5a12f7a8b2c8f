"""`POST /classify` and `POST /classify/mde`."""

from typing import Annotated, Any

from fastapi import APIRouter, Header, Request, Response

from myopolar.api.dependencies import Submitter, Wait
from myopolar.api.openapi import headers
from myopolar.api.schemas import StudyDetail, accepted_response
from myopolar.api.uploads import submit_body

router = APIRouter(tags=["studies"])

IdempotencyKey = Annotated[
    str | None,
    Header(
        min_length=1,
        max_length=255,
        description="The same key and content get the same study; other content is refused.",
    ),
]

# Invented uptake, for the docs page to post.
_NORMAL = [76, 71, 70, 69, 74, 78, 88, 86, 84, 80, 86, 90, 85, 88, 82, 87, 84]
_ANTERIOR_DEFECT = [66, 66, 70, 69, 74, 78, 55, 62, 84, 80, 86, 90, 48, 58, 80, 85, 56]
_EXAMPLES = {
    "ischaemia": {
        "summary": "A reversible LAD defect, as 17 segments",
        "value": {
            "patient": {"id": "EXAMPLE-1", "sex": "F", "age": 64, "bmi": 28.7},
            "origin": "simulated",
            "maps": [
                {"phase": "stress", "segments": _ANTERIOR_DEFECT},
                {"phase": "rest", "segments": _NORMAL},
            ],
        },
    },
    "normal": {
        "summary": "A normal stress map alone",
        "value": {"origin": "simulated", "maps": [{"phase": "stress", "segments": _NORMAL}]},
    },
}
_FILES = {"type": "array", "items": {"type": "string", "format": "binary"}}
_METADATA = {"type": "string", "description": "JSON with any of the JSON body's fields."}
_BODY = {
    "application/json": {
        "schema": {"$ref": "#/components/schemas/StudyRequest"},
        "examples": _EXAMPLES,
    },
    "multipart/form-data": {
        "schema": {
            "type": "object",
            "properties": {
                "files": _FILES,
                "stress": _FILES,
                "rest": _FILES,
                "metadata": _METADATA,
            },
        }
    },
}
_LOCATED = {"headers": headers("Location")}
ACCEPTED: dict[str, Any] = {
    "status_code": 202,
    "response_model": StudyDetail,
    "response_description": "The study is stored.",
    "responses": {
        200: {"model": StudyDetail, "description": "The study ended within `wait`."} | _LOCATED,
        202: _LOCATED,
    },
}


@router.post(
    "/classify", openapi_extra={"requestBody": {"required": True, "content": _BODY}}, **ACCEPTED
)
async def classify(
    request: Request, caller: Submitter, wait: Wait = 0, idempotency_key: IdempotencyKey = None
) -> Response:
    """Store a perfusion study and queue it for analysis."""
    study = await submit_body(request, caller, "perfusion", idempotency_key, wait)
    return accepted_response(study, bool(wait))


_MDE_METADATA = {
    "type": "string",
    "description": "JSON with any of `patient`, `accession`, `study_uid`, `study_date`, `origin`, "
    "`series`, `late_enhancement` and `spacing_mm`.",
}
_MDE_FORM = {"type": "object", "properties": {"files": _FILES, "metadata": _MDE_METADATA}}
_MDE_BODY = {"required": True, "content": {"multipart/form-data": {"schema": _MDE_FORM}}}


@router.post("/classify/mde", openapi_extra={"requestBody": _MDE_BODY}, **ACCEPTED)
async def classify_mde(
    request: Request, caller: Submitter, wait: Wait = 0, idempotency_key: IdempotencyKey = None
) -> Response:
    """Store a delayed-enhancement MRI study (DICOM, NIfTI or zips) and queue it for analysis."""
    study = await submit_body(request, caller, "mde", idempotency_key, wait)
    return accepted_response(study, bool(wait))
