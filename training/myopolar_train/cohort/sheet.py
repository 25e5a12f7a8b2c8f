"""A spreadsheet of labels by accession number, with the columns of a cohort file."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from myopolar.cohorts.reader import column_name, find_table, studies_in
from myopolar.cohorts.spreadsheet import unguarded
from myopolar.cohorts.study import CohortStudy
from myopolar.domain.errors import RefusedError
from myopolar.intake.tables.sheets import Row

_OF_A_MAP = ("abnormal", "abnormal_segments")
_SUPPLIED = ("study", "phase", "file", "accession")


class Entry(NamedTuple):
    """One study's labels, and its accessions with the phases that their rows state."""

    labels: CohortStudy
    accessions: dict[str, set[str]]


def read_sheet(path: Path) -> list[Entry]:
    """Each accession is a study, unless a `study` column joins several."""
    heading, rows = find_table(path, ["accession"])
    names = list(map(column_name, heading))
    if names.count("accession") > 1:
        raise RefusedError(f"{path.name} has two `accession` columns. Keep one.")
    if "phase" not in names and "study_abnormal" not in names:
        names = ["study_abnormal" if name == "abnormal" else name for name in names]
    if "phase" not in names and (of_a_map := set(_OF_A_MAP).intersection(names)):
        raise RefusedError(f"{path.name} has `{min(of_a_map)}`, which needs `phase`. Add it.")
    kept = [place for place, name in enumerate(names) if name not in _SUPPLIED]
    accessions: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))

    def as_cohort() -> Iterator[Row]:
        for line, cells in rows:
            if cells == heading:
                continue
            cells += [""] * (len(names) - len(cells))
            said = dict(zip(names, map(unguarded, cells), strict=False))
            study = said.get("study") or said["accession"] or f"(line {line})"
            phase = said.get("phase", "")
            accessions[study][said["accession"]].add(phase.lower())
            # A row with no phase and no label of a map speaks of the study alone.
            if not phase and not any(map(said.get, _OF_A_MAP)):
                phase = "stress"
            yield line, [study, phase, "-", *(cells[p] for p in kept), *cells[len(names) :]]

    studies = studies_in(path, [*_SUPPLIED[:3], *(names[place] for place in kept)], as_cohort())
    return [Entry(study, accessions[study.name]) for study in studies]
