"""Every error as an RFC 9457 problem document."""

import logging
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from myopolar.domain.errors import MyopolarError

log = logging.getLogger(__name__)

MEDIA_TYPE = "application/problem+json"
HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "10"},
    503: {"Retry-After": "5"},
}


class Problem(BaseModel):
    """What went wrong."""

    type: str = "about:blank"
    title: str
    status: int
    detail: str = Field(description="The cause and the cure.")


_MEANINGS: dict[int | str, str] = {
    401: "No valid key.",
    429: "The queue is full.",
    "4XX": "Refused: the wrong role (403), no such study (404), no report or a later revision "
    "(409), past a limit (413), or wrong input (422).",
    503: "The database is down, or a disk is full.",
    "5XX": "A fault in the service.",
}
PROBLEMS: dict[int | str, dict[str, Any]] = {
    statuses: {
        "description": text,
        "content": {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}},
    }
    for statuses, text in _MEANINGS.items()
}


def problem(status: int, detail: str, headers: Mapping[str, str] | None = None) -> JSONResponse:
    """The response for an error."""
    # File names in a message can hold bytes that are no valid text.
    detail = detail.encode(errors="replace").decode()
    body = Problem(title=HTTPStatus(status).phrase, status=status, detail=detail)
    return JSONResponse(body.model_dump(), status, headers or HEADERS.get(status), MEDIA_TYPE)


def handle_errors(api: FastAPI) -> None:
    """Turn expected errors into problem documents."""

    @api.exception_handler(MyopolarError)
    async def ours(_: Request, error: MyopolarError) -> JSONResponse:
        if error.status >= 500:
            log.error("request failed", exc_info=error)
        return problem(error.status, str(error))

    @api.exception_handler(HTTPException)
    async def routing(_: Request, error: HTTPException) -> JSONResponse:
        detail = "No such route. /docs lists them." if error.status_code == 404 else error.detail
        return problem(error.status_code, detail, error.headers)

    @api.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> JSONResponse:
        causes = (
            f"{'.'.join(map(str, cause['loc']))}: {cause['msg'].removeprefix('Value error, ')}"
            for cause in error.errors()[:5]
        )
        return problem(422, "; ".join(causes))
