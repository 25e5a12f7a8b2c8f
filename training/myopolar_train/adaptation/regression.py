"""Logistic fits of a few numbers, held steady by priors. A score is never turned upside down."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.optimize import minimize

from myopolar.domain.study import Floats
from myopolar.inference.manifest import Blend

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
