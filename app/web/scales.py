"""The colour scales on offer. The browser applies them, so a change needs no request."""

from typing import Final

from app.imaging.colours import colour_table
from app.reports.raster import PRINT_SCALE

_NAMES = {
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
    for name, label in _NAMES.items()
}
