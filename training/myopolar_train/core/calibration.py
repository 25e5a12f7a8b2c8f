"""Platt scaling, and logistic fits held steady by priors. No score is turned upside down."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import logit
from sklearn.linear_model import LogisticRegression

from myopolar.domain.errors import RefusedError
from myopolar.domain.report import Evidence
from myopolar.domain.study import Floats
from myopolar.imaging.segments import Flags
from myopolar.inference.manifest import Blend, Calibration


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
_INTERCEPT_PRIOR = 3.0
_SLOPE_PRIOR = 0.5  # about 1
_STRENGTH_PRIOR = 2.0  # the sum of the blend's two weights, for each standard deviation
_BALANCE_PRIOR = 0.75  # their difference: a small cohort cannot say which deserves more
_LEAST_SLOPE = 0.1


def fit_line(logits: Floats, truth: Floats, weights: Floats) -> tuple[float, float]:
    """Platt's slope and intercept, for logits that should need little change."""
    slope, intercept = _most_likely(
        lambda p: p[0] * logits + p[1],
        lambda p: [(p[0] - 1) / _SLOPE_PRIOR, p[1] / _INTERCEPT_PRIOR],
        [_LEAST_SLOPE, None],
        truth,
        weights,
    )
    return slope, intercept


def fit_blend(
    network: Floats,
    burdens: Floats,
    combine: Callable[[Floats], Floats],
    truth: Floats,
    weights: Floats,
) -> Blend:
    """`combine` takes the maps' logits to those of whatever `truth` is of."""
    features = np.column_stack([network, burdens])
    centre, spread = features.mean(axis=0), np.maximum(features.std(axis=0), 1e-3)
    standard = (features - centre) / spread
    *standard_weights, level = _most_likely(
        lambda p: combine(standard @ p[:2] + p[2]),
        lambda p: [
            (p[0] + p[1]) / _STRENGTH_PRIOR,
            (p[0] - p[1]) / _BALANCE_PRIOR,
            p[2] / _INTERCEPT_PRIOR,
        ],
        [0, 0, None],
        truth,
        weights,
    )
    plain = np.array(standard_weights) / spread
    return Blend(network=plain[0], deficit=plain[1], intercept=level - plain @ centre)


def _most_likely(
    predict: Callable[[Floats], Floats],
    surprise: Callable[[Floats], Sequence[float]],
    lowest: Sequence[float | None],
    truth: Floats,
    weights: Floats,
) -> list[float]:
    """`surprise` is how far the parameters are from each prior. NaN in `truth` is unknown."""
    known = ~np.isnan(truth)
    signs, weights = 1 - 2 * truth[known], np.broadcast_to(weights, truth.shape)[known]
    weights = weights / weights.mean()

    def loss(parameters: Floats) -> float:
        misfit = weights @ np.logaddexp(0, signs * predict(parameters)[known])
        return float(misfit + np.square(surprise(parameters)).sum() / 2) / len(signs)

    start = [0.0 if least is None else 1.0 for least in lowest]
    found = minimize(loss, start, method="L-BFGS-B", bounds=[(least, None) for least in lowest])
    return [float(value) for value in found.x]
