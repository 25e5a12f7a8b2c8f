"""Slices as grey levels for a reader, who can window them as on a workstation."""

import numpy as np
from numpy.typing import NDArray

from myopolar.domain.mde import Stack
from myopolar.imaging.mde.resampling import Ring, sample, square_points

_KEPT = (0.05, 99.95)  # percentiles of the squares' signal, so that one wild pixel costs no levels
_SHOWN = (0.2, 99.8)  # and of the ventricle's
_HEADROOM = 0.25  # above that, so that the brightest scar can be told from the fat beside it
_WHITE = 255


def grey_squares(
    stack: Stack, rings: list[Ring], side: int
) -> tuple[NDArray[np.uint8], tuple[int, int]]:
    """(slices, side, side), linear in the signal, and the levels to show as black and as white."""
    points = [square_points(ring, side) for ring in rings]
    pairs = zip(stack.pixels, points, strict=True)
    signal = np.stack([sample(image, stack.spacing_mm, at) for image, at in pairs])
    grey = np.interp(signal, np.percentile(signal, _KEPT), (0, _WHITE)).round().astype(np.uint8)
    inside = [
        np.hypot(at[0] - ring.row_mm, at[1] - ring.column_mm) <= max(ring.radius_mm, 5)
        for at, ring in zip(points, rings, strict=True)
    ]
    black, white = np.percentile(grey[np.stack(inside)], _SHOWN).round().astype(int).tolist()
    white = min(white + round(_HEADROOM * (white - black)), _WHITE)
    return grey, (black, white) if black < white else (0, _WHITE)
