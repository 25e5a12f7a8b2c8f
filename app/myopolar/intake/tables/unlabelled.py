"""Tell uptake from numbers that count or sum up rows and columns, where no word says which."""

from itertools import product

import numpy as np

from myopolar.domain.anatomy import RINGS, SECTORS
from myopolar.domain.study import Floats
from myopolar.intake.maps import FEWEST_RINGS, FEWEST_SECTORS

_LONG_RUN = 6  # fewer values can rise evenly by chance
_MOST_SUMMARIES = 3
_USUAL = ((RINGS, SECTORS), (SECTORS, RINGS))


def number_in(text: str) -> float | None:
    """A count or an angle, which has no thousands marks."""
    try:
        number = float(text.replace(",", ".").replace("−", "-"))
    except ValueError:
        return None
    return number if abs(number) < 1e15 else None


def is_numbering(numbers: list[float]) -> bool:
    """Whether these count from 0 or 1, or are angles, in any order and for one map or several."""
    distinct = sorted(set(numbers))
    if len(distinct) < FEWEST_RINGS or distinct[0] > 360 / len(distinct):
        return False
    counts = distinct[0] in (0, 1) and all(n == distinct[0] + i for i, n in enumerate(distinct))
    return (counts and len(numbers) % len(distinct) == 0) or are_angles(numbers)


def are_angles(numbers: list[float]) -> bool:
    """Whether these are degrees that go evenly round a circle."""
    angles = sorted({number % 360 for number in numbers})
    if len(angles) < FEWEST_SECTORS or max(numbers) - min(numbers) > 360:
        return False
    step = 360 / len(angles)
    is_count = max(numbers) - min(numbers) == len(angles) - 1
    return not is_count and all(
        abs(angle - angles[0] - step * place) < step / 10 for place, angle in enumerate(angles)
    )


def foreign_line(lines: Floats, *, around: bool) -> tuple[int, str] | None:
    """The ring, or with `around` the sector, that is no part of the map, and what it may be."""
    count = len(lines)
    for edge in (0, count - 1):
        if _rises_evenly(lines[edge]) and not _rises_evenly(lines[count // 2]):
            return edge, "numbering"
    most = 1 if lines.shape in _USUAL else _MOST_SUMMARIES
    for before, after in product(range(most + 1), repeat=2):
        others = lines[before : count - after]
        if len(others) < FEWEST_SECTORS or before + after > most:
            continue
        for place in [before - 1] * bool(before) + [count - after] * bool(after):
            line, ends = lines[place], [0, -1] if around else [0 if place < before else -1]
            if _sums_up(line, others[ends], others, around):
                return place, "a mean, extreme, total or deviation"
            if around and _stands_apart(line, others):
                return place, "another quantity"
    return (count // 2, "the start of a second map") if _are_two_maps(lines, around) else None


def _rises_evenly(line: Floats) -> bool:
    steps = np.diff(line)
    step = abs(steps.mean())
    slack = 0.5 if np.abs(line).min() <= step else 0.02  # radii and radians are rounded
    return len(line) >= _LONG_RUN and bool(np.ptp(steps) < step * slack)


def _stands_apart(sector: Floats, others: Floats) -> bool:
    # At the apex all sectors meet, so none starts far below the rest, as radii do.
    rises_from_below = (np.diff(sector) > 0).all() and sector[0] * 2 < others.min()
    return bool(rises_from_below or (sector * 2 < others).all() or (sector > others * 2).all())


def _sums_up(line: Floats, neighbours: Floats, others: Floats, around: bool) -> bool:
    count, ordered, total = len(others), np.sort(others, axis=0), others.sum(axis=0)
    spread = np.sqrt(np.square(others - total / count).sum(axis=0) / count)
    median = (ordered[(count - 1) // 2] + ordered[count // 2]) / 2
    figures = [median, total, total / count, spread, spread * (count / (count - 1)) ** 0.5]
    figures += [ordered[0], ordered[-1], ordered[-1] - ordered[0]]
    errors = np.abs(figures - line).max(axis=1)
    if errors.min() > max(1, line.max() * 1e-5):
        return False
    last_digit = next((10.0**-n for n in range(6) if (line.round(n) == line).all()), 0)
    rounding = max(last_digit, line.max() * 1e-5)
    if others.shape not in _USUAL:
        # Where uptake is flat, a line is an extreme of the rest because its neighbour is.
        is_flat = around or (np.diff(ordered, axis=0) <= 2 * rounding).all(axis=1).any()
        if is_flat and (np.abs(neighbours - line) <= 2 * rounding).all(axis=1).any():
            return False
        if around and (np.abs(others - line) <= 2 * rounding).all(axis=1).any():
            errors = errors[1:]  # a sector's mirror image can be the median
    return bool(errors.min() <= rounding * 0.6 and spread.max() > 2 * rounding)


def _are_two_maps(lines: Floats, around: bool) -> bool:
    """Whether the halves fit each other worse than each would fit as a map of its own."""
    if len(lines) % 2 or len(lines) < 2 * FEWEST_SECTORS or lines.shape in _USUAL:
        return False
    first, second = np.split(lines, 2)
    if around:  # each half would close its own circle
        as_one = _apart(first[-1], second[0]) + _apart(second[-1], first[0])
        as_two = _apart(first[-1], first[0]) + _apart(second[-1], second[0])
    else:  # the halves would start alike and end alike
        as_one = 2 * _apart(first[-1], second[0])
        as_two = _apart(first[0], second[0]) + _apart(first[-1], second[-1])
    if first.shape in _USUAL:  # far likelier than one map of this size
        return not around or as_one > as_two * 0.4
    # Noise fits badly either way, so a step at the join or a repeated pattern must show too.
    steps, join = np.abs(np.diff(lines, axis=0)).mean(axis=1), len(first) - 1
    has_step = steps[join] > 1.25 * np.delete(steps, join).max()
    patterns = [(half - half.mean(axis=0)).ravel() for half in (first, second)]
    repeats = np.corrcoef(patterns)[0, 1] > 0.4
    # The fewer the lines, the more that neighbours differ in one map.
    return bool(as_one > as_two * max(0.6, 20 / len(lines)) and (has_step or repeats))


def _apart(line: Floats, other: Floats) -> float:
    return float(np.abs(line - other).mean())
