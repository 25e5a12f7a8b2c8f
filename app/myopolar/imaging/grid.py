"""The working polar grid: 23 rings, apex first, by 20 sectors, counterclockwise from anterior."""

from collections.abc import Callable

import numpy as np

from myopolar.domain.acquisition import STANDARD_LAYOUT, Layout
from myopolar.domain.anatomy import RINGS, SECTORS
from myopolar.domain.study import Floats

RING_RADII = (np.arange(RINGS) + 0.5) / RINGS  # centres: 0 is the apex and 1 the base
SECTOR_ANGLES_DEG = np.arange(SECTORS) * 360 / SECTORS  # centres: 90 is septal


def turn_deg(to: Floats | float, start: Floats | float) -> Floats:
    """The shortest signed turn from `start` to `to`."""
    turn: Floats = (np.asarray(to, dtype=float) - start + 180) % 360 - 180
    return turn


def overlap(distance: Floats, width: float, other_width: float) -> Floats:
    """The length shared by two intervals whose centres lie `distance` apart."""
    return np.clip((width + other_width) / 2 - np.abs(distance), 0, min(width, other_width))


def resample(table: Floats, layout: Layout) -> Floats:
    """Bring a rings-by-sectors table of any size and layout onto the working grid."""
    rings, sectors = table.shape
    if (rings, sectors) == (RINGS, SECTORS) and layout == STANDARD_LAYOUT:
        return table
    radii = (np.arange(rings) + 0.5) / rings
    if layout.ring_order == "base-first":
        radii = radii[::-1]
    step_deg = (360 if layout.direction == "counterclockwise" else -360) / sectors
    angles_deg = layout.first_angle_deg + step_deg * np.arange(sectors)
    radial = _weights(RING_RADII[:, None] - radii, 1 / RINGS, 1 / rings)
    around = _weights(
        turn_deg(SECTOR_ANGLES_DEG[:, None], angles_deg), 360 / SECTORS, 360 / sectors
    )
    return radial @ table @ around.T


def blur(rings: float, sectors: float) -> Callable[[Floats], Floats]:
    """A Gaussian filter of (..., 23, 20) maps, with standard deviations counted in nodes."""
    radial = np.exp(-0.5 * ((RING_RADII[:, None] - RING_RADII) * RINGS / rings) ** 2)
    apart = turn_deg(SECTOR_ANGLES_DEG[:, None], SECTOR_ANGLES_DEG) * SECTORS / 360
    around = np.exp(-0.5 * (apart / sectors) ** 2)
    radial /= radial.sum(axis=1, keepdims=True)
    around /= around.sum(axis=0)
    return lambda maps: radial @ maps @ around


def _weights(distance: Floats, target_width: float, source_width: float) -> Floats:
    # Widening a target to its source's width turns averaging into linear interpolation.
    shared = overlap(distance, max(target_width, source_width), source_width)
    weights: Floats = shared / shared.sum(axis=1, keepdims=True)
    return weights
