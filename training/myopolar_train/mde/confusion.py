"""The confusion matrix as Ohta et al. (2019) lay it out: calls down, the truth across."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from myopolar.domain.mde import PATTERNS, MdePattern
from myopolar.domain.study import Floats


@dataclass(frozen=True, slots=True, eq=False)
class Confusion:
    """Counts in the order of `PATTERNS`. A share with nothing to count is NaN."""

    counts: NDArray[np.int64]

    @classmethod
    def of(cls, calls: Sequence[MdePattern], truth: Sequence[MdePattern]) -> Self:
        counts = np.zeros((len(PATTERNS), len(PATTERNS)), np.int64)
        for called, true in zip(calls, truth, strict=True):
            counts[PATTERNS.index(called), PATTERNS.index(true)] += 1
        return cls(counts)

    @property
    def accuracy(self) -> float:
        return float(self.counts.trace() / self.counts.sum())

    @property
    def sensitivity(self) -> Floats:
        return self._right_among(self.counts.sum(0))

    @property
    def precision(self) -> Floats:
        return self._right_among(self.counts.sum(1))

    def rows(self) -> list[list[str]]:
        """The table, with its header, totals and percentages."""
        body = zip(PATTERNS, self.counts, self.precision, strict=True)
        blanks = [""] * (len(PATTERNS) + 1)
        return [
            ["Called \\ true", *PATTERNS, "Total", "Precision (%)"],
            *([name, *map(str, row), str(row.sum()), _percent(share)] for name, row, share in body),
            ["Total", *map(str, self.counts.sum(0)), str(self.counts.sum()), ""],
            ["Sensitivity (%)", *map(_percent, self.sensitivity), "", ""],
            ["Overall accuracy (%)", _percent(self.accuracy), *blanks],
        ]

    def _right_among(self, totals: NDArray[np.int64]) -> Floats:
        return np.asarray(self.counts.diagonal() / np.where(totals, totals, np.nan))


def _percent(share: float) -> str:
    return "" if np.isnan(share) else f"{100 * share:.1f}"
