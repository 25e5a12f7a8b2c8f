"""Errors as a page for a person, or as a problem document for one of our scripts."""

import logging
from typing import Any, Final
from urllib.parse import urlencode

from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from myopolar.api.problems import problem
from myopolar.domain.errors import MyopolarError, NotFoundError, RefusedError, UnauthenticatedError
from myopolar.domain.fields import explain
from myopolar.logs import request_id
from myopolar.web.rendering import go_to, render

log = logging.getLogger(__name__)

_NOT_FOUND = "There is no such page, or the study was erased or is not yours to see."
_TITLES = {403: "Not allowed", 404: "Not found", 429: "Too busy", 503: "Not available"}


def _answer(request: Request, status: int, detail: str) -> Response:
    if from_script(request):
        return problem(status, detail)
    title = _TITLES.get(status, "That did not work")
    return render(request, "error.html", status, title=title, detail=detail)


def from_script(request: Request) -> bool:
    """Whether one of our scripts asked, and so wants JSON."""
    return "x-csrf-token" in request.headers


def _ours(request: Request, error: MyopolarError) -> Response:
    if isinstance(error, UnauthenticatedError) and not from_script(request):
        here = request.url.path.removeprefix(request.scope["root_path"])
        returning = request.method == "GET" and here != "/"
        here += f"?{request.url.query}" * bool(request.url.query)
        return go_to(request, "/sign-in" + f"?{urlencode({'next': here})}" * returning)
    if error.status >= 500:
        log.error("request failed", exc_info=error)
    detail = _NOT_FOUND if isinstance(error, NotFoundError) else str(error)
    return _answer(request, error.status, detail)


def _invalid(request: Request, error: ValidationError) -> Response:
    return _answer(request, RefusedError.status, f"That needs correcting: {explain(error)}.")


def _routing(request: Request, error: HTTPException) -> Response:
    status = error.status_code
    return _answer(request, status, _NOT_FOUND if status == 404 else error.detail)


def _fault(request: Request, _: Exception) -> Response:
    detail = f"A fault in the service. Give the operator the request id {request_id.get()}."
    return _answer(request, 500, detail)


HANDLERS: Final[dict[Any, Any]] = {
    MyopolarError: _ours,
    ValidationError: _invalid,
    HTTPException: _routing,
    Exception: _fault,
}
