"""The pages, assembled under one prefix."""

from importlib.resources import files
from pathlib import Path
from typing import Any

from fastapi import FastAPI
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import FileResponse, RedirectResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from app.web import fit, pairs, performance, reading, signing_in, study, worklist
from app.web.errors import HANDLERS

PREFIX = "/room"


class _Assets(StaticFiles):
    """Kept by the browser, which asks each time whether they have changed."""

    def file_response(self, *arguments: Any, **options: Any) -> Response:
        response = super().file_response(*arguments, **options)
        response.headers["Cache-Control"] = "no-cache"
        return response


def add_pages(api: FastAPI) -> None:
    """Serve the reading room beside the API, outside its schema, and send `/` there."""
    routes = [
        *signing_in.ROUTES,
        *worklist.ROUTES,
        *study.ROUTES,
        *reading.ROUTES,
        *fit.ROUTES,
        *pairs.ROUTES,
        *performance.ROUTES,
        Route("/static/sans.ttf", _font),
        Mount("/static", _Assets(directory=Path(__file__).with_name("static"))),
    ]
    room = Starlette(routes=routes, exception_handlers=HANDLERS)
    room.state.service = api.state.service
    api.mount(PREFIX, room)
    api.add_route("/", _entrance, include_in_schema=False)


async def _entrance(request: Request) -> Response:
    return RedirectResponse(f"{request.scope.get('root_path', '')}{PREFIX}/", 303)


async def _font(_: Request) -> Response:
    path = str(files("manimgx_fonts") / "NotoSans[wght].ttf")
    return FileResponse(path, media_type="font/ttf", headers={"Cache-Control": "max-age=604800"})
