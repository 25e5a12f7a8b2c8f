"""CSV that a spreadsheet shows as it was written, and never runs as a formula."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Write a table. None is blank, truth is 1 or 0, and text that could run gets an apostrophe."""
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        writer.writerows(map(_cell, row) for row in rows)


def unguarded(cell: str) -> str:
    """The text that `write_csv` was given for this cell."""
    return cell[1:] if cell.startswith("'") and _could_run(cell) else cell


def _cell(value: object) -> object:
    if isinstance(value, str) and _could_run(value):
        return f"'{value}"
    return int(value) if isinstance(value, bool) else value


def _could_run(text: str) -> bool:
    return text.lstrip("' ").startswith(_FORMULA_STARTS)
