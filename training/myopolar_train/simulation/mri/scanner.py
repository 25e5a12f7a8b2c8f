"""From tissue signal to an image, with the faults that make a slice nondiagnostic."""

from dataclasses import dataclass
from typing import Final, Literal, get_args

import numpy as np
from scipy import ndimage

from myopolar_train.simulation.mri.canvas import Canvas, Dice, Image

Fault = Literal["noise", "ghosts", "motion", "short inversion", "no contrast"]
FAULTS: Final[tuple[Fault, ...]] = get_args(Fault)


@dataclass(frozen=True, slots=True)
class Scanner:
    """One study's settings. A magnitude image loses the sign that a phase-sensitive one keeps."""

    magnitude: bool
    noise: float
    blur_mm: tuple[float, float]
    shading: float

    @classmethod
    def draw(cls, dice: Dice) -> "Scanner":
        return cls(
            magnitude=dice.chance(0.35),
            noise=dice.ratio(0.04, 0.3),
            blur_mm=(dice.between(0.3, 1.5), dice.between(0.3, 1.1)),
            shading=dice.between(0, 0.14),
        )

    def acquire(self, canvas: Canvas, null: float, fault: Fault | None) -> Image:
        """The image of the canvas, where `null` is the signal of air."""
        short = fault == "short inversion"  # blood is nulled, and the wall is bright
        signal = canvas.signal - (canvas.between(0.5, 1.1) if short else null)
        if fault == "motion":
            signal = _smeared(canvas, signal, canvas.between(16, 32))
        elif canvas.chance(0.2):
            signal = _smeared(canvas, signal, canvas.between(1.5, 6))
        if fault == "ghosts":
            signal = signal + _ghosts(canvas, signal, canvas.between(0.6, 1.2))
        elif canvas.chance(0.15):
            signal = signal + _ghosts(canvas, signal, canvas.between(0.02, 0.1))
        signal = ndimage.gaussian_filter(signal, np.divide(self.blur_mm, canvas.spacing_mm))
        shading = self.shading * (2 if self.magnitude else 1 / (1 + abs(null)))
        signal *= np.exp(shading * canvas.texture(30))
        noise = canvas.ratio(0.8, 2.5) if fault == "noise" else self.noise * canvas.ratio(0.8, 1.25)
        grain = (0.3, 0.5, 0.7)[canvas.rng.integers(3)]
        signal += noise * canvas.texture(grain)
        if self.magnitude or short:
            return np.asarray(np.sqrt(signal**2 + (noise * canvas.texture(grain)) ** 2))
        return np.asarray(signal)


def _smeared(canvas: Canvas, signal: Image, travel_mm: float) -> Image:
    direction = canvas.between(0, np.pi)
    travel = travel_mm / canvas.spacing_mm * np.array([np.sin(direction), np.cos(direction)])
    shifts = np.rint(np.outer([-0.5, -0.2, 0.2, 0.5], travel)).astype(int)
    mean: Image = np.mean([np.roll(signal, shift, (0, 1)) for shift in shifts], axis=0)
    return mean


def _ghosts(canvas: Canvas, signal: Image, strength: float) -> Image:
    axis, period = int(canvas.rng.integers(2)), int(canvas.rng.integers(7, 28))
    edges = signal - ndimage.uniform_filter1d(signal, 15, axis)
    copies = (np.roll(edges, k * period, axis) for k in (-2, -1, 1, 2))
    return strength * sum(copies, np.zeros_like(signal))
