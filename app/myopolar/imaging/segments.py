"""The 17 AHA segments on the working grid."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from myopolar.domain.anatomy import NODES, RINGS, SECTORS, SEGMENTS, TERRITORIES
from myopolar.domain.study import Floats
from myopolar.imaging.grid import SECTOR_ANGLES_DEG, overlap, turn_deg

Flags = NDArray[np.bool_]

# Each segment's (inner radius, outer radius, centre angle, angular width), in AHA order.
SEGMENT_BOUNDS = (
    *((0.75, 1.0, 60.0 * k, 60.0) for k in range(6)),
    *((0.5, 0.75, 60.0 * k, 60.0) for k in range(6)),
    *((0.25, 0.5, 90.0 * k, 90.0) for k in range(4)),
    (0.0, 0.25, 0.0, 360.0),
)


def _share(inner: float, outer: float, angle_deg: float, width_deg: float) -> Floats:
    edges = np.linspace(0, 1, RINGS + 1)
    radial = np.diff(np.clip(edges, inner, outer) ** 2) / np.diff(edges**2)
    step_deg = 360 / SECTORS
    around = overlap(turn_deg(SECTOR_ANGLES_DEG, angle_deg), width_deg, step_deg) / step_deg
    return np.outer(radial, around if width_deg < 360 else np.ones(SECTORS)).ravel()


SHARES = np.stack([_share(*bounds) for bounds in SEGMENT_BOUNDS])  # (17, 460): of each node's area
_MEANS = SHARES / SHARES.sum(axis=1, keepdims=True)
_UNMIXED = np.linalg.solve(SHARES @ SHARES.T, SHARES).T
# Each segment is a seventeenth of the myocardium, however many nodes the display gives it.
NODE_WEIGHTS = _MEANS.mean(axis=0)
IN_TERRITORY = np.array(  # (3, 17)
    [[number in numbers for number in range(1, SEGMENTS + 1)] for numbers in TERRITORIES.values()]
)


def _neighbours() -> Flags:
    inner, outer, angle_deg, width_deg = np.array(SEGMENT_BOUNDS).T
    shared_deg = (width_deg[:, None] + width_deg) / 2 - abs(turn_deg(angle_deg[:, None], angle_deg))
    beside = (inner[:, None] == inner) & (shared_deg == 0)
    beyond = (inner[:, None] == outer) & (shared_deg > 0)
    touching: Flags = beside | beyond | beyond.T
    return touching


NEIGHBOURS = _neighbours()  # (17, 17): which segments share a border
_BORDERING = [{*(np.flatnonzero(row) + 1).tolist()} for row in NEIGHBOURS]


def segment_means(maps: Floats) -> Floats:
    """(..., 23, 20) to (..., 17)."""
    means: Floats = maps.reshape(*maps.shape[:-2], NODES) @ _MEANS.T
    return means


def reported(values: Floats) -> list[float]:
    """A (23, 20) map's segment means to one decimal, with no negative zero."""
    means: list[float] = (segment_means(values).round(1) + 0).tolist()
    return means


def segments_to_grid(segments: Floats) -> Floats:
    """(..., 17) to (..., 23, 20)."""
    assert segments.shape[-1] == SEGMENTS
    return (segments @ SHARES).reshape(*segments.shape[:-1], RINGS, SECTORS)


def segment_values(nodes: Floats, segmental: Flags | bool) -> Floats:
    """(..., 460) to (..., 17): means, or for a map that came as segments, the values it came with.

    Means would blur those, because a node on a border holds some of both sides.
    """
    return np.where(np.asarray(segmental)[..., None], nodes @ _UNMIXED, nodes @ _MEANS.T)


def connected(numbers: set[int]) -> Iterator[list[int]]:
    """These segments, in groups that share borders."""
    while numbers:
        group = [min(numbers)]
        for one in group:  # it grows as it is read
            numbers = numbers - {one}
            group += (numbers & _BORDERING[one - 1]).difference(group)
        yield sorted(group)


def territory_maxima(segments: Floats) -> Floats:
    """(..., 17) to (..., 3), in the order of `VESSELS`."""
    highest: Floats = np.where(IN_TERRITORY, segments[..., None, :], -np.inf).max(axis=-1)
    return highest
