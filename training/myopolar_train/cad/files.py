"""A simulated CAD cohort as a cohort file."""

from itertools import islice
from pathlib import Path

import numpy as np

from myopolar.cohorts.rows import CohortRow, StudyLabels
from myopolar.cohorts.writer import write_cohort
from myopolar_train.cad.simulation import paper_cohort
from myopolar_train.cohort.cases import Case

_MAPS_IN_A_STACK = 4000  # 7 MB


def write_cad_cohort(path: Path, studies: int, seed: int) -> None:
    """The grids go into .npy stacks named after the cohort file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    maps = ((case, polar) for case in paper_cohort(seed, studies) for polar in case.study.maps)
    rows: list[CohortRow] = []
    while part := list(islice(maps, _MAPS_IN_A_STACK)):
        stack = path.with_name(f"{path.stem}-maps-{len(rows) // _MAPS_IN_A_STACK + 1}.npy")
        np.save(stack, np.array([polar.values for _, polar in part]))
        rows += (
            CohortRow(
                study=case.name,
                acquisition=polar.acquisition,
                identity=case.study.identity,
                site=case.site,
                file=stack.name,
                index=index,
                study_labels=_labels(case),
            )
            for index, (case, polar) in enumerate(part)
        )
    write_cohort(path, rows)


def _labels(case: Case) -> StudyLabels:
    if case.labels.low_likelihood:
        return StudyLabels(low_likelihood=True)
    lad, lcx, rca = case.labels.cad_vessels
    return StudyLabels(cad=case.labels.cad, cad_lad=lad, cad_lcx=lcx, cad_rca=rca)
