"""Fitting the decision model, on simulation for the starter and on reads for a site."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from myopolar.domain.study import Floats
from myopolar.inference.manifest import READINGS, Decision, Floor, SeveralViews, Weights
from myopolar.inference.perfusion.decision import Signs, floored, study_logits, weighed
from myopolar_train.core.calibration import INTERCEPT_PRIOR, least, misfit

# Standard deviations of the priors, which are centred on the model that the fit starts from.
# A sign's weight is in logits for each standard deviation of that sign.
SHARE_PRIOR = 0.4  # of one weight, given their sum: a small cohort cannot say which deserves more
_STRENGTH_PRIOR = 0.5  # of the weights' sum, as a fraction
_LEVEL_PRIOR = 0.7  # between the four kinds of reading, beyond the shift that they share
_OTHER_PRIORS = np.array([1, 0.2, 0.15, 0.15, 1, 1])  # the floor, several views, the rest discount
_LOWEST = [*[0, 0, 0, 0, None] * len(READINGS), 1, 0, 0, 0, None, 0]
_HAS = np.array([[1, "pair" in reading, 1, 1, 1] for reading in READINGS])  # the change, in pairs


def fit_decision(
    start: Decision,
    signs: Signs,
    of_studies: Floats,
    of_maps: Floats,
    weights: Floats,
    share_priors: Sequence[float] = (SHARE_PRIOR,) * len(READINGS),
) -> Decision:
    """From the truth of n studies and of their m maps, where NaN is unknown, and n weights.

    A compared map whose truth is known also counts as if it had come alone.
    """
    assert start.weights
    assert start.floor
    signs = signs._replace(network=signs.network[:, :4], change=signs.change[:, :4])
    lone = signs._replace(change=np.full(signs.change.shape, np.nan))
    as_lone = np.where(np.isnan(signs.change[:, 0]), np.nan, of_maps)
    centre, spread = _scales(signs)

    def standard(plain: Weights) -> list[float]:
        *slopes, intercept = vars(plain).values()
        return [*(slopes * spread), intercept + slopes @ centre]

    def plain(standard: Floats) -> Weights:
        slopes = standard[:-1] / spread
        return _weights(*slopes, standard[-1] - slopes @ centre)

    def model(x: Floats) -> Decision:
        of_readings, (at_ten, slope, likeliest, persisting, intercept, discount) = _parts(x)
        fitted = {
            "weights": dict(zip(READINGS, map(plain, of_readings * _HAS), strict=True)),
            "floor": Floor(at_ten=at_ten, slope=slope),
            "views": SeveralViews(likeliest=likeliest, persisting=persisting, intercept=intercept),
            "rest_discount": float(discount),
        }
        return start.model_copy(update=fitted)

    others = *vars(start.floor).values(), *vars(start.views).values(), start.rest_discount
    first = np.r_[*(standard(start.weights[reading]) for reading in READINGS), others]

    def surprise(x: Floats) -> Floats:
        (now, rest), (then, _) = _parts(x), _parts(first)
        strength = now[:, :4].sum(axis=1) / then[:, :4].sum(axis=1)
        moved = now - then * strength[:, None]
        shares, shift = moved[:, :4].T / share_priors, moved[:, 4].mean()
        levels = shift / INTERCEPT_PRIOR, *(moved[:, 4] - shift) / _LEVEL_PRIOR
        rest = (rest - others) / _OTHER_PRIORS
        return np.array([*shares.flat, *(strength - 1) / _STRENGTH_PRIOR, *levels, *rest])

    def as_sent(x: Floats) -> float:
        decision = model(x)
        maps = floored(weighed(signs, decision), signs, decision)
        total = misfit(study_logits(maps, signs, decision)[:, 0], of_studies, weights)
        return total + misfit(maps[:, 0], of_maps, weights[signs.owner]) / 2

    def as_if_alone(x: Floats) -> float:
        decision = model(x)
        alone = floored(weighed(lone, decision), lone, decision)
        return misfit(alone[:, 0], as_lone, weights[signs.owner]) / 2

    terms = [_remembered(as_sent, first, signs.readings(), len(others))]
    if (known := ~np.isnan(as_lone)).any():
        readings = lone.readings()[known]
        terms.append(_remembered(as_if_alone, first, readings, len(Floor.model_fields)))

    def loss(x: Floats) -> float:
        return sum(term(x) for term in terms) + float(np.square(surprise(x)).sum()) / 2

    return model(np.array(least(loss, first.tolist(), _LOWEST, len(of_studies))))


def plain_sum(signs: Signs) -> Decision:
    """A model to start from, in which every sign counts the same for its spread."""
    centre, spread = _scales(signs)
    slopes = dict(zip(READINGS, 2 * _HAS[:, :-1] / spread, strict=True))
    return Decision(
        weights={reading: _weights(*each, -each @ centre) for reading, each in slopes.items()},
        floor=Floor(at_ten=3, slope=0.5),
        views=SeveralViews(likeliest=0.5, persisting=0.5, intercept=0),
    )


def _remembered(
    term: Callable[[Floats], float], first: Floats, readings: NDArray[np.intp], of_others: int
) -> Callable[[Floats], float]:
    """The gradient nudges one parameter at a time, and a term depends on only some."""
    had = _HAS * np.isin(np.arange(len(_HAS)), readings)[:, None]
    felt = np.r_[had.ravel() > 0, np.arange(len(_OTHER_PRIORS)) < of_others]

    @lru_cache(len(first))
    def at(*values: float) -> float:
        x = first.copy()
        x[felt] = values
        return term(x)

    return lambda x: at(*x[felt].tolist())


def _weights(*values: float) -> Weights:
    return Weights(**dict(zip(Weights.model_fields, values, strict=True)))


def _parts(x: Floats) -> tuple[Floats, Floats]:
    """The (4, 5) weights, and the other parameters."""
    return x[: _HAS.size].reshape(_HAS.shape), x[_HAS.size :]


def _scales(signs: Signs) -> tuple[Floats, Floats]:
    """Each sign's mean and spread. A lone map's own network stands in for the change."""
    features = signs.features()[:, :-1]
    features[:, 1] = np.where(np.isnan(signs.change[:, 0]), features[:, 0], features[:, 1])
    return features.mean(axis=0), np.maximum(features.std(axis=0), 1e-3)
