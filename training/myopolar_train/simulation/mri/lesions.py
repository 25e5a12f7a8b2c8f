"""The enhancing patterns, as Ohta et al. (2019, Appendix E2) define them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from myopolar.domain.mde import ISCHAEMIC, MdePattern
from myopolar_train.simulation.mri.canvas import Canvas, Dice, Image, cover
from myopolar_train.simulation.mri.heart import SliceWall

_USUAL_DIRECTIONS = {"midwall": np.pi, "epicardial": 0.5}  # septal and inferolateral


@dataclass(frozen=True, slots=True)
class EnhancingLesion:
    """One patient's disease: an arc of the wall over a range of levels."""

    pattern: MdePattern
    direction: float
    half_arc: float
    levels: tuple[float, float]
    brightness: float
    no_reflow: bool
    thinning: float

    @classmethod
    def draw(cls, dice: Dice, pattern: MdePattern) -> "EnhancingLesion":
        infarct = pattern in ISCHAEMIC
        middle, half = dice.between(0, 1), dice.between(0.25, 0.9)
        direction = dice.between(-np.pi, np.pi)
        if pattern in _USUAL_DIRECTIONS and dice.chance(0.7):
            direction = dice.about(_USUAL_DIRECTIONS[pattern], 0.5)
        return cls(
            pattern,
            direction=direction,
            half_arc=dice.ratio(0.4, 2) if infarct else dice.between(0.5, 1.3),
            levels=(middle - half, middle + half),
            brightness=dice.ratio(0.7, 2) if infarct else dice.ratio(0.75, 1.6),
            no_reflow=infarct and dice.chance(0.35),
            thinning=dice.between(0, 0.5) if infarct and dice.chance(0.4) else 0,
        )

    def arc(self, canvas: Canvas, level: float) -> Image:
        """1 in the middle of the lesion's arc on this slice, 0 at its ends, negative beyond."""
        half_arc = self.half_arc * canvas.between(0.7, 1.2) * (1 + 1.5 * (1 - level) ** 4)
        return 1 - canvas.turn_from(canvas.about(self.direction, 0.15)) / half_arc


class Enhancement(NamedTuple):
    """The wall's signal, and where the lesion is."""

    signal: Image
    mask: NDArray[np.bool_]


def enhance(canvas: Canvas, lesion: EnhancingLesion, arc: Image, wall: SliceWall) -> Enhancement:
    """Draw the lesion on one slice."""
    thickness_mm = wall.endocardium_mm - wall.epicardium_mm
    depth = wall.endocardium_mm / thickness_mm + canvas.between(0.02, 0.09) * canvas.texture(1.5)
    taper = (arc * canvas.between(1.5, 6)).clip(0, 1) ** 0.5
    if lesion.pattern == "focal":
        outside_mm = _patches(canvas, lesion, depth, thickness_mm)
    else:
        beyond = _beyond(canvas, lesion.pattern, depth, taper)
        outside_mm = np.maximum(beyond * thickness_mm, -arc * lesion.half_arc * 25)
    mottle = 1 + canvas.between(0.05, 0.25) * canvas.texture(2)
    brightness = lesion.brightness * canvas.between(0.85, 1.15) * mottle
    signal = brightness * cover(outside_mm, canvas.between(1.5, 4))
    if lesion.no_reflow and canvas.chance(0.75):
        deepest = canvas.between(0.45, 0.75) if lesion.pattern == "transmural" else 0.4
        core = np.maximum(canvas.between(0, 0.2) - depth, depth - deepest)
        ends_mm = (canvas.between(0.25, 0.75) - arc) * 15 + canvas.texture(2)
        core_mm = np.maximum(np.maximum(core * thickness_mm, ends_mm), outside_mm + 1)
        signal += cover(core_mm, 2) * (canvas.between(-0.8, 0.3) - signal)
    return Enhancement(signal, outside_mm < 0)


def _beyond(canvas: Canvas, pattern: MdePattern, depth: Image, taper: Image) -> Image:
    """How far outside the lesion's layer, as a share of the wall."""
    if pattern == "transmural":
        return depth - canvas.between(0.9, 1.4) * taper
    if pattern == "subendocardial":
        return np.asarray(depth - canvas.between(0.3, 0.7) * taper * (1 + 0.2 * canvas.ripple(5)))
    if pattern == "epicardial":
        return 1 - canvas.between(0.4, 0.65) * taper - depth
    return np.asarray(
        np.abs(depth - canvas.between(0.45, 0.58)) - canvas.between(0.11, 0.19) * taper
    )


def _patches(canvas: Canvas, lesion: EnhancingLesion, depth: Image, thickness_mm: Image) -> Image:
    outside_mm = np.full_like(depth, 10)
    for patch in range(canvas.rng.integers(1, 4)):
        across_mm = (depth - canvas.between(0.4, 0.65)) * thickness_mm
        round_mm = canvas.turn_from(canvas.about(lesion.direction, patch * 0.8)) * canvas.radius
        apart_mm = np.sqrt(across_mm**2 + (round_mm * canvas.between(0.55, 1)) ** 2)
        outside_mm = np.minimum(outside_mm, apart_mm - canvas.between(0.24, 0.36) * thickness_mm)
    return outside_mm
