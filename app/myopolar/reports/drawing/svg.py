"""The SVG drawings, which are the same on the page, in the PDF and in a capture."""

from typing import Final

from jinja2 import Environment, PackageLoader, StrictUndefined

from myopolar.reports.drawing import disc

_environment = Environment(
    loader=PackageLoader("myopolar.reports.drawing"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)

# The macros of templates/drawings.svg, by name.
DRAW: Final = vars(_environment.get_template("drawings.svg").make_module({"disc": disc}))
