"""Both ventricles, with the normal findings that pass for enhancement."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from myopolar_train.simulation.mri.canvas import Canvas, Dice, Image, cover
from myopolar_train.simulation.mri.thorax import Signals


@dataclass(frozen=True, slots=True)
class MriHeart:
    """One patient's sizes, at the base."""

    cavity_mm: float
    wall_mm: float
    right_mm: float
    fat_mm: float
    effusion_mm: float
    trabeculation: float

    @classmethod
    def draw(cls, dice: Dice) -> "MriHeart":
        return cls(
            cavity_mm=min(max(dice.about(25, 5), 14), 42),
            wall_mm=dice.between(11, 18) if dice.chance(0.12) else dice.between(5.5, 11.5),
            right_mm=dice.between(14, 38),
            fat_mm=dice.between(-2, 6),
            effusion_mm=dice.between(1, 7) if dice.chance(0.25) else 0,
            trabeculation=dice.between(0, 1),
        )

    def cavity_at(self, level: float) -> float:
        return self.cavity_mm * math.sqrt(1 - 0.96 * (1 - min(level / 0.8, 1)) ** 2)


class SliceWall(NamedTuple):
    """Distances outside the two borders of the left ventricle's wall."""

    endocardium_mm: Image
    epicardium_mm: Image
    edge_mm: Image


def shape_wall(canvas: Canvas, heart: MriHeart, level: float, thinning: Image | float) -> SliceWall:
    """The wall at one level. It crosses apical slices obliquely, which blurs it."""
    oval = canvas.between(0, 0.09) * np.cos(2 * canvas.angle + canvas.between(0, 7))
    outer_mm = (heart.cavity_at(level) + heart.wall_mm) * (1 + oval)
    septal = 1 - canvas.between(0, 0.3) * np.cos(canvas.angle)
    thickness_mm = heart.wall_mm * septal * (1 + 0.17 * canvas.ripple(3)) * (1 - thinning)
    # A healthy wall is far from round outside: the right heart and the fat of the grooves dent it.
    dent_mm = canvas.between(0, 0.2) * heart.wall_mm * canvas.ripple(7)
    for direction, spread in ((np.pi, 0.7), (0, 3)):
        if canvas.chance(0.3 + 0.35 * level):
            away = canvas.turn_from(canvas.about(direction, spread)) / canvas.between(0.2, 0.7)
            dent_mm += canvas.between(0.1, 0.5) * thickness_mm * np.exp(-(away**2))
    epicardium_mm = canvas.radius - outer_mm + dent_mm
    thickness_mm = thickness_mm - canvas.between(0.4, 1) * dent_mm
    blur_mm = canvas.ratio(1.5, 5) + canvas.between(0, 10) * (1 - level) ** 3
    edge_mm = blur_mm * np.exp(0.5 * canvas.ripple(3))
    return SliceWall(epicardium_mm + thickness_mm.clip(3, None), epicardium_mm, edge_mm)


def paint_surroundings(
    canvas: Canvas, heart: MriHeart, wall: SliceWall, level: float, signals: Signals
) -> None:
    """Pericardium, epicardial fat, the right ventricle and the great vessels."""
    outer_mm = heart.cavity_at(level) + heart.wall_mm
    reach_mm = heart.right_mm * (1.25 * level**0.6 - 0.25) * canvas.between(0.8, 1.2)
    right_mm = canvas.ellipse(
        canvas.about(np.pi, 0.2),
        0.5 * outer_mm,
        0.5 * outer_mm + reach_mm,
        outer_mm * canvas.between(0.75, 1.1) + 0.3 * reach_mm,
    )
    right_mm += canvas.between(0.5, 3) * canvas.texture(6)
    free_wall_mm = canvas.between(1, 4)
    both_mm = np.minimum(wall.epicardium_mm, right_mm - free_wall_mm)
    fat_mm = heart.fat_mm * (1.5 - 0.7 * level) + canvas.between(2, 6) * canvas.ripple(5)
    sac_mm = both_mm - fat_mm.clip(0, None)
    if canvas.chance(0.6):
        canvas.paint(sac_mm - 2 - canvas.ratio(2, 18) * (canvas.ripple(3) + 0.2), signals.fat, 3)
    if heart.effusion_mm:
        canvas.paint(sac_mm - heart.effusion_mm * (0.6 + canvas.ripple(3)), signals.fluid, 2.5)
    elif canvas.chance(0.7):
        canvas.paint(sac_mm - canvas.between(0.8, 2.2), canvas.between(signals.null - 0.3, 0.8))
    canvas.paint(sac_mm, signals.fat * canvas.between(0.6, 1), canvas.between(1.5, 3))
    if canvas.chance(0.4):  # the chemical-shift line between fat and water
        canvas.paint(both_mm - 0.6 - canvas.ripple(2), signals.null - canvas.between(0, 0.5))
    canvas.paint(right_mm - free_wall_mm, canvas.between(0, 0.6))
    strands = cover(canvas.between(0.5, 2.5) - canvas.texture(1.5), 1.5)
    canvas.paint(right_mm, canvas.about(1, 0.08) - 0.8 * strands * cover(-right_mm - 9, 12), 2.5)
    for _ in range(canvas.rng.integers(4) if level > 0.85 else 0):
        size_mm = canvas.between(10, 20)
        vessel_mm = canvas.ellipse(canvas.about(4, 0.7), outer_mm + size_mm, size_mm, 1.2 * size_mm)
        canvas.paint(vessel_mm - 2, canvas.between(0, 0.6))
        canvas.paint(vessel_mm, canvas.about(1, 0.08))


def paint_ventricle(
    canvas: Canvas, heart: MriHeart, wall: SliceWall, level: float, muscle: Image
) -> None:
    """The wall in the signal `muscle`, and the cavity with its papillary muscles."""
    canvas.paint(wall.epicardium_mm, muscle, 0.7 * wall.edge_mm)
    blood = 1 - canvas.between(0, 0.6) * (1 - level) ** 6 + 0.04 * canvas.texture(3)
    rough_mm = heart.trabeculation * 1.2 * canvas.texture(1.5) * cover(-canvas.x - 10, 20)
    canvas.paint(wall.endocardium_mm + rough_mm, blood, wall.edge_mm)
    lining = cover(-wall.endocardium_mm - canvas.between(3, 8), 4) * cover(-canvas.x - 8, 20)
    strands = lining * cover(0.6 - canvas.texture(1.2), 2) * heart.trabeculation * (1.2 - level)
    cavity_mm = heart.cavity_at(level)
    for direction in (-0.8, 0.9, -0.8, 0.9):
        if 0.2 < level < 0.85 and canvas.chance(0.6):
            size_mm = canvas.between(2, 5.5)
            away_mm = cavity_mm - size_mm * canvas.between(0.3, 1.9)
            lump_mm = canvas.ellipse(canvas.about(direction, 0.35), away_mm, size_mm, 1.3 * size_mm)
            lump = cover(lump_mm + canvas.texture(1.5), 3) * canvas.between(0.5, 1)
            strands = np.maximum(strands, lump)
    canvas.signal *= 1 - strands.clip(0, 1) * cover(wall.endocardium_mm, 2)
    if level > 0.8 and canvas.chance(0.45):  # the outflow tract opens the basal septum
        gap_mm = (canvas.turn_from(canvas.about(3.9, 0.4)) - canvas.between(0.2, 0.7)) * cavity_mm
        tract_mm = np.maximum(gap_mm, wall.epicardium_mm - canvas.between(4, 25))
        opened = canvas.between(0.25, 1 if level > 0.93 else 0.5)
        canvas.signal += opened * cover(tract_mm, canvas.between(3, 12)) * (1 - canvas.signal)


def healthy_muscle(canvas: Canvas, wall: SliceWall) -> Image:
    """Never quite even: it is mottled, and takes in some signal from the fat or blood beside it."""
    mottle = canvas.between(0.02, 0.13) * canvas.texture(3) + 0.1 * canvas.ripple(3)
    mottle += canvas.between(0, 0.1) * canvas.texture(1.2)
    for border_mm in (wall.epicardium_mm, wall.endocardium_mm):
        sector = (canvas.ripple(3) - 0.1).clip(0, 1) * canvas.between(0, 0.5)
        mottle += sector * np.exp(-np.abs(border_mm) / canvas.between(2, 5))
    return mottle
