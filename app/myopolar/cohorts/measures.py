"""Agreement, calibration and discrimination."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import binomtest, norm, rankdata
from scipy.stats import t as student

from myopolar.domain.study import Floats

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


class Difference(NamedTuple):
    """The first measure minus the second, its 95% interval, and the two-sided p-value."""

    value: float
    low: float
    high: float
    p: float


class Proportion(NamedTuple):
    """A fraction of `cases`, and its 95% interval."""

    value: float
    low: float
    high: float
    cases: int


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
    margin = _Z_95 * _standard_error(components)
    return Auc(value, max(value - margin, 0), min(value + margin, 1))


def compare_aucs(scores: ArrayLike, others: ArrayLike, truth: ArrayLike) -> Difference:
    """DeLong's paired test of two scores of the same cases."""
    pairs = zip(placements(scores, truth), placements(others, truth), strict=True)
    gaps = [one - other for one, other in pairs]
    return _difference(float(gaps[0].mean()), _standard_error(gaps), norm)


def squared_errors(probabilities: ArrayLike, truth: ArrayLike) -> Floats:
    """Each case's part of the Brier score, which is their mean."""
    squares: Floats = np.square(np.asarray(probabilities, float) - np.asarray(truth, float)).ravel()
    return squares


def brier(probabilities: ArrayLike, truth: ArrayLike) -> float:
    """The mean squared error of probabilities. Lower is better."""
    return float(squared_errors(probabilities, truth).mean())


def compare_briers(probabilities: ArrayLike, others: ArrayLike, truth: ArrayLike) -> Difference:
    """The paired t-test of each case's squared error."""
    gaps = squared_errors(probabilities, truth) - squared_errors(others, truth)
    return _difference(float(gaps.mean()), _standard_error([gaps]), student(gaps.size - 1))


def proportion(flags: ArrayLike) -> Proportion:
    """The share of at least one case, with Wilson's 95% interval."""
    found = np.asarray(flags, bool)
    low, high = binomtest(int(found.sum()), found.size).proportion_ci(method="wilson")
    return Proportion(float(found.mean()), float(low), float(high), found.size)


def _standard_error(samples: Iterable[Floats]) -> float:
    return float(np.sqrt(sum(sample.var(ddof=1) / sample.size for sample in samples)))


def _difference(value: float, error: float, distribution: Any) -> Difference:
    margin = float(distribution.ppf(0.975)) * error
    p = 2 * float(distribution.sf(abs(value) / error)) if error else float(value == 0)
    return Difference(value, value - margin, value + margin, p)
