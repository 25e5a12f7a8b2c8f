"""The pages, assembled under one prefix."""

from fastapi import FastAPI
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from myopolar.web import (
    administration,
    assets,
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
from myopolar.web.errors import HANDLERS

PREFIX = "/room"


def add_pages(api: FastAPI) -> None:
    """Serve the reading room beside the API, outside its schema, and send `/` there."""
    of_a_study = study, reads, finals, fit, comparison, administration
    parts = sign_in, worklist, *of_a_study, pairs, performance, assets
    routes = [route for part in parts for route in part.ROUTES]
    room = Starlette(routes=routes, exception_handlers=HANDLERS)
    room.state.service = api.state.service
    api.mount(PREFIX, room)
    api.add_route("/", _entrance, include_in_schema=False)


async def _entrance(request: Request) -> Response:
    return RedirectResponse(f"{request.scope.get('root_path', '')}{PREFIX}/", 303)
