"""The geometry of the standard bull's-eye: anterior at the top and the septum on the left."""

from collections.abc import Sequence
from functools import cache
from typing import Final, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from myopolar.domain.anatomy import RINGS, SECTORS, SEGMENT_NAMES, TERRITORIES
from myopolar.domain.study import Floats
from myopolar.imaging.grid import turn_deg
from myopolar.imaging.segments import SEGMENT_BOUNDS

RADIUS: Final = 100  # in drawing units, about the apex
PIXELS: Final = 256

_FINE = 12  # the grid is smoothed to this many samples a node before pixels pick from it
_MARGIN = 2  # nodes that a cubic filter reads beyond an edge


class Segment(NamedTuple):
    """One AHA segment as it is drawn."""

    number: int
    name: str
    path: str
    x: float
    y: float


def point(radius: ArrayLike, angle_deg: ArrayLike) -> Floats:
    """(..., 2): x to the right and y down. A radius of 1 is the base."""
    angle = np.radians(angle_deg)
    place = -RADIUS * np.asarray(radius) * np.array([np.sin(angle), np.cos(angle)])
    return np.asarray(np.moveaxis(place, 0, -1).round(1))


def painted(values: ArrayLike) -> Floats:
    """A (23, 20) map as a square of pixels that the disc just fits."""
    grid = np.asarray(values, np.float32)
    across_apex = np.roll(grid[_MARGIN - 1 :: -1], SECTORS // 2, axis=1)
    padded = np.pad(np.vstack([across_apex, grid]), ((0, 0), (_MARGIN, _MARGIN)), "wrap")
    size = (padded.shape[1] * _FINE, padded.shape[0] * _FINE)
    fine = np.asarray(Image.fromarray(padded).resize(size, Image.Resampling.BICUBIC))
    return fine[_samples()]


def pills(texts: Sequence[str], size: float, faint: bool) -> str:
    """Lines to stroke thickly, with round ends, under the segments' texts. A 0's are faint."""
    lines = []
    for shape, text in zip(SEGMENT_SHAPES, texts, strict=True):
        if text and (text in ("0", "<1")) == faint:
            half = max(2.4 + size * (2.6 * len(text) - 5), 0.01)
            lines.append(f"M{shape.x - half:.1f} {shape.y}h{2 * half:.2f}")
    return "".join(lines)


def painted_segments(values: ArrayLike) -> Floats:
    """As `painted`, from 17 values."""
    pixels: Floats = np.asarray(values, float)[_segment_at()]
    return pixels


@cache
def _polar() -> tuple[Floats, Floats]:
    y, x = (np.indices((PIXELS, PIXELS)) + 0.5) * 2 / PIXELS - 1
    return np.minimum(np.hypot(x, y), 0.999), np.degrees(np.arctan2(-x, -y)) % 360


@cache
def _samples() -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    radius, angle_deg = _polar()
    rows = (radius * RINGS + _MARGIN) * _FINE
    columns = (angle_deg * SECTORS / 360 + 0.5 + _MARGIN) * _FINE
    return rows.astype(np.intp), columns.astype(np.intp)


@cache
def _segment_at() -> NDArray[np.intp]:
    radius, angle_deg = _polar()
    inside = [
        (inner <= radius) & (radius < outer) & (np.abs(turn_deg(angle_deg, centre)) <= width / 2)
        for inner, outer, centre, width in SEGMENT_BOUNDS
    ]
    return np.asarray(np.argmax(inside, axis=0))


def _at(radius: float, angle_deg: float) -> str:
    return "{:g} {:g}".format(*point(radius, angle_deg))


def _arc(radius: float, to_deg: float, clockwise: bool = False) -> str:
    return f"A{radius * RADIUS:g} {radius * RADIUS:g} 0 0 {clockwise:d} {_at(radius, to_deg)}"


def _segment(number: int) -> Segment:
    inner, outer, centre, width = SEGMENT_BOUNDS[number - 1]
    start, end = centre - width / 2, centre + width / 2
    path = f"M{_at(outer, start)}{_arc(outer, centre)}{_arc(outer, end)}"
    if inner:
        path += f"L{_at(inner, end)}{_arc(inner, start, clockwise=True)}"
    x, y = point((inner + outer) / 2 if inner else 0, centre).tolist()
    return Segment(number, SEGMENT_NAMES[number - 1], path + "Z", x, y)


def _borders() -> str:
    """Every edge that has one territory on one side and another on the other."""
    vessel = {number: name for name, numbers in TERRITORIES.items() for number in numbers}

    def owner(radius: float, angle_deg: float) -> str:
        return next(
            vessel[number]
            for number, (inner, outer, centre, width) in enumerate(SEGMENT_BOUNDS, 1)
            if inner <= radius < outer and abs(turn_deg(angle_deg, centre)) <= width / 2
        )

    pieces = []
    for inner in sorted({bounds[0] for bounds in SEGMENT_BOUNDS} - {0}):
        for angle in range(0, 360, 15):  # every corner of a segment is on a multiple of 15°
            here = owner(inner + 0.1, angle + 1)
            if here != owner(inner + 0.1, angle - 1):
                pieces.append(f"M{_at(inner, angle)}L{_at(inner + 0.25, angle)}")
            if here != owner(inner - 0.1, angle + 1):
                pieces.append(f"M{_at(inner, angle)}{_arc(inner, angle + 15)}")
    return "".join(pieces)


SEGMENT_SHAPES: Final = tuple(map(_segment, range(1, len(SEGMENT_BOUNDS) + 1)))
SEGMENT_BORDERS: Final = "".join(shape.path for shape in SEGMENT_SHAPES)
TERRITORY_BORDERS: Final = _borders()
