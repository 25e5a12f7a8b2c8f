"""The table of docs/validation/intervals.md: how often each 95% interval holds the true value."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from numpy.random import Generator
from scipy.special import expit
from scipy.stats import norm

from myopolar.cohorts import measures
from myopolar.domain.study import Floats
from myopolar_train.site.pages import markdown_table

_SIZES = (24, 100)
_COHORTS = 1000
_POPULATION = 400_000  # whose figures stand for the true ones

# From a cohort's size to its estimates, each as a value and an interval. Half of it is abnormal.
Trial = Callable[[Generator, int], Sequence[Sequence[float] | None]]


def tables(_real_data: Path | None) -> dict[str, str]:
    """The table by the name of its mark. Each row's range is over its settings and estimates."""
    rng = np.random.default_rng(2026)
    rows = []
    for name, trials in _trials():
        found = [[*_coverages(trials, rng, size)] for size in _SIZES]
        rows.append([name, *map(_range, found)])
    header = ["Coverage (simulated)", *(f"{size} studies" for size in _SIZES)]
    return {"coverage": markdown_table(header, rows)}


def _range(shares: list[float]) -> str:
    return " to ".join(dict.fromkeys(f"{100 * end(shares):.0f}" for end in (min, max))) + "%"


def _trials() -> Iterator[tuple[str, list[Trial]]]:
    areas = (0.7, 0.9, 0.97, 0.995)
    yield "AUC of 0.7 to 0.995", [partial(_auc, area, sd) for area in areas for sd in (1, 2.5)]
    rivals = ((0.8, 0.75), (0.97, 0.9), (0.995, 0.98))
    yield "Difference of AUCs and of Brier scores", [partial(_rivals, *pair) for pair in rivals]
    yield "Sensitivity of 70 to 99%", [partial(_share, share) for share in (0.7, 0.9, 0.95, 0.99)]
    yield "EF: bias, limits and correlation", [_ejection_fractions]
    yield "Summed score: bias and correlation", [lambda rng, size: _scores(rng, size)[::3]]
    yield "Summed score: limits", [lambda rng, size: _scores(rng, size)[1:3]]


def _coverages(trials: list[Trial], rng: Generator, size: int) -> Iterator[float]:
    for trial in trials:
        cohorts = [trial(rng, size) for _ in range(_COHORTS)]
        for true, found in zip(trial(rng, _POPULATION), zip(*cohorts, strict=True), strict=True):
            assert true
            yield float(np.mean([each[1] <= true[0] <= each[2] for each in found if each]))


def _auc(area: float, sd: float, rng: Generator, size: int) -> list[measures.Auc]:
    truth, noise = np.arange(size) % 2, rng.normal(size=size)
    scores = np.where(truth, sd * noise + norm.ppf(area) * np.hypot(1, sd), noise)
    return [measures.auc(scores, truth)]


def _rivals(area: float, other: float, rng: Generator, size: int) -> list[measures.Difference]:
    truth, apart = np.arange(size) % 2, np.sqrt(2) * norm.ppf([area, other])
    noise = rng.multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]], size)
    ours, theirs = expit(apart * (noise + apart * (truth[:, None] - 0.5))).T
    return [test(ours, theirs, truth) for test in (measures.compare_aucs, measures.compare_briers)]


def _share(share: float, rng: Generator, size: int) -> list[measures.Proportion]:
    return [measures.proportion(rng.random(size // 2) < share)]


def _ejection_fractions(rng: Generator, size: int) -> list[measures.Estimated | None]:
    true = rng.normal(58, 12, size)
    return _agreement(true + rng.normal(-3, 4, size), true + rng.normal(0, 4, size))


def _scores(rng: Generator, size: int) -> list[measures.Estimated | None]:
    """Mostly near 0, with errors that grow with the defect."""
    true = 0.5 + np.arange(size) % 2 * rng.gamma(2, 5, size)
    return _agreement(rng.poisson(0.9 * true).astype(float), rng.poisson(true).astype(float))


def _agreement(ours: Floats, theirs: Floats) -> list[measures.Estimated | None]:
    return [
        *measures.bland_altman(ours, theirs.round()),
        measures.correlation(ours, theirs.round()),
    ]
