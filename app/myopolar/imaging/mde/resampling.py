"""Resampling a slice about its ventricle. Training and serving share every function here."""

from typing import Final, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from myopolar.domain.mde import Stack
from myopolar.domain.study import Floats

RADII: Final = 32
RAYS: Final = 64
SQUARE_MM: Final = 140.0
PAPER_SIDE: Final = 224

_REACH = (np.arange(RADII) + 0.5) / RADII
_BLOOD_RADII = RADII // 4
_VENTRICLE_RADII = RADII * 5 // 8


class Ring(NamedTuple):
    """The outer wall of the ventricle on one slice, from the middle of the first pixel."""

    row_mm: float
    column_mm: float
    radius_mm: float

    @property
    def reach_mm(self) -> float:
        """How far from the centre a close view runs: a little past the wall."""
        return 1.25 * self.radius_mm + 7


class Levels(NamedTuple):
    """The signal of the blood pool, and the spread of signal within the ventricle."""

    blood: float
    contrast: float


def sample(
    image: NDArray[np.generic], spacing_mm: tuple[float, float], at_mm: Floats, order: int = 1
) -> NDArray[np.float32]:
    """The image at points (2, ...), continued beyond its edges."""
    indices = [at_mm[0] / spacing_mm[0], at_mm[1] / spacing_mm[1]]
    values: NDArray[np.float32] = ndimage.map_coordinates(
        image, indices, np.float32, order, mode="nearest"
    )
    return values


def ray_points(ring: Ring, rays: int = RAYS) -> Floats:
    """(2, radii, rays) in mm. The wall lies at about the same radii whatever the heart's size."""
    angles = np.arange(rays) * (2 * np.pi / rays)
    radii_mm = _REACH[:, None] * ring.reach_mm
    return np.stack(
        [ring.row_mm + radii_mm * np.sin(angles), ring.column_mm + radii_mm * np.cos(angles)]
    )


def square_points(ring: Ring, side: int, close_up: bool = False) -> Floats:
    """(2, side, side) in mm. A close-up reaches as far as the rays do."""
    width_mm = 2 * ring.reach_mm if close_up else SQUARE_MM
    steps_mm = (np.arange(side) - (side - 1) / 2) * width_mm / side
    return np.stack(np.meshgrid(ring.row_mm + steps_mm, ring.column_mm + steps_mm, indexing="ij"))


def unroll(stack: Stack, rings: list[Ring]) -> NDArray[np.float32]:
    """(slices, radii, rays) of raw signal."""
    pairs = zip(stack.pixels, rings, strict=True)
    return np.stack([sample(image, stack.spacing_mm, ray_points(ring)) for image, ring in pairs])


def slice_levels(unrolled: Floats) -> Floats:
    """(slices, 2) of `Levels`."""
    inside = np.sort(unrolled[:, :_VENTRICLE_RADII].reshape(len(unrolled), -1))
    low, high = inside[:, inside.shape[1] // 12], inside[:, -inside.shape[1] // 8]
    blood = np.median(unrolled[:, :_BLOOD_RADII], axis=(1, 2))
    return np.stack([blood, np.maximum(high - low, 1e-12)], axis=1)


def stack_levels(unrolled: Floats) -> Levels:
    """Those of the typical slice, for an apical one may have no healthy wall to compare with."""
    return Levels(*np.median(slice_levels(unrolled), axis=0))


def standardise(signal: Floats, levels: Floats) -> NDArray[np.float32]:
    """Blood to 0 and healthy wall to about -1, for each of (slices, 2) levels. Fat is tamed."""
    blood, contrast = levels.T[..., None, None]
    standardised: NDArray[np.float32] = np.arcsinh(
        np.clip(1.5 * (signal - blood) / contrast, -12, 12)
    ).astype(np.float32)
    return standardised


def ray_channels(unrolled: Floats, of_stack: Floats) -> NDArray[np.float32]:
    """(slices, 2, radii, rays): each slice against its own levels, and against its stack's."""
    own = standardise(unrolled, slice_levels(unrolled))
    return np.stack([own, standardise(unrolled, of_stack)], axis=1)


def squares(
    stack: Stack, rings: list[Ring], side: int, close_up: bool = False
) -> NDArray[np.float32]:
    """(slices, side, side), standardised."""
    pairs = zip(stack.pixels, (square_points(ring, side, close_up) for ring in rings), strict=True)
    signal = [sample(image, stack.spacing_mm, points) for image, points in pairs]
    return standardise(np.stack(signal), np.array([stack_levels(unroll(stack, rings))]))
