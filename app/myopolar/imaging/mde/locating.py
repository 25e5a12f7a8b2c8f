"""Finding the left ventricle anywhere in the field of view."""

from typing import Final

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from myopolar.domain.mde import Stack
from myopolar.domain.study import Floats
from myopolar.imaging.logistic import expit
from myopolar.imaging.mde.resampling import Ring, ray_points

OVERVIEW_MM: Final = 3.0
CELL_MM: Final = 4 * OVERVIEW_MM
TYPICAL_RADIUS_MM: Final = 30.0

_NEIGHBOURHOOD = (1, 19, 19)  # about the width of a ventricle
_DRIFT_MM = 16.0  # between a slice's centre and the stack's, from breath-holds and a tilted axis
_LEAST_AGREEMENT = 0.45  # a ventricle usually gets 0.7 to 0.9
# Between the hearts, over 6, and the abdomens, under 4.5, of docs/validation/mde.md.
_LEAST_SUPPORT = 5.5
_RADII_MM = (10.0, 60.0)


def overview(stack: Stack) -> NDArray[np.float32]:
    """Coarse slices in local contrast, so that scale, offset and coil shading drop out."""
    steps = OVERVIEW_MM / np.array(stack.spacing_mm)
    smooth = ndimage.gaussian_filter(stack.pixels, (0, *(0.35 * steps)), truncate=2.5)
    shape = tuple(np.ceil(stack.pixels.shape[1:] / steps).astype(int))
    coarse = np.stack(
        [ndimage.affine_transform(s, steps, 0, shape, order=1, mode="nearest") for s in smooth]
    )
    ranks = np.linspace(0, 1, 13)
    even = np.interp(coarse, np.quantile(coarse, ranks), ranks).astype(np.float32)
    detail = even - ndimage.uniform_filter(even, _NEIGHBOURHOOD)
    local: NDArray[np.float32] = detail / (
        1.5 * ndimage.uniform_filter(np.abs(detail), _NEIGHBOURHOOD) + 0.03
    )
    return local


def locate(votes: Floats) -> list[Ring]:
    """A ring on every slice, near the place that the slices agree on.

    `votes` is (slices, 4, rows, columns): for each cell, the logit that a centre is near, the way
    to it in cells, and the log of its radius against the typical one.
    """
    nearness = expit(votes[:, 0].astype(float)) + 1e-9
    centres_mm = (np.indices(votes.shape[2:]) + votes[:, 1:3]) * CELL_MM
    radii_mm = TYPICAL_RADIUS_MM * np.exp(votes[:, 3:].clip(-2, 2))
    agreed = (nearness + ndimage.maximum_filter(nearness, (1, 3, 3))).mean(0)
    row, column = np.unravel_index(agreed.argmax(), agreed.shape)
    near = np.s_[..., max(row - 2, 0) : row + 3, max(column - 2, 0) : column + 3]
    return _track(np.concatenate([centres_mm, radii_mm], axis=1)[near], nearness[near])


def is_found(votes: Floats) -> bool:
    """Whether the slices agree on any place."""
    return _agreement(votes) >= _LEAST_AGREEMENT


def is_ventricle(votes: Floats, tissues: Floats, readable: Floats) -> bool:
    """Whether the reader bears out the votes, which a kidney or a stomach can win.

    Such an organ gets a vague outline, and slices that are hard to read. `tissues` has the
    probabilities of outside, cavity, wall and scar, as (slices, 4, radii, rays). `readable` has
    each slice's probability that it can be read.
    """
    parts = [tissues[:, 0], tissues[:, 1], tissues[:, 2:].sum(1)]  # scar is wall too
    vagueness = 1 - np.median(np.max(parts, axis=0).mean((1, 2)))
    return bool(_agreement(votes) * readable.mean() >= _LEAST_SUPPORT * vagueness)


def _agreement(votes: Floats) -> float:
    nearness = ndimage.maximum_filter(expit(votes[:, 0]), (1, 3, 3))
    return float(nearness.mean(0).max())


def _track(rings: Floats, nearness: Floats) -> list[Ring]:
    rings = rings.reshape(len(rings), 3, -1)
    weights = nearness.reshape(len(rings), 1, -1) ** 2
    common = (rings * weights).sum((0, 2)) / weights.sum()
    apart_mm = np.linalg.norm(rings[:, :2] - common[:2, None], axis=1, keepdims=True)
    weights = weights * np.exp(-((apart_mm / _DRIFT_MM) ** 2))
    # A slice that shows no ventricle of its own takes the stack's.
    doubt = 0.003
    own = ((rings * weights).sum(2) + doubt * common) / (weights.sum(2) + doubt)
    return [_ring(*values) for values in own]


def recentre(ring: Ring, inside: Floats) -> Ring:
    """Fit the ring to `inside`, the (radii, rays) probability of cavity or wall about it."""
    points_mm = ray_points(ring, inside.shape[1])
    radii_mm = points_mm[1, :, :1] - ring.column_mm
    areas_mm2 = inside * radii_mm * (radii_mm[1] - radii_mm[0]) * 2 * np.pi / inside.shape[1]
    radius_mm = np.sqrt(areas_mm2.sum() / np.pi)
    if radius_mm < ring.radius_mm / 2:
        return ring
    row_mm, column_mm = (points_mm * areas_mm2).sum((1, 2)) / areas_mm2.sum()
    return _ring(row_mm, column_mm, radius_mm)


def _ring(row_mm: float, column_mm: float, radius_mm: float) -> Ring:
    return Ring(float(row_mm), float(column_mm), float(np.clip(radius_mm, *_RADII_MM)))
