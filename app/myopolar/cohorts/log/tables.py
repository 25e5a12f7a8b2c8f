"""The tables in a log's file: where their headings are, and what each column is called."""

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from openpyxl.utils import get_column_letter

from myopolar.cohorts.reader import sheets_of
from myopolar.cohorts.spreadsheet import unguarded
from myopolar.domain.errors import RefusedError
from myopolar.intake import limits
from myopolar.intake.tables.sheets import Row

_ROWS_ABOVE_HEADINGS = 200  # at most


class Table(NamedTuple):
    """A CSV file, or one sheet of a workbook. No two of its headings are the same."""

    title: str
    headings: list[str]
    rows: list[Row]

    def column(self, heading: str) -> Iterator[str]:
        """The cells under a heading that are filled in."""
        if heading in self.headings:
            place = self.headings.index(heading)
            yield from (cells[place] for _, cells in self.rows if cells[place : place + 1] > [""])


def tables_of(path: Path, is_known: Callable[[str], object]) -> list[Table]:
    """The headings are in the row that has the most known ones, or else the first widest row."""
    tables = []
    for sheet in sheets_of(path):
        if not (rows := [(line, [*map(unguarded, cells)]) for line, cells in sheet.rows]):
            continue
        limits.COHORT_COLUMNS.check(max(len(cells) for _, cells in rows), path.name)
        top = [cells for _, cells in rows[:_ROWS_ABOVE_HEADINGS]]
        known = [sum(bool(cell and is_known(cell)) for cell in set(cells)) for cells in top]
        if max(known) < 2:  # one known word may be a title, or a cell
            known = [sum(any(map(str.isalpha, cell)) for cell in cells) for cells in top]
        first = known.index(max(known))
        headings, below = _headings(rows, first)
        repeated = [cells for _, cells in rows[first:below]]
        body = [row for row in rows[below:] if row[1] not in repeated]
        if sheet.title:  # in a CSV file, a cell with no heading is more likely a stray comma
            headings += [""] * (max(len(cells) for _, cells in rows[first:]) - len(headings))
        tables.append(Table(sheet.title, _distinct(headings), body))
    if not any(table.rows for table in tables):
        raise RefusedError(f"{path.name} has no rows under its headings. Add a row for each read.")
    return tables


def _headings(rows: list[Row], place: int) -> tuple[list[str], int]:
    """With the place of the first row below them. "Stress" above "1" to "17" makes "Stress 1"."""
    own = rows[place][1]
    under = rows[place + 1][1] if place + 1 < len(rows) else [""]
    merged = sum(not upper and bool(lower) for upper, lower in zip_longest(own, under))
    if merged > 1 and own[0] and not under[0]:
        both = zip_longest(own, under, _spread(own, len(under)), fillvalue="")
        return [f"{group} {lower}" if lower else upper for upper, lower, group in both], place + 2
    counts = Counter(filter(None, own))
    if place and max(counts.values()) > 1:
        groups = zip(own, _spread(rows[place - 1][1], len(own)), strict=False)
        own = [f"{group} {cell}" if counts[cell] > 1 else cell for cell, group in groups]
    return own, place + 1


def _spread(cells: list[str], width: int) -> list[str]:
    """A merged cell's text is stored in its first column alone."""
    spread = cells + [""] * (width - len(cells))
    for place in range(1, len(spread)):
        spread[place] = spread[place] or spread[place - 1]
    return spread


def _distinct(headings: list[str]) -> list[str]:
    named: list[str] = []
    for place, heading in enumerate(headings, 1):
        name, letter = " ".join(heading.split()), f"(column {get_column_letter(place)})"
        taken = not name or name.casefold() in map(str.casefold, named)
        named.append(f"{name} {letter}".strip() if taken else name)
    return named
