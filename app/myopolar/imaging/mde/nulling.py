"""Whether a stack has the contrast of late enhancement: a nulled wall round bright blood.

The networks see each stack scaled between its own wall and blood. So to them an image with no
inversion pulse looks like a healthy heart, for it shows no scar.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from myopolar.domain.mde import Stack
from myopolar.imaging.mde.resampling import RAYS, Ring, sample, stack_levels, unroll

_DEPTHS_MM = np.array([2.5, 3.5, 4.5])  # under the epicardium, within even a thin wall
_RAYS_AVERAGED = 7
_NORMAL_SHARE = 0.2  # of the wall: the darkest, which even a very large infarct spares
_AIR_SHARE = 0.05  # of the pixels: the darkest, which in a magnitude image are air or lung
# These limits were set on simulated stacks; docs/validation/mde.md has their margins.
_BRIGHTEST_NULLED_WALL = 0.5
_BRIGHTEST_AIR = 0.14
_BRIGHTEST_WALL = 0.85  # of the way from air to blood, in any kind of image


class Contrast(NamedTuple):
    """Signals on a scale from the stack's darkest pixel, 0, to its blood, 1."""

    wall: float
    air: float

    @property
    def dark_blood(self) -> bool:
        """Whether the blood is darker than the wall, or hardly brighter."""
        return self.wall > min(self.air + _BRIGHTEST_WALL * (1 - self.air), 1)

    @property
    def nulled(self) -> bool:
        """Only a magnitude image, whose air is its floor, shows how far the wall is from zero."""
        magnitude = self.air < _BRIGHTEST_AIR
        return not (self.dark_blood or (magnitude and self.wall > _BRIGHTEST_NULLED_WALL))


def contrast_of(stack: Stack, rings: list[Ring]) -> Contrast:
    """Of the whole stack, since one slice may have no normal wall."""
    # Padding has the lowest value, and would pass for air round a phase-sensitive image.
    measured = stack.pixels[stack.pixels > stack.pixels.min()]
    if not measured.size:
        return Contrast(0, 0)
    floor, air = np.quantile(measured, (0, _AIR_SHARE))
    angles = np.arange(RAYS) * (2 * np.pi / RAYS)
    rays = np.stack([np.sin(angles), np.cos(angles)])[:, None]
    walls = [
        sample(
            image,
            stack.spacing_mm,
            np.reshape(ring[:2], (2, 1, 1)) + rays * (ring.radius_mm - _DEPTHS_MM[:, None]),
        ).mean(0)
        for image, ring in zip(stack.pixels, rings, strict=True)
    ]
    wall = np.quantile(ndimage.uniform_filter1d(walls, _RAYS_AVERAGED, mode="wrap"), _NORMAL_SHARE)
    blood = max(stack_levels(unroll(stack, rings)).blood - floor, 1e-12)
    return Contrast(float((wall - floor) / blood), float((air - floor) / blood))
