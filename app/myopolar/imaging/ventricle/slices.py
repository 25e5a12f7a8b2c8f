"""Slices of a stored view in the standard display orientations, with their contours."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from myopolar.domain.display import VentricleView
from myopolar.domain.study import Floats

Plane = Literal["short", "vertical", "horizontal"]

# The cube's axes that run (through, down, across) each plane, and whether "across" is reversed.
_LAYOUTS: dict[Plane, tuple[list[int], bool]] = {
    "short": ([0, 1, 2], False),  # anterior at the top, septum on the left; apex to base
    "vertical": ([2, 1, 0], True),  # anterior at the top, apex on the right; septal to lateral
    "horizontal": ([1, 0, 2], False),  # apex at the top, septum on the left; anterior to inferior
}


@dataclass(frozen=True, slots=True, eq=False)
class Slice:
    """One picture. Points are (x, y) in pixels, with (0, 0) the middle of the top left one."""

    pixels: NDArray[np.uint8]  # (side, side)
    wall: Floats  # (n, 2, 2): the mid-wall, as line pieces
    valve: Floats  # (0 or 2, 2): where the valve plane crosses the ventricle
    origin_mm: Floats  # pixel (0, 0), in patient coordinates
    steps_mm: Floats  # (2, 3): one pixel to the right, and one down

    def to_patient(self, x: float, y: float) -> Floats:
        """A point in patient coordinates. The difference of two is a direction."""
        point_mm: Floats = self.origin_mm + np.array([x, y]) @ self.steps_mm
        return point_mm


def cut(view: VentricleView, plane: Plane, index: int) -> Slice:
    """The `index`th of a plane's `view.side` slices. `view.side // 2` is the middle one."""
    return next(cuts(view, plane, [index]))


def cuts(view: VentricleView, plane: Plane, indices: Iterable[int]) -> Iterator[Slice]:
    """Several slices of one plane."""
    order, mirrored = _LAYOUTS[plane]
    cube = np.frombuffer(view.counts, np.uint8).reshape((view.side,) * 3).transpose(order)
    through, down, across = np.array(view.steps_mm)[order]
    origin_mm, mesh = np.array(view.origin_mm), np.array(view.wall)[..., order]
    if mirrored:
        cube, mesh[..., 2] = cube[..., ::-1], view.side - 1 - mesh[..., 2]
        origin_mm, across = origin_mm + (view.side - 1) * across, -across
    beside = np.roll(mesh, -1, axis=1)
    halves = (mesh[:-1], mesh[1:], beside[1:]), (mesh[:-1], beside[:-1], beside[1:])
    triangles = np.concatenate([np.stack(half, axis=2).reshape(-1, 3, 3) for half in halves])
    near, far = triangles[..., 0].min(axis=1), triangles[..., 0].max(axis=1)
    for index in indices:
        depth = index + 1e-3  # no node lies on the slice
        wall = _crossings(triangles[(near <= depth) & (depth < far)], depth).reshape(-1, 2, 2)
        valve = _crossings(mesh[-1], depth)[:2]
        yield Slice(cube[index], wall, valve, origin_mm + index * through, np.array([across, down]))


def span(view: VentricleView, plane: Plane) -> range:
    """The slices that pass through the ventricle."""
    depths = np.array(view.wall)[..., _LAYOUTS[plane][0][0]]
    return range(max(int(depths.min()), 0), min(int(depths.max()) + 2, view.side))


def _crossings(polygons: Floats, depth: float) -> Floats:
    """(x, y) wherever an edge of closed polygons passes through a depth."""
    ends = np.roll(polygons, -1, axis=-2)
    crosses = (polygons[..., 0] > depth) != (ends[..., 0] > depth)
    start, end = polygons[crosses], ends[crosses]
    points: Floats = start + (end - start) * (start[:, :1] - depth) / (start[:, :1] - end[:, :1])
    return points[:, [2, 1]]
