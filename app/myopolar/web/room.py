"""The pages, assembled under one prefix."""

from fastapi import FastAPI, Request
from fastapi.responses import RedirectResponse, Response

from myopolar.logs import NO_TELEMETRY
from myopolar.web import (
    administration,
    comparison,
    finals,
    fit,
    pairs,
    performance,
    reads,
    sign_in,
    study,
    worklist,
)
from myopolar.web.assets import add_assets
from myopolar.web.errors import HANDLERS

PREFIX = "/room"


def add_pages(api: FastAPI) -> None:
    """Serve the reading room beside the API, outside its schema, and send `/` there."""
    room = FastAPI(openapi_url=None, exception_handlers=HANDLERS, telemetry=NO_TELEMETRY)
    of_a_study = study, reads, finals, fit, comparison, administration
    for part in (sign_in, worklist, *of_a_study, pairs, performance):
        room.include_router(part.router)
    add_assets(room)
    room.state.service = api.state.service
    api.mount(PREFIX, room)
    api.add_route("/", _entrance, include_in_schema=False)


async def _entrance(request: Request) -> Response:
    return RedirectResponse(f"{request.scope.get('root_path', '')}{PREFIX}/", 303)
