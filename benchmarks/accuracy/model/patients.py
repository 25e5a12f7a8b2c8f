"""A bundle, and the simple rules it must beat, on patients with a read of the whole study."""

from collections import Counter
from pathlib import Path
from typing import NamedTuple

from myopolar.cohorts.measures import Auc, auc
from myopolar.cohorts.reader import read_cohort
from myopolar.domain.report import Verdict
from myopolar.inference.perfusion.analyser import PerfusionAnalyser
from myopolar.inference.pipeline import analyse_cohort


class PatientFigures(NamedTuple):
    """Nondiagnostic studies are counted, and left out of the rest."""

    aucs: dict[str, Auc]
    verdicts: Counter[tuple[bool, Verdict | None]]  # by whether the read was abnormal
    studies: int
    nondiagnostic: int


def measure_patients(analyser: PerfusionAnalyser, cohort_file: Path) -> PatientFigures:
    """Against each study's first read."""
    cohort = read_cohort(cohort_file)
    outcomes = list(analyse_cohort(analyser, cohort))
    reports = [outcome.perfusion for outcome in outcomes if outcome.perfusion]
    truth = [
        bool(study.reads[0].study.study_abnormal)
        for study, outcome in zip(cohort, outcomes, strict=True)
        if outcome.perfusion
    ]
    scores = {
        "Study probability": [report.abnormal.probability for report in reports],
        "Lowest segment of either map": [
            -min(segment.uptake for m in report.maps for segment in m.segments)
            for report in reports
        ],
        "Higher TPD of the two maps": [max(m.tpd for m in report.maps) for report in reports],
        "SSS": [float(report.sss or 0) for report in reports],
    }
    return PatientFigures(
        {name: auc(values, truth) for name, values in scores.items()},
        Counter(zip(truth, (report.verdict for report in reports), strict=True)),
        len(cohort),
        len(cohort) - len(reports),
    )
