"""Whole synthetic studies."""

from dataclasses import dataclass

import numpy as np

from myopolar.domain.mde import ENHANCED, ISCHAEMIC, MdePattern, Stack
from myopolar_train.core.mri_cases import Masks, MriCase, Tissue, infarct_pattern
from myopolar_train.simulation.mri.canvas import Canvas, Dice, Image
from myopolar_train.simulation.mri.heart import (
    MriHeart,
    healthy_muscle,
    paint_surroundings,
    paint_ventricle,
    shape_wall,
)
from myopolar_train.simulation.mri.lesions import EnhancingLesion, enhance
from myopolar_train.simulation.mri.scanner import FAULTS, Fault, Scanner
from myopolar_train.simulation.mri.thorax import Signals, paint_thorax

_SHARES: dict[MdePattern, float] = {
    "none": 0.38,
    "transmural": 0.17,
    "subendocardial": 0.21,
    "focal": 0.07,
    "epicardial": 0.06,
    "midwall": 0.07,
    "nondiagnostic": 0.04,
}
_SPOILT_SLICES = 0.025
_AGAINST_WALL = ((1.2, 2.5), (0.3, 1.2), (0.8, 1.3), (0.7, 1.1))  # fat, fluid, liver, muscle
_NEW_ORGANS = 0.1  # the chance that a slice shows other organs than the last


@dataclass(frozen=True, slots=True)
class _Patient:
    heart: MriHeart
    lesion: EnhancingLesion | None
    signals: Signals
    scanner: Scanner


def simulate(
    seed: int, pattern: MdePattern | None = None, slices: int | None = None, side: int = 128
) -> MriCase:
    """A study of `side` pixels square. With a `pattern`, every slice is readable or none is."""
    rng = np.random.default_rng(seed)
    dice = Dice(rng)
    disease = pattern or list(_SHARES)[rng.choice(len(_SHARES), p=list(_SHARES.values()))]
    scanner = Scanner.draw(dice)
    lesion = EnhancingLesion.draw(dice, disease) if disease in ENHANCED else None
    patient = _Patient(MriHeart.draw(dice), lesion, Signals.draw(dice, scanner.magnitude), scanner)
    spacing_mm, turn = dice.between(1.3, 1.9), dice.between(0, 2 * np.pi)
    room_mm = side * spacing_mm / 2 - 60
    centre = complex(dice.between(-room_mm, room_mm), dice.between(-room_mm, room_mm))
    fault = FAULTS[rng.integers(len(FAULTS))]
    drawn = []
    for level in np.linspace(dice.between(0.02, 0.25), 1, slices or rng.integers(5, 10)).tolist():
        spoilt = disease == "nondiagnostic" or (pattern is None and dice.chance(_SPOILT_SLICES))
        breath = complex(dice.about(0, 2), dice.about(0, 2))
        canvas = Canvas(rng, side, spacing_mm, centre + breath, turn)
        drawn.append(_slice(canvas, patient, level, fault if spoilt else None))
    images, masks, patterns = zip(*drawn, strict=True)
    stack = Stack(np.array(images, np.float32), (spacing_mm, spacing_mm))
    return MriCase(f"simulated-{seed}", stack, patterns, np.array(masks), "simulated")


def without_a_heart(seed: int, slices: int | None = None, side: int = 128) -> Stack:
    """The organs round a heart that is not there. As in a patient, each runs through the slices."""
    rng = np.random.default_rng(seed)
    dice = Dice(rng)
    scanner = Scanner.draw(dice)
    signals = Signals.draw(dice, scanner.magnitude)
    spacing_mm, turn = dice.between(1.3, 1.9), dice.between(0, 2 * np.pi)
    images, anatomy = [], 0
    for level in np.sort(rng.random(slices or rng.integers(5, 10))).tolist():
        anatomy += dice.chance(_NEW_ORGANS)
        breath = complex(dice.about(0, 2), dice.about(0, 2))
        canvas = Canvas(np.random.default_rng([seed, 1, anatomy]), side, spacing_mm, breath, turn)
        paint_thorax(canvas, signals, level, heart_mm=0)
        canvas.rng = rng  # each slice has its own noise
        images.append(scanner.acquire(canvas, signals.null, None))
    return Stack(np.array(images, np.float32), (spacing_mm, spacing_mm))


def other_contrast(
    seed: int, wall: float, blood: float = 1, slices: int = 7, side: int = 144
) -> Stack:
    """A healthy heart in a magnitude image with no nulling. Air is 0, and the signals are given."""
    rng = np.random.default_rng(seed)
    dice, step = Dice(rng), abs(blood - wall)
    # The canvas has blood at 1, and one step between blood and wall.
    air, muscle = 1 - blood / step, 1 + np.sign(wall - blood)
    fat, fluid, liver, chest = (air + wall / step * dice.between(*span) for span in _AGAINST_WALL)
    signals, heart = Signals(air, fat, fluid, liver, chest), MriHeart.draw(dice)
    noise = dice.between(0.02, 0.06) * max(wall, blood) / step
    scanner = Scanner(True, noise, (0.8, 0.8), dice.between(0, 0.05))
    images, turn = [], dice.between(0, 2 * np.pi)
    for level in np.linspace(0.2, 1, slices).tolist():
        canvas = Canvas(rng, side, 1.6, 0j, turn)
        shape = shape_wall(canvas, heart, level, 0)
        paint_thorax(canvas, signals, level, heart.cavity_at(level) + heart.wall_mm)
        paint_surroundings(canvas, heart, shape, level, signals)
        paint_ventricle(canvas, heart, shape, level, muscle + healthy_muscle(canvas, shape))
        images.append(scanner.acquire(canvas, air, None))
    return Stack(np.array(images, np.float32), (1.6, 1.6))


def _slice(
    canvas: Canvas, patient: _Patient, level: float, fault: Fault | None
) -> tuple[Image, Masks, MdePattern]:
    heart, lesion, signals = patient.heart, patient.lesion, patient.signals
    if lesion and not lesion.levels[0] <= level <= lesion.levels[1]:
        lesion = None
    arc = lesion.arc(canvas, level) if lesion else canvas.signal.copy()
    wall = shape_wall(canvas, heart, level, lesion.thinning * (2 * arc).clip(0, 1) if lesion else 0)
    tissues = np.where(wall.endocardium_mm < 0, Tissue.CAVITY, Tissue.WALL)
    mask = np.where(wall.epicardium_mm < 0, tissues, Tissue.OUTSIDE).astype(np.uint8)
    muscle = healthy_muscle(canvas, wall)
    pattern: MdePattern = "none"
    if lesion:
        enhancement = enhance(canvas, lesion, arc, wall)
        # The slice is thick, so near the apex it takes in scar from beyond its own level.
        muscle += np.maximum(enhancement.signal, canvas.between(0, 0.5) * (1 - level) ** 3)
        mask[(mask == Tissue.WALL) & enhancement.mask] = Tissue.SCAR
        pattern = lesion.pattern
        if pattern in ISCHAEMIC:
            pattern = infarct_pattern(mask, (canvas.spacing_mm, canvas.spacing_mm))
    if fault == "no contrast":
        muscle = canvas.between(0.95, 1.05) + 0.1 * muscle
    paint_thorax(canvas, signals, level, heart.cavity_at(level) + heart.wall_mm)
    paint_surroundings(canvas, heart, wall, level, signals)
    paint_ventricle(canvas, heart, wall, level, muscle)
    image = patient.scanner.acquire(canvas, signals.null, fault)
    return image, mask, "nondiagnostic" if fault else pattern
