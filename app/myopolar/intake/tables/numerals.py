"""Numbers as people write them: decimal commas, thousands marks and per cent signs."""

import re
from collections.abc import Sequence

import numpy as np

from myopolar.domain.errors import RefusedError
from myopolar.domain.study import Floats

MISSING = frozenset({"na", "n/a", "#n/a", "nan", "null"})  # in lower case

_ORNAMENTS = str.maketrans({"−": "-"} | dict.fromkeys("%'\u2019\u00a0\u202f "))
_NUMBER = re.compile(
    r"[-+−]?(?:(?:\d{1,3}(?:[.,'\u2019\u00a0\u202f ]\d{3})+|\d+)(?:[.,]\d*)?|[.,]\d+)"
    r"(?:e[-+]?\d+)?\s?%?|[-+]?(?:nan|inf|infinity)",
    re.IGNORECASE,
)
_GROUPED = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(?:\{mark}\d{{3}})+") for mark in ".,"}
_THOUSANDFOLD_HINT = 5  # marked values this far below the unmarked ones may be thousands


def is_number(cell: str) -> bool:
    """Whether a cell is written as a number."""
    return _NUMBER.fullmatch(cell) is not None


def parse_numbers(cells: Sequence[str], name: str) -> Floats:
    """Cells that share one way of writing numbers."""
    try:
        values = np.array(cells, dtype=float)
    except ValueError:
        values = _parse_marked(cells, name)
    else:
        if values.max() < 100:  # beside thousands, an unmarked value would be in the hundreds
            return values
    _check_thousands(cells, values, name)
    return values


def _parse_marked(cells: Sequence[str], name: str) -> Floats:
    for place, cell in enumerate(cells, 1):
        if not is_number(cell):
            found = f"{cell[:40]!r}" if cell else "an empty cell"
            raise RefusedError(f"{name} has {found} as value {place}. Put a number there.")
    bare = [cell.translate(_ORNAMENTS) for cell in cells]
    decimal = {mark for cell in bare if (mark := _decimal_mark(cell))}
    if len(decimal) > 1:
        raise RefusedError(f"{name} mixes decimal points and decimal commas. Use one of them.")
    if decimal:
        bare = [cell.replace("," if "." in decimal else ".", "") for cell in bare]
    elif any(cell.count(mark) > 1 for cell in bare for mark in ".,"):
        bare = [cell.replace(",", "").replace(".", "") for cell in bare]
    try:
        return np.array([cell.replace(",", ".") for cell in bare], dtype=float)
    except ValueError:
        raise RefusedError(f"{name} has unclear numbers. Drop the thousands marks.") from None


def _decimal_mark(cell: str) -> str | None:
    """The mark that this cell proves to be decimal."""
    mark = max(".,", key=cell.rfind)
    return mark if mark in cell and not _GROUPED[mark].fullmatch(cell) else None


def _check_thousands(cells: Sequence[str], values: Floats, name: str) -> None:
    # Where every value has the mark, either reading gives the same map: scale does not matter.
    if any(map(_decimal_mark, cells)):
        return
    marked = np.array(["." in cell or "," in cell for cell in cells])
    if not marked.any() or marked.all():
        return
    if np.median(values[marked]) * _THOUSANDFOLD_HINT < values[~marked].max():
        example = cells[int(marked.argmax())]
        raise RefusedError(
            f"{name} has {example!r}, whose mark could be decimal or could group thousands. "
            "Save the numbers without thousands marks."
        )
