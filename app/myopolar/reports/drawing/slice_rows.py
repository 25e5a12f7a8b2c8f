"""Rows of slices through a volume, ready for `templates/drawings.svg` to draw."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final, NamedTuple

import numpy as np

from myopolar.domain.display import Display, VentricleView
from myopolar.domain.wording import view_name
from myopolar.imaging.ventricle.slices import Plane, cuts, span
from myopolar.reports.drawing.raster import data_uri


class Heading(NamedTuple):
    """How a plane is named, and the order of its slices in the standard display."""

    name: str
    order: str


HEADINGS: Final[dict[Plane, Heading]] = {
    "short": Heading("Short axis", "apex to base"),
    "vertical": Heading("Vertical long axis", "septal to lateral"),
    "horizontal": Heading("Horizontal long axis", "inferior to anterior"),
}

# Fractions of the way through the ventricle, so that stress and rest slices pair up.
_DEPTHS: Final = {
    "short": np.linspace(0.08, 0.88, 10),
    "vertical": np.linspace(0.22, 0.78, 5),
    "horizontal": np.linspace(0.78, 0.22, 5),
}


@dataclass(frozen=True, slots=True)
class Row:
    """Square slices side by side, with contours as SVG paths in the same pixels."""

    title: str
    side: int
    count: int
    picture: str
    wall: str
    valve: str


def slice_rows(display: Display, scale: str = "grey", zoom: int = 1) -> dict[Plane, list[Row]]:
    """For each plane, a row for each view, with stress above rest."""
    views = sorted(display.ventricles, key=lambda view: view.phase != "stress")
    return {
        plane: [row_of(view, plane, _chosen(view, plane), scale, zoom) for view in views]
        for plane in HEADINGS
        if views
    }


def row_of(
    view: VentricleView, plane: Plane, indices: Sequence[int], scale: str = "grey", zoom: int = 1
) -> Row:
    """These slices of one view. A rejected fit gets no contours."""
    slices = list(cuts(view, plane, indices))
    wall, valve = [], []
    for place, one in enumerate(slices if view.found else ()):
        corner = np.array([place * view.side + 0.5, 0.5])
        wall.append(_lines(one.wall, view.side, corner))
        valve.append(_lines(one.valve, view.side, corner))
    picture = data_uri(np.hstack([one.pixels for one in slices]), scale, zoom)
    return Row(view_name(view), view.side, len(slices), picture, "".join(wall), "".join(valve))


def _chosen(view: VentricleView, plane: Plane) -> list[int]:
    through = span(view, plane) if view.found else range(view.side)
    return [through[round(depth * (len(through) - 1))] for depth in _DEPTHS[plane]]


def _lines(points: np.typing.ArrayLike, side: int, corner: np.typing.ArrayLike) -> str:
    ends = np.clip(np.asarray(points, float), -0.5, side - 0.5) + np.asarray(corner)
    pattern: str = "M%.1f %.1fL%.1f %.1f" * (ends.size // 4)
    return pattern % tuple(ends.ravel().tolist())
