"""Write a cohort file."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from myopolar.cohorts.rows import COLUMNS, SEGMENT_COLUMNS, CohortRow, StudyLabels
from myopolar.cohorts.spreadsheet import write_csv
from myopolar.cohorts.study import Read
from myopolar.domain.study import Floats, Study


def write_cohort(path: Path | str, rows: Iterable[CohortRow]) -> None:
    """Write rows as CSV, leaving out the optional columns that none of them fills."""
    records = [_record(row) for row in rows]
    filled = {"study", "phase"}.union(*records)
    columns = [column for column in (*COLUMNS, *SEGMENT_COLUMNS) if column in filled]
    write_csv(Path(path), columns, (map(record.get, columns) for record in records))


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


_UNREAD = Read(None, StudyLabels(), ())


class MappedStudy(NamedTuple):
    """A study that has maps and no volumes."""

    name: str
    study: Study
    reads: Sequence[Read]
    site: str | None = None


def stack_beside(path: Path) -> Path:
    """The file that holds a cohort's grids."""
    return path.with_name(f"{path.stem}-maps.npy")


def write_mapped(path: Path, studies: Iterable[MappedStudy]) -> None:
    """Segments go into the table, and grids into one stack beside it."""
    stack = stack_beside(path)
    grids: list[Floats] = []

    def rows() -> Iterator[CohortRow]:
        for name, study, reads, site in studies:
            codes = {finding.code for finding in study.findings} or None
            for polar in study.maps:
                place: dict[str, object]
                if polar.segments is None:
                    form = None if polar.form == "grid" else polar.form
                    place = {"file": stack.name, "index": len(grids), "form": form}
                    grids.append(polar.values)
                else:
                    place = {"segments": polar.segments.tolist()}
                view = polar.acquisition
                same = {"study": name, "acquisition": view, "identity": study.identity}
                same["image_findings"] = codes
                for read in reads or [_UNREAD]:
                    labels = {"map_labels": read.of(view), "study_labels": read.study}
                    labels["workstation"] = read.workstation
                    yield CohortRow.model_validate(
                        {**same, **place, **labels, "site": site, "reader": read.reader}
                    )

    path.parent.mkdir(parents=True, exist_ok=True)
    write_cohort(path, rows())
    if grids:
        np.save(stack, np.array(grids, np.float32))
