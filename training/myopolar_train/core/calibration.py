"""The one calibrator: Platt scaling, held steady by priors. No score is turned upside down."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import logit
from scipy.stats import mannwhitneyu

from myopolar.domain.errors import RefusedError
from myopolar.domain.report import Evidence
from myopolar.domain.study import Floats
from myopolar.imaging.segments import Flags
from myopolar.inference.manifest import MIN_PER_CLASS, Calibration


def calibrate(
    scores: Floats, truth: Flags, evidence: Evidence, threshold: float, threshold_rule: str
) -> Calibration:
    """Fit on cases that the network behind `scores` was not fitted on. They may have any scale."""
    slope, intercept = fit_line(scores.ravel(), truth.ravel().astype(float), np.ones(1), _ANY_SCALE)
    line = unscaled(int(truth.sum()), int((~truth).sum()), evidence, threshold, threshold_rule)
    return line.model_copy(update={"slope": slope, "intercept": intercept})


def unscaled(
    positives: int, negatives: int, evidence: Evidence, threshold: float, threshold_rule: str
) -> Calibration:
    """Leave a network's own probabilities as they are."""
    return Calibration(
        slope=1,
        intercept=0,
        threshold=threshold,
        threshold_rule=threshold_rule,
        evidence=evidence,
        positives=positives,
        negatives=negatives,
    )


def at_the_maps_threshold(study: Calibration) -> Calibration:
    """`study` calibrates the likelier map's logit, and still has a map's threshold."""
    threshold = round(float(study.probability(logit(study.threshold))), 3)
    rule = "where the likelier map reaches its own threshold"
    return study.model_copy(update={"threshold": threshold, "threshold_rule": rule})


# Standard deviations of the priors, in logits.
INTERCEPT_PRIOR = 3.0
# Of the slope, about 1, and of the intercept.
_NEAR_LOGITS, _ANY_SCALE = (0.5, INTERCEPT_PRIOR), (10.0, 100.0)
_LEAST_SLOPE = 0.01
_NOT_BY_CHANCE = 1e-5  # an adaptation fits hundreds of lines


def fit_line(
    scores: Floats, truth: Floats, weights: Floats, priors: tuple[float, float] = _NEAR_LOGITS
) -> tuple[float, float]:
    """Platt's slope and intercept, by default for logits that should need little change.

    Scores that tell nothing give about the prevalence. Those that clearly fall as the labels rise
    are refused.
    """
    _refuse_inverted(scores, truth)

    def loss(line: Floats) -> float:
        surprise = (line[0] - 1) / priors[0], line[1] / priors[1]
        return misfit(line[0] * scores + line[1], truth, weights) + math.hypot(*surprise) ** 2 / 2

    slope, intercept = least(loss, [1, 0], [_LEAST_SLOPE, None], truth.size)
    return slope, intercept


def _refuse_inverted(scores: Floats, truth: Floats) -> None:
    positive, negative = scores[truth > 0.5], scores[truth <= 0.5]
    enough = min(positive.size, negative.size) >= MIN_PER_CLASS
    if enough and mannwhitneyu(positive, negative, alternative="less").pvalue < _NOT_BY_CHANCE:
        raise RefusedError(
            "The scores fall as the labels rise, so they cannot be calibrated. Check that the "
            "labels belong to their studies, and that 1 means abnormal."
        )


def misfit(logits: Floats, truth: Floats, weights: Floats) -> float:
    """The cross-entropy, summed with weights whose mean is made 1. NaN in `truth` is unknown."""
    if not (known := ~np.isnan(truth)).any():
        return 0
    weights = np.broadcast_to(weights, truth.shape)[known]
    return float(weights @ np.logaddexp(0, (1 - 2 * truth[known]) * logits[known]) / weights.mean())


def least(
    loss: Callable[[Floats], float],
    start: Sequence[float],
    lowest: Sequence[float | None],
    cases: int,
) -> list[float]:
    """The parameters, none under its `lowest`, at which a loss summed over `cases` is least."""
    bounds = [(bound, None) for bound in lowest]
    memory = {"maxcor": max(len(start), 10)}  # enough for the whole curvature, in fewer steps
    found = minimize(
        lambda x: loss(x) / cases, start, method="L-BFGS-B", bounds=bounds, options=memory
    )
    return [float(value) for value in found.x]


def without_scaling(line: Calibration) -> Calibration:
    """The same entry, passing its scores through as they are."""
    return line.model_copy(update={"slope": 1.0, "intercept": 0.0})
