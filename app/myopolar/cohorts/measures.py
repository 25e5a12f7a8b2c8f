"""Agreement, calibration and discrimination."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq
from scipy.stats import binomtest, norm, rankdata
from scipy.stats import t as student

from myopolar.domain.study import Floats

_Z_95 = 1.959964
_MORE_DECIMALS = 5
# Two models can agree on every case of a small cohort and still differ on the next. So the
# standard error of a difference is at least what one case that differed by this much would give.
_UNSEEN_RANK_GAP, _UNSEEN_BRIER_GAP = 0.5, 0.25
_ROUNDING_VARIANCE = 1 / 12  # of a figure that is given as a whole number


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


class Estimated(NamedTuple):
    """A value, and its 95% interval."""

    value: float
    low: float
    high: float


class BlandAltman(NamedTuple):
    """The mean difference of two methods, and the limits that should hold 95% of differences."""

    bias: Estimated
    lower_limit: Estimated
    upper_limit: Estimated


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
    """Ties count half.

    The interval holds each area whose own standard error reaches the one found, as Wilson's does
    for a proportion (Newcombe, 2006, method 5). So it keeps its width at an area of 1, where
    DeLong's has none. It is widened where DeLong's variance is greater than Newcombe's.
    """
    components = placements(scores, truth)
    value, sizes = float(components[0].mean()), [part.size for part in components]

    def variance(area: float) -> float:
        shared = (sum(sizes) / 2 - 1) * ((1 - area) / (2 - area) + area / (1 + area))
        return area * (1 - area) * (1 + shared) / (sizes[0] * sizes[1])

    excess = _standard_error(components) ** 2 / variance(value) if 0 < value < 1 else 1

    def beyond(area: float) -> float:
        return (area - value) ** 2 - _Z_95**2 * max(excess, 1) * variance(area)

    inside = min(max(value, 1e-12), 1 - 1e-12)
    low, high = (float(brentq(beyond, inside, end)) if value != end else end for end in (0.0, 1.0))
    return Auc(value, low, high)


def compare_aucs(scores: ArrayLike, others: ArrayLike, truth: ArrayLike) -> Difference:
    """DeLong's paired test of two scores of the same cases."""
    pairs = zip(placements(scores, truth), placements(others, truth), strict=True)
    gaps = [one - other for one, other in pairs]
    return _difference(gaps, _UNSEEN_RANK_GAP, norm)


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
    return _difference([gaps], _UNSEEN_BRIER_GAP, student(gaps.size - 1))


def proportion(flags: ArrayLike) -> Proportion:
    """The share of at least one case, with Wilson's 95% interval."""
    found = np.asarray(flags, bool)
    low, high = binomtest(int(found.sum()), found.size).proportion_ci(method="wilson")
    return Proportion(float(found.mean()), float(low), float(high), found.size)


def bland_altman(ours: ArrayLike, theirs: ArrayLike) -> BlandAltman:
    """Of figures that are known to a whole number, so that equal ones still have limits.

    A limit's standard error is Bland and Altman's (1999), or the jackknife's if that is greater,
    as it is for scores, whose differences are mostly 0 and sometimes large.
    """
    gaps = np.asarray(ours, float) - np.asarray(theirs, float)
    count, bias = gaps.size, float(gaps.mean())
    spread = math.sqrt(max(float(gaps.var(ddof=1)), _ROUNDING_VARIANCE))
    spreads = np.sqrt(np.maximum(_covariances_without_each(gaps, gaps), _ROUNDING_VARIANCE))
    biases, reach = (gaps.sum() - gaps) / (count - 1), float(student(count - 1).ppf(0.975))
    lines = []
    for z in (0, -_Z_95, _Z_95):
        normal = spread * math.sqrt(1 / count + z**2 / (2 * (count - 1)))
        value, margin = bias + z * spread, reach * max(normal, _jackknife(biases + z * spreads))
        lines.append(Estimated(value, value - margin, value + margin))
    return BlandAltman(*lines)


def correlation(ours: ArrayLike, theirs: ArrayLike) -> Estimated | None:
    """Pearson's, of such figures. None if either is the same in all cases, or in all but one.

    The interval is on Fisher's scale, with his standard error or the jackknife's if greater.
    """
    x, y = np.asarray(ours, float), np.asarray(theirs, float)
    scales = _covariances_without_each(x, x) * _covariances_without_each(y, y)
    if any(np.unique(each, return_counts=True)[1].max() >= x.size - 1 for each in (x, y)):
        return None
    value = float(np.corrcoef(x, y)[0, 1])
    # Figures that agree to the last digit show no more than their rounding allows.
    most = 1 / math.sqrt(1 + _ROUNDING_VARIANCE / float(x.std(ddof=1) * y.std(ddof=1)))
    others = np.arctanh((_covariances_without_each(x, y) / np.sqrt(scales)).clip(-most, most))
    margin = _Z_95 * max(1 / math.sqrt(x.size - 3), _jackknife(others))
    centre = math.atanh(min(max(value, -most), most))
    low, high = math.tanh(centre - margin), math.tanh(centre + margin)
    return Estimated(value, min(low, value), max(high, value))


def _covariances_without_each(x: Floats, y: Floats) -> Floats:
    products = (x - x.mean()) * (y - y.mean())
    left: Floats = (products.sum() - products * x.size / (x.size - 1)) / (x.size - 2)
    return left


def _jackknife(without_each: Floats) -> float:
    return math.sqrt((without_each.size - 1) * float(without_each.var()))


def interval(low: float, high: float, pattern: str = "{:.2f}") -> str:
    """Such as "0.78 to 0.94", with more decimals if rounding would make the two ends meet."""
    start, decimals, end = re.split(r"(?<=\.)(\d)", pattern)
    for places in range(int(decimals), int(decimals) + _MORE_DECIMALS):
        ends = [f"{start}{places}{end}".format(value) for value in (low, high)]
        if float(ends[0].rstrip("%")) != float(ends[1].rstrip("%")):
            break
    return " to ".join(ends)


def _standard_error(samples: Iterable[Floats]) -> float:
    return float(np.sqrt(sum(sample.var(ddof=1) / sample.size for sample in samples)))


def _difference(gaps: Sequence[Floats], unseen_gap: float, distribution: Any) -> Difference:
    least = unseen_gap * math.hypot(*(1 / part.size for part in gaps))
    value, error = float(gaps[0].mean()), max(_standard_error(gaps), least)
    margin = float(distribution.ppf(0.975)) * error
    p = 2 * float(distribution.sf(abs(value) / error))
    return Difference(value, value - margin, value + margin, p)
