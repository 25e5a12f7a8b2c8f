"""What surrounds the heart: much of it bright, round or ringed, as decoys for the networks."""

from dataclasses import dataclass

import numpy as np

from myopolar_train.simulation.mri.canvas import Canvas, Dice, Image


@dataclass(frozen=True, slots=True)
class Signals:
    """The signal of each tissue in one study. `null` is that of air."""

    null: float
    fat: float
    fluid: float
    liver: float
    muscle: float

    @classmethod
    def draw(cls, dice: Dice, magnitude: bool) -> "Signals":
        null = dice.between(-0.45, 0.08) if magnitude else dice.about(-0.5, 0.6)
        suppressed = dice.chance(0.1)
        return cls(
            null=min(null, 0.4),
            fat=dice.between(0, 0.7) if suppressed else dice.ratio(0.9, 3 if magnitude else 8),
            fluid=null - dice.ratio(0.2, 1.2 if magnitude else 3.5),
            liver=dice.between(0.25, 1.2),
            muscle=dice.between(-0.5, 0.6),
        )


def paint_thorax(canvas: Canvas, signals: Signals, level: float, heart_mm: float) -> None:
    """Lung, abdomen and chest wall. `level` is 0 at the apex and 1 at the base."""
    _lung(canvas, signals)
    inferior = canvas.about(np.pi / 2, 0.35)
    dome = canvas.along(inferior + np.pi / 2) ** 2 * canvas.between(-0.002, 0.006)
    above_mm = heart_mm + canvas.between(-4, 10) - canvas.along(inferior) + dome
    above_mm += 2 * canvas.texture(9)
    canvas.paint(above_mm, signals.fat if canvas.chance(0.5) else signals.muscle)
    canvas.paint(above_mm + canvas.between(1, 5), _marbled(canvas, signals))
    liver = canvas.ellipse(inferior + 0.6, heart_mm + 45, canvas.between(35, 70), 80)
    liver = np.maximum(liver + 4 * canvas.texture(9), above_mm + 2)
    canvas.paint(liver, signals.liver + 0.06 * canvas.texture(1.5))
    for _ in range(canvas.rng.integers(1, 5)):
        _organ(canvas, signals, canvas.about(inferior - 0.2, 0.7), heart_mm)
    front = canvas.about(1.15 * np.pi, 0.35)
    curve = canvas.along(front + np.pi / 2) ** 2 * canvas.between(0.001, 0.008)
    inside_mm = heart_mm + canvas.between(0, 15) + 35 * level - canvas.along(front) - curve
    ribs = signals.muscle + (signals.fat - signals.muscle) * (canvas.texture(3) - 0.4).clip(0, 1)
    for layer in (signals.fat, ribs, signals.muscle, signals.fat, signals.null):
        canvas.paint(inside_mm, layer, canvas.between(2, 5))
        inside_mm = inside_mm + canvas.ratio(2, 22) + 1.5 * canvas.texture(9)


def _lung(canvas: Canvas, signals: Signals) -> None:
    vessels = (canvas.texture(1.2) - canvas.between(1.7, 3)).clip(0, 0.6) * 2.5
    # Phase-sensitive reconstruction amplifies noise where there is no signal.
    speckle = canvas.ratio(0.1, 1.2) if canvas.chance(0.2) else 0.03
    canvas.signal += signals.null + canvas.between(0, 0.25) + vessels
    canvas.signal += speckle * canvas.texture(0.6)


def _marbled(canvas: Canvas, signals: Signals) -> Image:
    veins = canvas.texture(3 if canvas.chance(0.5) else 6) + canvas.about(0, 0.7)
    gut = signals.liver + canvas.between(0.1, 0.6) * canvas.texture(2)
    return np.asarray(gut + (signals.fat - gut) * (3 * veins).clip(0, 1))


def _organ(canvas: Canvas, signals: Signals, direction: float, heart_mm: float) -> None:
    size_mm = canvas.ratio(9, 36)
    away_mm = heart_mm + size_mm + canvas.ratio(4, 70)
    outside_mm = canvas.ellipse(direction, away_mm, size_mm, size_mm * canvas.ratio(0.65, 1.6))
    outside_mm += canvas.between(0.5, 2.5) * canvas.texture(6)
    if canvas.chance(0.6):
        canvas.paint(outside_mm - canvas.between(2, 8), signals.fat)
    if canvas.chance(0.5):  # the chemical-shift line between fat and water
        canvas.paint(outside_mm - 1.5, signals.null)
    folds_mm = outside_mm + canvas.between(0.5, 3) * canvas.texture(1.5)
    kind = canvas.rng.choice(["stomach", "kidney", "solid"], p=[0.5, 0.3, 0.2])
    if kind == "stomach":
        canvas.paint(outside_mm, canvas.between(0.3, 1.3))
        contents = canvas.between(signals.fluid, 0.7) + canvas.ratio(0.05, 0.6) * canvas.texture(
            1.5
        )
        canvas.paint(folds_mm + canvas.between(3, 9), contents, 3)
    elif kind == "kidney":
        canvas.paint(outside_mm, canvas.between(0.9, 2.2) + 0.15 * canvas.texture(2))
        sinus = canvas.between(0, signals.fat) + canvas.between(0.4, 1.2) * canvas.texture(2)
        canvas.paint(folds_mm + 0.55 * size_mm, sinus, 3)
    else:
        canvas.paint(outside_mm, canvas.between(0.2, 1.4))
