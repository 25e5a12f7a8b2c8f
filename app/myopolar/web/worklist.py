"""The list of studies, and uploading to it."""

import re
from functools import cache, partial
from typing import Any, Literal
from urllib.parse import urlencode

from fastapi import APIRouter
from fastapi.responses import JSONResponse, Response

from myopolar.api.uploads import submit_body
from myopolar.domain.errors import RefusedError
from myopolar.domain.fields import Strict
from myopolar.domain.stored import StudyFilter
from myopolar.domain.submission import Kind
from myopolar.imaging.colours import SCALES
from myopolar.intake.errors import UnknownPhaseError
from myopolar.reports.drawing.raster import ramp_uri
from myopolar.service.access import may
from myopolar.service.pairing import Pairing
from myopolar.web.dependencies import PageRequest, ToPoll, ToRead, ToSubmit, ToView
from myopolar.web.refusals import fields_in, without_fields
from myopolar.web.rendering import go_to, render

router = APIRouter()

_FILTERS: dict[str, dict[str, object]] = {
    "all": {},
    "unread": {"unread": True},
    "sign-again": {"sign_again": True},
    "abnormal": {"finding": "abnormal"},
    "equivocal": {"finding": "equivocal"},
    "nondiagnostic": {"status": "nondiagnostic"},
    "failed": {"status": "failed"},
}


class _Query(Strict):
    search: str | None = None
    show: Literal[
        "all", "unread", "sign-again", "abnormal", "equivocal", "nondiagnostic", "failed"
    ] = "all"
    cursor: str | None = None


@router.get("/")
def _worklist(asked: ToView) -> Response:
    pairs = Pairing(asked.service).waiting(asked.caller) if may(asked.caller, "read") else 0
    return render(
        asked.request,
        "worklist.html",
        pairs=pairs,
        erased="erased" in asked.fields,
        max_upload_mb=asked.service.settings.max_upload_mb,
        picture_scales=picture_scales(),
        **_listing(asked),
    )


@cache
def picture_scales() -> dict[str, str]:
    """Each scale that a picture can be read by, and its colour bar."""
    return {name: ramp_uri(name) for name in SCALES}


@router.get("/rows")
def _rows(asked: ToPoll) -> Response:
    return render(asked.request, "worklist_rows.html", **_listing(asked))


def _listing(asked: PageRequest) -> dict[str, Any]:
    query = asked.parsed(_Query)
    wanted = StudyFilter.model_validate(query.model_dump(exclude={"show"}) | _FILTERS[query.show])

    def link(**changes: str) -> str:
        return urlencode(query.model_dump(exclude={"cursor"}, exclude_defaults=True) | changes)

    return {
        "query": query,
        "filters": _FILTERS,
        "link": link,
        "page": asked.service.studies.page(asked.caller, wanted),
        "to_sign_again": asked.service.studies.count_to_sign_again(asked.caller),
        "blinded": asked.service.studies.blinds(asked.caller),
    }


@router.get("/next")
def _next_unread(asked: ToRead) -> Response:
    """The next down the list, and after its end the first."""
    wanted = StudyFilter(unread=True, status="done", limit=1)
    below = StudyFilter.model_validate(dict(wanted) | {"cursor": asked.fields.get("after")})
    page = partial(asked.service.studies.page, asked.caller)
    found = page(below).items or page(wanted).items
    return go_to(asked.request, f"/studies/{found[0].id}" if found else "/?show=unread")


@router.post("/studies")
async def _upload(asked: ToSubmit) -> Response:
    if asked.fields:
        raise RefusedError("Send the files with “Upload a study” on the worklist.")
    kind: Kind = "mde" if asked.request.query_params.get("kind") == "mde" else "perfusion"
    key = asked.request.headers.get("idempotency-key")
    try:
        study = await submit_body(asked.request, asked.caller, kind, _checked(key) if key else None)
    except RefusedError as error:
        if isinstance(error, UnknownPhaseError) and error.names:
            return JSONResponse({"ask_phase": error.names})
        answer = {"detail": without_fields(str(error)), "fields": fields_in(str(error))}
        return JSONResponse(answer, error.status)
    return JSONResponse({"id": study.id}, 202)


@router.post("/uploads/{key}/cancel")
def _cancel(asked: ToSubmit) -> Response:
    key = _checked(asked.request.path_params["key"])
    return JSONResponse({"id": asked.service.submissions.cancel(asked.caller, key)})


def _checked(key: str) -> str:
    """The dialog's keys are random digits, so one that is audited says nothing of a patient."""
    if not re.fullmatch("[0-9a-f]{32}", key):
        raise RefusedError("That is not the key of an upload. Reload the worklist.")
    return key
