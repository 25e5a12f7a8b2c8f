"""Read a cohort file."""

import difflib
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from pydantic import ValidationError

from myopolar.cohorts.rows import COLUMNS, SEGMENT_COLUMNS, CohortRow, nested
from myopolar.cohorts.spreadsheet import unguarded
from myopolar.cohorts.study import CohortStudy, Folder
from myopolar.domain.errors import RefusedError
from myopolar.domain.fields import Place, explain
from myopolar.intake import limits
from myopolar.intake.errors import listing
from myopolar.intake.tables.numerals import MISSING, parse_numbers
from myopolar.intake.tables.sheets import Allowance, Row, Sheet, read_sheets

_SYNONYMS = {"patient_id": "patient", "study_id": "study", "gender": "sex"} | dict.fromkeys(
    ("accession_number", "accessionnumber", "accession_no"), "accession"
)
_DECIMAL_COLUMNS = ("age", "bmi", "edv_ml", "esv_ml", "first_angle_deg")
_FREE_TEXT = {"study", "patient", "site", "reader", "name", "file"}  # where NA can be a name
_COLUMN_AT = {path: column for column, path in COLUMNS.items()}


def read_cohort(path: Path | str) -> list[CohortStudy]:
    """The studies of a CSV or .xlsx cohort, in the file's order.

    A fault in the table as a whole is raised here. A fault in a row is its study's `refusal`.
    """
    path = Path(path)
    heading, rows = _find_table(path)
    columns = _columns(heading, path.name)
    segment_places = [columns.pop(column) for column in SEGMENT_COLUMNS if column in columns]
    study_place = columns["study"]
    parsed: dict[str, list[CohortRow]] = defaultdict(list)
    refusals: dict[str, str] = {}
    for line, cells in rows:
        where = f"{path.name}, line {line},"
        if cells == heading or _is_footer(cells, columns["phase"]):
            continue
        extra = len(cells) - len(heading)
        cells += [""] * -extra
        if not (name := unguarded(cells[study_place])):
            raise RefusedError(f"{where} names no study. Fill in `study` on every row.")
        study = parsed[name]
        try:
            if extra > 0:
                raise RefusedError(f"{where} has more cells than headings. Quote any commas.")
            study.append(_row(cells, columns, [cells[place] for place in segment_places], where))
        except RefusedError as error:
            refusals.setdefault(name, str(error))
    if not parsed:
        raise RefusedError(f"{path.name} has headings but no rows. Add a row for each map.")
    folder = Folder(path.parent)
    return [CohortStudy.of(name, rows, folder, refusals.get(name)) for name, rows in parsed.items()]


def sheets_of(path: Path) -> list[Sheet]:
    """The tables of a CSV or .xlsx file, within a cohort's limits."""
    try:
        limits.COHORT_BYTES.check(path.stat().st_size, path.name)
        data = path.read_bytes()
    except OSError as error:
        raise RefusedError(f"{path} cannot be read ({error.strerror}). Check the path.") from None
    return read_sheets(data, path.name, Allowance(limits.COHORT_CELLS))


def _find_table(path: Path) -> tuple[list[str], Iterator[Row]]:
    """The row of headings, and the rows below it."""
    tables = []
    for sheet in sheets_of(path):
        for _, cells in sheet.rows:
            if {"study", "phase"} <= set(map(column_name, cells)):
                tables.append((cells, sheet.rows))
                break
    if len(tables) > 1:
        raise RefusedError(f"{path.name} has a cohort on several sheets. Put all rows on one.")
    if not tables:
        raise RefusedError(f"{path.name} has no row of headings with `study` and `phase`. Add one.")
    return tables[0]


def _is_footer(cells: list[str], phase_place: int) -> bool:
    """A sentence or a row of totals, which has no phase."""
    if "".join(cells[phase_place : phase_place + 1]) and len(cells) > 1:
        return False
    return (len(cells) == 1 and " " in cells[0]) or cells[0].lower() in ("total", "sum", "mean")


def column_name(heading: str) -> str:
    """A heading in its standard spelling."""
    name = re.sub(r"[\W_]+", "_", heading.lower()).strip("_")
    return _SYNONYMS.get(name) or re.sub(r"^seg(?:ment)?_?0?(?=\d)", "seg", name)


def _columns(heading: list[str], name: str) -> dict[str, int]:
    """Where each known column lies."""
    limits.COHORT_COLUMNS.check(len(heading), name)
    names = list(map(column_name, heading))
    columns: dict[str, int] = {}
    for place, column in enumerate(names):
        if column in columns:
            raise RefusedError(f"{name} has two `{column}` columns. Keep one.")
        if column in COLUMNS or column in SEGMENT_COLUMNS:
            columns[column] = place
        elif close := difflib.get_close_matches(column, COLUMNS.keys() - names, 1, cutoff=0.87):
            raise RefusedError(
                f"{name} has a column `{heading[place]}`. Name it `{close[0]}` if that is meant, "
                "or else less like it."
            )
    missing = [column for column in SEGMENT_COLUMNS if column not in columns]
    if missing and (len(missing) < len(SEGMENT_COLUMNS) or "file" not in columns):
        raise RefusedError(
            f"{name} lacks {listing(missing)}. Give `seg1` to `seg17`, or a `file` column."
        )
    return columns


def _row(cells: list[str], columns: dict[str, int], segments: list[str], where: str) -> CohortRow:
    filled = {}
    for column, place in columns.items():
        cell = unguarded(cells[place])
        if not cell or (column not in _FREE_TEXT and cell.lower() in MISSING):
            continue
        # pandas writes 1.0 for 1 in a column that has blanks.
        plain = cell if column in _FREE_TEXT or cell not in ("0.0", "1.0") else cell[0]
        decimal = column in _DECIMAL_COLUMNS or column.startswith("workstation_")
        filled[column] = cell.replace(",", ".") if decimal else plain
    fields = nested(filled)
    if any(segments) == ("file" in fields):
        raise RefusedError(f"{where} needs either a `file` or `seg1` to `seg17`, and not both.")
    if any(segments):
        fields["segments"] = parse_numbers(segments, where).tolist()
    try:
        return CohortRow.model_validate(fields)
    except ValidationError as error:
        causes = explain(error, name_of=_column_of)
        raise RefusedError(f"{where} needs correcting. {causes}.") from None


def _column_of(place: Place) -> str:
    if place[0] == "segments":
        return SEGMENT_COLUMNS[int(place[1])]
    path = tuple(part for part in place if isinstance(part, str))
    return _COLUMN_AT.get(path, path[-1])
