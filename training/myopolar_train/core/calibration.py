"""Platt scaling, and logistic fits held steady by priors. No score is turned upside down."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import logit
from sklearn.linear_model import LogisticRegression

from myopolar.domain.errors import RefusedError
from myopolar.domain.report import Evidence
from myopolar.domain.study import Floats
from myopolar.imaging.segments import Flags
from myopolar.inference.manifest import Calibration


def calibrate(
    scores: Floats, truth: Flags, evidence: Evidence, threshold: float, threshold_rule: str
) -> Calibration:
    """Fit on cases that the network behind `scores` was not fitted on."""
    fitted = LogisticRegression(C=100).fit(scores.reshape(-1, 1), truth.ravel())
    if fitted.coef_.item() <= 0:
        raise RefusedError(
            "The scores do not rise with the labels, so they cannot be calibrated. Check that the "
            "labels belong to their studies, and that 1 means abnormal."
        )
    return Calibration(
        slope=fitted.coef_.item(),
        intercept=fitted.intercept_.item(),
        threshold=threshold,
        threshold_rule=threshold_rule,
        evidence=evidence,
        positives=int(truth.sum()),
        negatives=int((~truth).sum()),
    )


def at_the_maps_threshold(study: Calibration) -> Calibration:
    """`study` calibrates the likelier map's logit, and still has a map's threshold."""
    threshold = round(float(study.probability(logit(study.threshold))), 3)
    rule = "where the likelier map reaches its own threshold"
    return study.model_copy(update={"threshold": threshold, "threshold_rule": rule})


# Standard deviations of the priors, in logits.
INTERCEPT_PRIOR = 3.0
_SLOPE_PRIOR = 0.5  # about 1
_LEAST_SLOPE = 0.1


def fit_line(logits: Floats, truth: Floats, weights: Floats) -> tuple[float, float]:
    """Platt's slope and intercept, for logits that should need little change."""

    def loss(line: Floats) -> float:
        surprise = (line[0] - 1) / _SLOPE_PRIOR, line[1] / INTERCEPT_PRIOR
        return misfit(line[0] * logits + line[1], truth, weights) + math.hypot(*surprise) ** 2 / 2

    slope, intercept = least(loss, [1, 0], [_LEAST_SLOPE, None], truth.size)
    return slope, intercept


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
    found = minimize(lambda x: loss(x) / cases, start, method="L-BFGS-B", bounds=bounds)
    return [float(value) for value in found.x]


def without_scaling(line: Calibration) -> Calibration:
    """The same entry, passing its scores through as they are."""
    return line.model_copy(update={"slope": 1.0, "intercept": 0.0})
