"""The paper's three ways of training on patients who are sicker than those a model will meet."""

from typing import Final, Literal, NamedTuple, get_args

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from myopolar.domain.acquisition import Layout
from myopolar.domain.anatomy import RINGS, SECTORS
from myopolar.domain.errors import RefusedError
from myopolar.domain.study import Floats
from myopolar.imaging.grid import resample
from myopolar_train.models.cad.examples import CadExamples

Strategy = Literal["weighted", "oversampled", "low-likelihood"]  # Models 1, 2 and 3
STRATEGIES: Final[tuple[Strategy, ...]] = get_args(Strategy)
BEST_IN_THE_PAPER: Final[Strategy] = "low-likelihood"

_ROTATION_DEG = 10
_NEAR_NORMAL_TPD = 2.0


class BalancedExamples(NamedTuple):
    """What a network is trained on. A weight of 0 is an unknown label."""

    maps: NDArray[np.float32]
    covariates: NDArray[np.float32]
    truth: Floats  # (n, 4)
    weights: Floats  # (n, 4)


def balance(
    examples: CadExamples, strategy: Strategy, rng: Generator, spare: int = 0
) -> BalancedExamples:
    """Give CAD half the weight, or half the rows. Rows are added only to the side without CAD.

    The last `spare` examples take part only where they are drawn as such rows.
    """
    cad = examples.cad
    rows = np.arange(own := len(cad) - spare)
    if strategy != "weighted" and (needed := 2 * cad.sum() - own) > 0:
        pool = ~cad if strategy == "oversampled" else ~cad & (examples.tpd[:, 0] < _NEAR_NORMAL_TPD)
        if not pool.any():
            raise RefusedError(
                f"Too few patients without CAD have a TPD under {_NEAR_NORMAL_TPD:g}% for the "
                "low-likelihood strategy. Add such patients, or choose oversampled."
            )
        rows = np.r_[rows, np.resize(rng.permutation(np.flatnonzero(pool)), needed)]
    maps, truth, cad = examples.maps[rows], examples.truth[rows], cad[rows]
    for row in range(own, len(rows)):
        maps[row] = rotated(maps[row], rng.uniform(-_ROTATION_DEG, _ROTATION_DEG))
    weights = 1.0 * ~np.isnan(truth)
    # No CAD labels every artery, and CAD may label none. Those with labels stand in for the rest.
    weights[cad] /= np.maximum(weights[cad].mean(axis=0), 1 / len(cad))
    if strategy == "weighted":
        weights *= 0.5 / np.where(cad, cad.mean(), 1 - cad.mean())[:, None]
    return BalancedExamples(maps, examples.covariates[rows], np.nan_to_num(truth), weights)


def rotated(maps: Floats, angle_deg: float) -> Floats:
    """(..., 460), turned from anterior towards septal."""
    turn = resample(np.eye(RINGS, SECTORS), Layout(first_angle_deg=angle_deg))[:SECTORS]
    return (maps.reshape(-1, SECTORS) @ turn).reshape(maps.shape)
