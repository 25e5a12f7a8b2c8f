"""Write a cohort file."""

from collections.abc import Iterable
from pathlib import Path

from app.cohorts.rows import COLUMNS, SEGMENT_COLUMNS, CohortRow
from app.cohorts.spreadsheet import write_csv


def write_cohort(path: Path, rows: Iterable[CohortRow]) -> None:
    """Write rows as CSV, leaving out the optional columns that none of them fills."""
    records = [_record(row) for row in rows]
    filled = {"study", "phase"}.union(*records)
    columns = [column for column in (*COLUMNS, *SEGMENT_COLUMNS) if column in filled]
    write_csv(path, columns, (map(record.get, columns) for record in records))


def _record(row: CohortRow) -> dict[str, object]:
    record: dict[str, object] = {}
    for column, path in COLUMNS.items():
        value: object = row
        for field in path:
            value = None if value is None else getattr(value, field)
        if isinstance(value, frozenset):
            value = " ".join(map(str, sorted(value))) or "none"
        if value is not None:
            record[column] = value
    if row.segments is not None:
        record.update(zip(SEGMENT_COLUMNS, row.segments, strict=True))
    return record
