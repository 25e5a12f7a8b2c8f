"""Tell numbers that count or sum up rows and columns from numbers that are uptake."""

import math
from collections.abc import Sequence
from itertools import product

import numpy as np

from myopolar.domain.study import Floats
from myopolar.intake.maps import FEWEST_RINGS, FEWEST_SECTORS

_LONG_RUN = 6  # fewer values can rise evenly by chance
FINE_SECTORS = 12  # no defect is only one of so many sectors wide from apex to base
_MOST_SUMMARIES = 3  # at either edge


def number_in(text: str) -> float | None:
    """A count or an angle, which has no thousands marks."""
    try:
        number = float(text.replace(",", ".").replace("−", "-"))
    except ValueError:
        return None
    return number if abs(number) < 1e15 else None


def as_angles(numbers: Sequence[float]) -> list[float] | None:
    """In degrees, if these are degrees or radians that go evenly round a circle, in any order."""
    distinct = set(numbers)
    if len(distinct) < FEWEST_SECTORS or is_count(numbers):
        return None
    low, high = min(distinct), max(distinct)
    for turn in (360, math.tau):
        closed = math.isclose(high - low, turn, rel_tol=0.002)  # 0 and 360 are both there
        step = turn / (len(distinct) - closed)
        if abs(high - low - step * (len(distinct) - 1)) < step / 10 and all(
            abs(number - low - step * place) < step / 10
            for place, number in enumerate(sorted(distinct))
        ):
            return [number * 360 / turn for number in numbers]
    return None


def is_count(numbers: Sequence[float]) -> bool:
    """Whether these count from 0 or 1, in any order, once or for each of several maps."""
    distinct = set(numbers)
    if len(distinct) < FEWEST_RINGS or (first := min(distinct)) not in (0, 1):
        return False
    if max(distinct) - first != len(distinct) - 1 or any(number % 1 for number in distinct):
        return False
    return len(set(np.unique(numbers, return_counts=True)[1])) == 1


def is_numbering(numbers: Sequence[float]) -> bool:
    """Whether these can only be counts or angles."""
    angles = as_angles(numbers)
    # Uptake of 40, 130, 220 and 310 is no less likely than such angles.
    return is_count(numbers) or (angles is not None and min(angles) <= 360 / len(set(angles)))


def foreign_line(lines: Floats, *, around: bool) -> tuple[int, str] | None:
    """An unlabelled line near either edge that seems not to be uptake, and what it seems to be."""
    count = len(lines)
    for edge in (0, count - 1):
        if _rises_evenly(lines[edge]) and not _rises_evenly(lines[count // 2]):
            return edge, "numbering"
    for before, after in product(range(_MOST_SUMMARIES + 1), repeat=2):
        others = lines[before : count - after]
        if count - before - after < FEWEST_RINGS:
            continue
        for place in [before - 1] * bool(before) + [count - after] * bool(after):
            if _sums_up(lines[place], others):
                return place, "a mean, total or deviation"
            apart = lines[place].max() * 2 < others.min() or lines[place].min() > others.max() * 2
            if apart and around and before + after <= 2 and len(others) >= FINE_SECTORS:
                return place, "another quantity"
    return None


def _rises_evenly(line: Floats) -> bool:
    steps = np.diff(line)
    if len(line) < _LONG_RUN or not ((steps > 0).all() or (steps < 0).all()):
        return False
    return bool(
        np.ptp(steps) <= max(abs(steps[0]) / 50, _rounding(line) * 1.01 * (line.max() <= 1))
    )


def _sums_up(line: Floats, others: Floats) -> bool:
    count, total = len(others), others.sum(axis=0)
    spread = np.sqrt(np.square(others - total / count).sum(axis=0) / count)
    summaries = np.array([total, total / count, spread, spread * math.sqrt(count / (count - 1))])
    error = np.abs(summaries - line).max(axis=1).min()
    if error > max(1, line.max() * 1e-5):
        return False
    rounding = max(_rounding(line), line.max() * 1e-5)
    # Where all are alike, each is their mean.
    return bool(error <= rounding * 0.6 and spread.max() > 2 * rounding)


def _rounding(line: Floats) -> float:
    """The unit of the last digit that was written."""
    return next((10.0**-digits for digits in range(6) if (line.round(digits) == line).all()), 0)
