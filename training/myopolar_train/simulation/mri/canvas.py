"""A slice under construction. Signal is 0 in healthy wall and 1 in blood."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

Image = NDArray[np.floating[Any]]

_TEXTURE_SIDE = 768


class Dice:
    """Random numbers as Python floats, which leave float32 images float32."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng

    def between(self, low: float, high: float) -> float:
        return low + (high - low) * self.rng.random()

    def ratio(self, low: float, high: float) -> float:
        """Uniform in the logarithm."""
        return float(low * (high / low) ** self.rng.random())

    def about(self, mean: float, spread: float) -> float:
        return self.rng.normal(mean, spread)

    def chance(self, share: float) -> bool:
        return self.rng.random() < share


class Canvas(Dice):
    """`x` runs from septum to lateral wall and `y` from anterior to inferior, in mm."""

    def __init__(
        self, rng: np.random.Generator, side: int, spacing_mm: float, centre: complex, turn: float
    ) -> None:
        super().__init__(rng)
        self.side, self.spacing_mm = side, spacing_mm
        steps_mm = (np.arange(side, dtype=np.float32) - side / 2) * spacing_mm
        down, across = steps_mm[:, None] - centre.imag, steps_mm - centre.real
        cos, sin = float(np.cos(turn)), float(np.sin(turn))
        warp_mm = self.between(0.4, 2)
        self.x = cos * across + sin * down + warp_mm * self.texture(9)
        self.y = cos * down - sin * across + warp_mm * self.texture(9)
        self.radius = np.sqrt(self.x**2 + self.y**2)
        self.angle = np.arctan2(self.y, self.x)
        self.signal: Image = np.zeros((side, side), np.float32)

    def texture(self, grain: float) -> Image:
        """Noise of unit variance, smooth over `grain` pixels."""
        row, column = self.rng.integers(_TEXTURE_SIDE - self.side, size=2)
        return _texture(grain)[row : row + self.side, column : column + self.side]

    def ripple(self, fastest: int) -> Image:
        """A smooth random function of the angle, mostly within ±1."""
        waves = (
            self.about(0, 0.9 / fastest**0.5) * np.cos(k * self.angle + self.between(0, 7))
            for k in range(1, fastest + 1)
        )
        return sum(waves, np.zeros_like(self.angle))

    def along(self, direction: float) -> Image:
        """The distance from the ventricle's centre in one direction."""
        return self.x * float(np.cos(direction)) + self.y * float(np.sin(direction))

    def turn_from(self, direction: float) -> Image:
        """The angle from one direction, 0 to pi."""
        return np.arccos(np.cos(self.angle - direction))

    def ellipse(self, direction: float, away_mm: float, deep_mm: float, wide_mm: float) -> Image:
        """Roughly the distance outside an ellipse that lies in one direction."""
        deep = (self.along(direction) - away_mm) / deep_mm
        wide = self.along(direction + np.pi / 2) / wide_mm
        return np.asarray((np.sqrt(deep**2 + wide**2) - 1) * min(deep_mm, wide_mm))

    def paint(self, outside_mm: Image, value: Image | float, edge_mm: float | Image = 1.8) -> None:
        """Fill where `outside_mm` is negative, with partial volume over `edge_mm`."""
        self.signal += cover(outside_mm, edge_mm) * (value - self.signal)


def cover(outside_mm: Image, edge_mm: float | Image) -> Image:
    """The share of each pixel that lies inside a shape."""
    return (0.5 - outside_mm / edge_mm).clip(0, 1)


@cache
def _texture(grain: float) -> Image:
    white = np.random.default_rng(round(10 * grain)).normal(size=(_TEXTURE_SIDE, _TEXTURE_SIDE))
    smooth = fft.ifft2(ndimage.fourier_gaussian(fft.fft2(white), grain)).real
    return np.asarray(smooth / smooth.std(), np.float32)
