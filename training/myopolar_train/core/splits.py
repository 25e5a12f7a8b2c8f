"""Splits that never part one patient's rows."""

from collections.abc import Hashable, Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from myopolar.domain.errors import RefusedError

Rows = NDArray[np.intp]


def assign_folds(patients: Sequence[Hashable], strata: ArrayLike, count: int, seed: int) -> Rows:
    """Each row's fold. `strata` are labels or whole numbers, which the folds share evenly.

    A patient whose rows differ counts in the highest of their strata.
    """
    numbers: dict[Hashable, int] = {}
    owner = np.array([numbers.setdefault(patient, len(numbers)) for patient in patients], np.intp)
    if len(numbers) < count:
        raise RefusedError(
            f"{len(numbers)} patients cannot be split {count} ways. Add patients to the cohort."
        )
    highest = np.full(len(numbers), -np.inf)
    np.maximum.at(highest, owner, np.asarray(strata, float))
    rng = np.random.default_rng(seed)
    order = np.lexsort((rng.random(len(numbers)), highest))
    folds = np.empty(len(numbers), np.intp)
    folds[order] = np.arange(len(numbers)) % count
    return folds[owner]


def cross_validation(
    patients: Sequence[Hashable], strata: ArrayLike, count: int, seed: int
) -> Iterator[tuple[Rows, Rows]]:
    """For each fold, the rows to fit on and the rows to test on."""
    folds = assign_folds(patients, strata, count, seed)
    for fold in range(count):
        yield np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)


def hold_out(
    patients: Sequence[Hashable], strata: ArrayLike, one_in: int, seed: int
) -> tuple[Rows, Rows]:
    """The rows to fit on, and those of one patient in `one_in`."""
    return next(cross_validation(patients, strata, one_in, seed))
