"""Which segments share a border."""

from collections.abc import Iterator

import numpy as np

from myopolar.imaging.grid import turn_deg
from myopolar.imaging.segments import SEGMENT_BOUNDS, Flags


def _neighbours() -> Flags:
    inner, outer, angle_deg, width_deg = np.array(SEGMENT_BOUNDS).T
    shared_deg = (width_deg[:, None] + width_deg) / 2 - abs(turn_deg(angle_deg[:, None], angle_deg))
    beside = (inner[:, None] == inner) & (shared_deg == 0)
    beyond = (inner[:, None] == outer) & (shared_deg > 0)
    touching: Flags = beside | beyond | beyond.T
    return touching


NEIGHBOURS = _neighbours()  # (17, 17): which segments share a border


def connected(numbers: set[int]) -> Iterator[list[int]]:
    """These segments, in groups that share borders."""
    while numbers:
        group = [min(numbers)]
        for one in group:  # it grows as it is read
            numbers = numbers - {one}
            group += [n for n in numbers if NEIGHBOURS[one - 1, n - 1] and n not in group]
        yield sorted(group)
