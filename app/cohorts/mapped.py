"""Write a cohort of maps that are already on the working grid, with its labels."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from app.cohorts.rows import CohortRow, StudyLabels
from app.cohorts.study import Read
from app.cohorts.writer import write_cohort
from app.domain.study import Floats, Study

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
                for read in reads or [_UNREAD]:
                    labels = {"map_labels": read.of(view), "study_labels": read.study}
                    yield CohortRow.model_validate(
                        {**same, **place, **labels, "site": site, "reader": read.reader}
                    )

    path.parent.mkdir(parents=True, exist_ok=True)
    write_cohort(path, rows())
    if grids:
        np.save(stack, np.array(grids, np.float32))
