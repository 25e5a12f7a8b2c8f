"""Deficits, segment scores and total perfusion deficit, from maps scaled to their normal limits."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from myopolar.domain.anatomy import RINGS, SECTORS, TERRITORIES
from myopolar.domain.scores import WORST_SCORE
from myopolar.domain.study import Floats
from myopolar.imaging.normal_limits import NormalLimits
from myopolar.imaging.segments import NODE_WEIGHTS, segment_means, segment_values

Scores = NDArray[np.int_]
_Phase = tuple[list[int], list[float], set[int]]  # scores, deficits, and the defects' segments

# Loss of uptake from which a segment scores 1 (mild), 2 (moderate), 3 (severe) and 4 (absent).
# The first three follow ASNC's reporting bands; "absent" is background, which we put at 75%.
MILD_DEFICIT = 0.10
_HIGHER_DEFICITS = np.array([0.25, 0.50, 0.75])
SEVERE_SCORE = 3
ABNORMAL_TPD = 5.0
# Between phases, in one segment: of normal uptake, and of the segment's own deficit.
REAL_CHANGE = 0.15
_TRIVIAL_SHARE = 0.3

# Lower limits of normal, in mean absolute deviations. For nodes, after Slomka et al., 2005.
# For segments, two standard deviations.
_NODE_LIMIT = 3.0
_SEGMENT_LIMIT = 2.5
_STANDARD_DEVIATION = 1.25  # of a normal distribution, in mean absolute deviations
_RING_STARTS = [0, 6, 12, 16]


def segment_deficits(scaled: Floats, limits: NormalLimits) -> tuple[Floats, Floats]:
    """Each segment's loss as a fraction of normal uptake, and the loss from which it scores."""
    normal = segment_values(limits.mean, limits.segmental)
    deficits = 1 - segment_values(scaled, limits.segmental) / normal
    return deficits, np.maximum(_SEGMENT_LIMIT * limits.segment_deviation / normal, MILD_DEFICIT)


def deficit_burden(scaled: Floats, limits: NormalLimits) -> Floats:
    """The root of the segments' summed deficits beyond one standard deviation, in those units.

    Unlike a summed score it has no steps, so it also ranks the maps that are nearly normal.
    """
    below = segment_values(limits.mean - scaled, limits.segmental) / limits.segment_deviation
    burden: Floats = np.sqrt(np.maximum(below / _STANDARD_DEVIATION - 1, 0).sum(axis=-1))
    return burden


def deepest_dip(uptake: Floats) -> Floats:
    """(n, 17) to (n,): how far the lowest segment lies under the best of its ring, as a fraction.

    It needs no normal limits, so it holds on any camera. The apex is set against the whole map.
    """
    best = np.maximum.reduceat(uptake, _RING_STARTS, axis=1)
    best[:, -1] = uptake.max(axis=1)
    lowest = np.minimum.reduceat(uptake, _RING_STARTS, axis=1)
    dips: Floats = (1 - lowest / np.maximum(best, 1e-6)).max(axis=1)
    return dips


def segment_scores(deficits: Floats, scoring_from: Floats) -> Scores:
    """0 for a segment within its limit; otherwise 1 to 4 by its loss of uptake."""
    return (deficits >= scoring_from) * (1 + _HIGHER_DEFICITS.searchsorted(deficits, "right"))


def scored_together(stress: _Phase, rest: _Phase) -> tuple[list[int], list[int]]:
    """A pair's scores, with each segment of a defect scored side by side, as a reader does.

    The steps of the scale then neither hide a real change nor make ischaemia of a trivial one.
    """
    (at_stress, lost, named), (at_rest, still_lost, still_named) = stress, rest
    at_stress, at_rest = [*at_stress], [*at_rest]
    in_defects = named | still_named
    for numbers in TERRITORIES.values():
        inside = [number - 1 for number in numbers if number in in_defects]
        # One segment's change may be noise, where the defect as a whole stays as it was.
        steady = inside and _is_trivial(*(sum(of[i] for i in inside) for of in (lost, still_lost)))
        for index in [n - 1 for n in numbers if n in in_defects or at_stress[n - 1]]:
            regained = lost[index] - still_lost[index]
            if index in inside and regained >= REAL_CHANGE:
                least = 1 * (index + 1 in still_named)
                at_rest[index] = max(min(at_rest[index], at_stress[index] - 1), least)
            elif abs(regained) < REAL_CHANGE and (
                (steady and index in inside) or _is_trivial(lost[index], still_lost[index])
            ):
                at_stress[index] = at_rest[index] = max(at_stress[index], 1)
    return at_stress, at_rest


def _is_trivial(lost: float, still_lost: float) -> bool:
    return abs(lost - still_lost) < _TRIVIAL_SHARE * max(lost, still_lost)


def total_perfusion_deficit(scaled: Floats, limits: NormalLimits) -> Floats:
    """Per cent. A node scores 0 within its limit, 2 at it, and 4 where uptake is absent."""
    lower = limits.mean - _NODE_LIMIT * limits.deviation
    absent = limits.mean * (1 - _HIGHER_DEFICITS[-1])
    depth = np.minimum((lower - scaled) / np.maximum(lower - absent, 1e-6), 1)
    tpd: Floats = np.where(depth > 0, 2 + 2 * depth, 0) @ NODE_WEIGHTS * 100 / WORST_SCORE
    return tpd


def defect_area(relative: Floats, deficits: Sequence[float], numbers: Sequence[int]) -> float:
    """How much of these segments a defect covers, counted in segments.

    `relative` is uptake over normal uptake. The defect reaches to half its depth or a loss of 20%.
    """
    edge = min(max(deficits[number - 1] for number in numbers) / 2, 2 * MILD_DEFICIT)
    covered = (1 - relative >= edge).astype(float).reshape(RINGS, SECTORS)
    shares: list[float] = segment_means(covered).tolist()
    return sum(shares[number - 1] for number in numbers)
