"""Agreement, calibration and discrimination."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import rankdata

from app.domain.study import Floats

_Z_95 = 1.959964


class Agreement(NamedTuple):
    """Fractions. One with no cases to count is NaN."""

    agreement: float
    sensitivity: float
    specificity: float


class Auc(NamedTuple):
    """The area under the ROC curve, and its 95% interval."""

    value: float
    low: float
    high: float


def agreement(calls: ArrayLike, truth: ArrayLike) -> Agreement:
    """How often the calls match the truth: overall, among positives and among negatives."""
    true = np.asarray(truth, bool).ravel()
    right = np.asarray(calls, bool).ravel() == true
    groups = right, right[true], right[~true]
    return Agreement(*(float(group.mean()) if group.size else np.nan for group in groups))


def calibration_error(probabilities: ArrayLike, truth: ArrayLike, bins: int = 10) -> float:
    """The mean gap between probability and observed frequency, over equally wide bins."""
    predicted = np.asarray(probabilities, float).ravel()
    which = np.minimum((predicted * bins).astype(int), bins - 1)
    gaps = np.bincount(which, predicted - np.asarray(truth, float).ravel())
    return float(np.abs(gaps).sum() / predicted.size)


def placements(scores: ArrayLike, truth: ArrayLike) -> tuple[Floats, Floats]:
    """DeLong's components: for each positive, then each negative, its share of pairs in order."""
    values, true = np.asarray(scores, float).ravel(), np.asarray(truth, bool).ravel()
    positives, negatives = values[true], values[~true]
    if min(positives.size, negatives.size) < 2:
        raise ValueError("an AUC needs at least two cases of each class")
    ranks = rankdata(values)
    return (
        (ranks[true] - rankdata(positives)) / negatives.size,
        1 - (ranks[~true] - rankdata(negatives)) / positives.size,
    )


def auc(scores: ArrayLike, truth: ArrayLike) -> Auc:
    """Ties count half. The interval is that of DeLong et al., 1988."""
    components = placements(scores, truth)
    value = float(components[0].mean())
    margin = _Z_95 * float(np.sqrt(sum(part.var(ddof=1) / part.size for part in components)))
    return Auc(value, max(value - margin, 0), min(value + margin, 1))
