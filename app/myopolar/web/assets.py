"""Style sheets, scripts and the font. Their address changes with them, so browsers keep them."""

import hashlib
from importlib.resources import files
from pathlib import Path
from typing import Any, Final

from fastapi import FastAPI
from fastapi.responses import FileResponse, Response
from fastapi.staticfiles import StaticFiles

_FOLDER = Path(__file__).with_name("static")
_KEEP = {"Cache-Control": "max-age=604800"}

STAMP: Final = hashlib.sha256(
    b"".join(map(Path.read_bytes, sorted(_FOLDER.iterdir())))
).hexdigest()[:10]


class _Kept(StaticFiles):
    def file_response(self, *arguments: Any, **options: Any) -> Response:
        response = super().file_response(*arguments, **options)
        response.headers.update(_KEEP)
        return response


async def _font() -> Response:
    path = str(files("manimgx_fonts") / "NotoSans[wght].ttf")
    return FileResponse(path, media_type="font/ttf", headers=_KEEP)


def add_assets(room: FastAPI) -> None:
    """Any stamp is served, so that one replica's page works with the next during an upgrade."""
    room.add_api_route("/static/{stamp}/sans.ttf", _font)
    room.mount("/static/{stamp}", _Kept(directory=_FOLDER))
