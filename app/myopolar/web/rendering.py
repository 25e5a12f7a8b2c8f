"""Templates as responses, under a policy that allows nothing but our own files."""

from functools import partial
from typing import Final

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from myopolar.cohorts.measures import interval
from myopolar.domain import wording
from myopolar.domain.anatomy import VESSELS
from myopolar.domain.report import NOTICE
from myopolar.domain.revision import deed
from myopolar.imaging.colours import colour_table
from myopolar.reports import captions
from myopolar.reports.drawing import disc
from myopolar.reports.drawing.raster import PRINT_SCALE, ramp_uri
from myopolar.reports.drawing.slice_rows import HEADINGS
from myopolar.reports.drawing.svg import DRAW
from myopolar.service.access import may
from myopolar.web.assets import STAMP
from myopolar.web.cookies import proof_for, token_of
from myopolar.web.refusals import without_fields

_SCALE_NAMES = {
    PRINT_SCALE: "Cool",
    "hot-iron": "Hot iron",
    "hot-metal-blue": "Hot metal blue",
    "pet-20-step": "20 steps",
    "jet": "Rainbow",
    "viridis": "Viridis",
    "grey": "Grey",
    "inverse-grey": "Inverse grey",
}

# Each scale's red, green and blue, as the `tableValues` of an SVG filter. The first is the default.
SCALES: Final = {
    label: [" ".join(f"{level / 255:.3g}" for level in levels) for levels in colour_table(name).T]
    for name, label in _SCALE_NAMES.items()
}


_POLICY = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "font-src 'self'; img-src 'self' data:; connect-src 'self'; form-action 'self'; "
    "base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
}

_templates = Environment(
    loader=PackageLoader("myopolar.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters |= {
    "percent": wording.percent,
    "day": captions.day,
    "without_fields": without_fields,
}
_templates.globals |= {
    "captions": captions,
    "wording": wording,
    "interval": interval,
    "deed": deed,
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
