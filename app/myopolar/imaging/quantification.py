"""Deficits, segment scores and total perfusion deficit, from maps scaled to their normal limits."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from myopolar.domain.anatomy import RINGS, SECTORS
from myopolar.domain.study import Floats
from myopolar.imaging.normal_limits import NormalLimits
from myopolar.imaging.segments import NODE_WEIGHTS, segment_means, segment_values

Scores = NDArray[np.int_]

# Loss of uptake from which a segment scores 1 (mild), 2 (moderate), 3 (severe) and 4 (absent).
# The first three follow ASNC's reporting bands; "absent" is background, which we put at 75%.
MILD_DEFICIT = 0.10
_HIGHER_DEFICITS = np.array([0.25, 0.50, 0.75])
SEVERE_SCORE = 3
WORST_SCORE = 4
ABNORMAL_SUMMED_SCORE = 4
ABNORMAL_TPD = 3.0

# Lower limits of normal, in mean absolute deviations. For nodes, after Slomka et al., 2005.
# For segments, two standard deviations.
_NODE_LIMIT = 3.0
_SEGMENT_LIMIT = 2.5
_STANDARD_DEVIATION = 1.25  # of a normal distribution, in mean absolute deviations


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


def segment_scores(deficits: Floats, scoring_from: Floats) -> Scores:
    """0 for a segment within its limit; otherwise 1 to 4 by its loss of uptake."""
    return (deficits >= scoring_from) * (1 + _HIGHER_DEFICITS.searchsorted(deficits, "right"))


def total_perfusion_deficit(scaled: Floats, limits: NormalLimits) -> Floats:
    """Per cent. A node scores 0 within its limit, 2 at it, and 4 where uptake is absent."""
    lower = limits.mean - _NODE_LIMIT * limits.deviation
    absent = limits.mean * (1 - _HIGHER_DEFICITS[-1])
    depth = np.minimum((lower - scaled) / np.maximum(lower - absent, 1e-6), 1)
    tpd: Floats = np.where(depth > 0, 2 + 2 * depth, 0) @ NODE_WEIGHTS * 100 / WORST_SCORE
    return tpd


def defect_area(relative: Floats, deficits: Floats, numbers: Sequence[int]) -> float:
    """How much of these segments a defect covers, counted in segments.

    `relative` is uptake over normal uptake. The defect reaches to half its depth or a loss of 20%.
    """
    rows = np.subtract(numbers, 1)
    edge = min(deficits[rows].max() / 2, 2 * MILD_DEFICIT)
    return float(segment_means((1.0 * (1 - relative >= edge)).reshape(RINGS, SECTORS))[rows].sum())
