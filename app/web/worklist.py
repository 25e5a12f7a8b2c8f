"""The list of studies, and uploading to it."""

from functools import partial
from typing import Any, Literal
from urllib.parse import urlencode

from starlette.responses import JSONResponse, Response

from app.api.uploads import submit_body
from app.domain.errors import RefusedError
from app.domain.fields import Strict
from app.domain.stored import StudyFilter
from app.domain.submission import Kind
from app.intake import UnknownPhaseError
from app.service.access import may
from app.service.pairing import Pairing
from app.web.rendering import go_to, render
from app.web.visits import Visit, route

_FILTERS: dict[str, dict[str, object]] = {
    "all": {},
    "unread": {"unread": True},
    "abnormal": {"finding": "abnormal"},
    "nondiagnostic": {"status": "nondiagnostic"},
    "failed": {"status": "failed"},
}


class _Query(Strict):
    search: str | None = None
    show: Literal["all", "unread", "abnormal", "nondiagnostic", "failed"] = "all"
    cursor: str | None = None


def _worklist(visit: Visit) -> Response:
    pairs = Pairing(visit.service).ambiguous(visit.caller) if may(visit.caller, "read") else []
    return render(
        visit.request,
        "worklist.html",
        pairs=pairs,
        max_upload_mb=visit.service.settings.max_upload_mb,
        **_listing(visit),
    )


def _rows(visit: Visit) -> Response:
    return render(visit.request, "worklist_rows.html", **_listing(visit))


def _listing(visit: Visit) -> dict[str, Any]:
    query = visit.parsed(_Query)
    wanted = StudyFilter.model_validate(query.model_dump(exclude={"show"}) | _FILTERS[query.show])

    def link(**changes: str) -> str:
        return urlencode(query.model_dump(exclude={"cursor"}, exclude_defaults=True) | changes)

    return {
        "query": query,
        "filters": _FILTERS,
        "link": link,
        "page": visit.service.studies.page(visit.caller, wanted),
        "blinded": visit.service.studies.blinds(visit.caller),
    }


def _next_unread(visit: Visit) -> Response:
    """The next down the list, and after its end the first."""
    wanted = StudyFilter(unread=True, status="done", limit=1)
    below = StudyFilter.model_validate(dict(wanted) | {"cursor": visit.fields.get("after")})
    page = partial(visit.service.studies.page, visit.caller)
    found = page(below).items or page(wanted).items
    return go_to(visit.request, f"/studies/{found[0].id}" if found else "/?show=unread")


async def _upload(visit: Visit) -> Response:
    if visit.fields:
        raise RefusedError("Send the files with “Upload a study” on the worklist.")
    kind: Kind = "mde" if visit.request.query_params.get("kind") == "mde" else "perfusion"
    try:
        study = await submit_body(visit.request, visit.caller, kind)
    except UnknownPhaseError as error:
        if not error.names:
            raise
        return JSONResponse({"ask_phase": error.names})
    return JSONResponse({"id": study.id}, 202)


ROUTES = [
    route("GET", "/", _worklist),
    route("GET", "/rows", _rows, active=False),
    route("GET", "/next", _next_unread, "read"),
    route("POST", "/studies", _upload, "submit"),
]
