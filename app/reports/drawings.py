"""The SVG drawings, which are the same on the page, in the PDF and in a capture."""

from typing import Final

from jinja2 import Environment, PackageLoader, StrictUndefined

from app.reports import disc

_environment = Environment(
    loader=PackageLoader("app.reports"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)

# The macros of templates/drawings.svg, by name.
DRAW: Final = vars(_environment.get_template("drawings.svg").make_module({"disc": disc}))
