"""Templates as responses, under a policy that allows nothing but our own files."""

from functools import partial

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from app.domain.anatomy import VESSELS
from app.domain.report import NOTICE
from app.reports import captions, disc, wording
from app.reports.drawings import DRAW
from app.reports.raster import ramp_uri
from app.reports.slice_rows import HEADINGS
from app.service.access import may
from app.web.assets import STAMP
from app.web.cookies import proof_for, token_of
from app.web.scales import SCALES

_POLICY = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "font-src 'self'; img-src 'self' data:; connect-src 'self'; form-action 'self'; "
    "base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
}

_templates = Environment(
    loader=PackageLoader("app.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters |= {"percent": wording.percent, "day": captions.day}
_templates.globals |= {
    "captions": captions,
    "wording": wording,
    "disc": disc,
    "draw": DRAW,
    "HEADINGS": HEADINGS,
    "NOTICE": NOTICE,
    "RAMP": ramp_uri(),
    "SCALES": SCALES,
    "VESSELS": VESSELS,
}


def render(request: Request, template: str, status: int = 200, /, **context: object) -> Response:
    """A page, or part of one."""
    caller = getattr(request.state, "caller", None)
    shared = {
        "room": request.scope["root_path"],
        "static": f"{request.scope['root_path']}/static/{STAMP}",
        "user": caller,
        "may": partial(may, caller) if caller else None,
        "csrf": proof_for(token_of(request)),
    }
    return HTMLResponse(_templates.get_template(template).render(shared | context), status, _POLICY)


def go_to(request: Request, path: str) -> Response:
    """Send the browser to another of the pages."""
    return RedirectResponse(request.scope["root_path"] + path, 303)
