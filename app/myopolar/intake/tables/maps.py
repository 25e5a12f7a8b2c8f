"""Find the map in a table that may have titles, headings, row labels and notes."""

import re
from dataclasses import dataclass

import numpy as np

from myopolar.domain.anatomy import RINGS, SECTORS, SEGMENT_NAMES, SEGMENTS
from myopolar.domain.errors import RefusedError
from myopolar.domain.study import Floats
from myopolar.intake import limits
from myopolar.intake.labels import phase_in, words
from myopolar.intake.maps import FEWEST_RINGS, FEWEST_SECTORS
from myopolar.intake.tables.numerals import MISSING, is_number, parse_numbers
from myopolar.intake.tables.sheets import Row

Cells = list[list[str]]

_SEGMENT_NUMBER = re.compile(
    r"(?:seg(?:ment)?|aha)[\s_.#-]*0?(\d{1,2})\b|0?(\d{1,2})(?:\.0)?$", re.I
)
_SUMMARY = re.compile(r"\b(total|sum|mean|average)\b", re.I)


@dataclass(frozen=True, slots=True)
class Block:
    """One map's numbers, and the words that stood beside or above them."""

    numbers: Floats
    label: str = ""
    title: str = ""


def find_maps(rows: list[Row], name: str) -> list[Block]:
    """The maps in one sheet: none, a grid, or one or more sets of 17 segments."""
    counts = [sum(map(is_number, cells)) for _, cells in rows]
    if not any(counts):
        return []
    width = max(len(cells) for _, cells in rows)
    limits.TABLE_CELLS.check(width * len(rows), name)
    table = [cells + [""] * (width - len(cells)) for _, cells in rows]
    for labelled in (table, _transposed(table)):
        if blocks := _labelled_segments(labelled, name):
            return blocks
    first, last = _extent(rows, counts, name)
    title = " ".join(cell for cells in table[:first] for cell in cells if cell)
    _check_one_block([line for line, _ in rows[first : last + 1]], name)
    body = _transposed(_without_labels(_transposed(table[first : last + 1]), name))
    return [Block(_numbers(body, rows[first : last + 1], name), title=title)]


def segment_number(label: str) -> int | None:
    """The AHA segment that a heading such as `seg4`, `4` or `Basal inferior` stands for."""
    if match := _SEGMENT_NUMBER.match(label):
        return int(match[1] or match[2])
    return SEGMENT_NAMES.index(words(label)) + 1 if words(label) in SEGMENT_NAMES else None


def _labelled_segments(table: Cells, name: str) -> list[Block]:
    """Rows of values under a row that labels the 17 segments, in any order."""
    for index, heading in enumerate(table):
        if len(heading) < SEGMENTS:
            return []
        numbers = [segment_number(cell) if len(cell) < 40 else None for cell in heading]
        if sorted(filter(None, numbers)) != list(range(1, SEGMENTS + 1)) or 0 in numbers:
            continue
        columns = [numbers.index(number) for number in range(1, SEGMENTS + 1)]
        series = [
            row
            for row in table[:index] + table[index + 1 :]
            if sum(is_number(row[column]) for column in columns) > SEGMENTS / 2
        ]
        if len(series) >= FEWEST_RINGS and is_number(heading[columns[0]]):
            said = " ".join(cell for row in table for cell in row if not is_number(cell))
            if not re.search("seg|stress|rest", said, re.I):
                return []  # a grid with 17 numbered rings or sectors
        blocks = [
            Block(
                parse_numbers([row[column] for column in columns], name),
                label=" ".join(cell for cell in row if cell and not is_number(cell)),
            )
            for row in series
        ]
        if len(blocks) > 1 and not all(phase_in(block.label) for block in blocks):
            raise RefusedError(
                f"{name} has {len(blocks)} sets of segment values. Keep one, or label each as "
                "stress or rest."
            )
        return blocks
    return []


def _extent(rows: list[Row], counts: list[int], name: str) -> tuple[int, int]:
    """The first and last row of numbers."""
    half = max(counts) / 2
    full = [
        index
        for index, ((_, cells), count) in enumerate(zip(rows, counts, strict=True))
        if (count > half or count == sum(map(bool, cells))) and not _SUMMARY.search(cells[0])
    ]
    if not full:
        raise RefusedError(f"{name} has only totals. Send the map's own values.")
    first, last = full[0], full[-1]
    # A wide row of words below the numbers, or one that mixes the two above them, is a spoilt ring.
    for index, (line, cells) in enumerate(rows):
        mixed = counts[index] > 1 or cells[-1].lower() in MISSING
        outside = index > last or (index == first - 1 and mixed)
        if outside and sum(map(bool, cells)) > max(half, 2) and not _SUMMARY.search(cells[0]):
            raise RefusedError(f"{name}, line {line}, has words among the numbers. Correct it.")
    return first, last


def _check_one_block(lines: list[int], name: str) -> None:
    gaps = np.flatnonzero(np.diff(lines) > 1) + 1
    if len(gaps) == 1 and gaps[0] * 2 == len(lines) >= 2 * SEGMENTS:
        raise RefusedError(
            f"{name} seems to hold two maps, the second from line {lines[gaps[0]]}. Put each in a "
            "file or sheet of its own, or remove the empty row if it is one map."
        )


def _without_labels(columns: Cells, name: str) -> Cells:
    """Drop empty columns at the edges, and leading ones that hold only words."""
    while not any(columns[-1]):
        columns = columns[:-1]
    while not any(map(is_number, columns[0])):
        columns = columns[1:]
    if any(not any(column) for column in columns):
        raise RefusedError(f"{name} has an empty column among its numbers. Keep one map a table.")
    return columns


def _numbers(body: Cells, rows: list[Row], name: str) -> Floats:
    """The values, without a row that numbers the sectors or a column that numbers the rings."""
    if len(body) > 1 and _is_numbering(body[0][1:], body[1][1:]):
        body, rows = body[1:], rows[1:]
    columns = _transposed(body)
    if len(columns) > 1 and _is_numbering(columns[0], columns[1]):
        if float(columns[0][0]) > float(columns[0][1]):
            raise RefusedError(
                f"{name} numbers its rings downwards. Remove that column, and state "
                "`layout.ring_order` if the base comes first."
            )
        body = [cells[1:] for cells in body]
    for (line, _), cells in zip(rows, body, strict=True):
        if not all(map(is_number, cells)):
            parse_numbers(cells, f"{name}, line {line},")
    cells = [cell for cells in body for cell in cells]
    if _step(cells) == 1 and float(cells[0]) in (0, 1):
        raise RefusedError(f"{name} has only numbering, and no uptake. Add the values.")
    if (len(body), len(body[0])) == (RINGS, SECTORS - 1):
        # An empty last column cannot be told from a delimiter at the end of each line.
        raise RefusedError(
            f"{name} is {RINGS} × {SECTORS - 1}, so a sector is probably missing. Add it, or send "
            "the map as JSON or .npy if it is whole."
        )
    return parse_numbers(cells, name).reshape(len(body), -1)


def _is_numbering(cells: list[str], neighbours: list[str]) -> bool:
    """Indices or angles rise in equal steps, and the uptake beside them does not do the same."""
    step, beside = _step(cells), _step(neighbours)
    return bool(step) and (not beside or abs(step) >= 1 > abs(beside))


def _step(cells: list[str]) -> float:
    try:
        steps = np.diff(np.array(cells, dtype=float))
    except ValueError:
        return 0
    even = len(steps) >= FEWEST_SECTORS - 2 and np.allclose(steps, steps[0], rtol=0.01, atol=0)
    return float(steps[0]) if even else 0


def _transposed(table: Cells) -> Cells:
    return [list(column) for column in zip(*table, strict=True)]
