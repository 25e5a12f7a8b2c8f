"""The tables of docs/validation/cad.md."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from myopolar.cohorts.measures import agreement, auc, brier, calibration_error
from myopolar.domain.acquisition import Phase
from myopolar.domain.anatomy import VESSELS
from myopolar.domain.patient import Patient
from myopolar.domain.report import Report
from myopolar.domain.study import Floats, PolarMap, Study
from myopolar.imaging.quantification import ABNORMAL_TPD
from myopolar.imaging.segments import IN_TERRITORY, segment_means, segments_to_grid
from myopolar.inference.bundle import STARTERS, Bundle
from myopolar.inference.perfusion.analyser import PerfusionAnalyser
from myopolar.intake.paths import read_paths
from myopolar.intake.perfusion import read
from myopolar_train.core.cases import Case
from myopolar_train.models.cad.examples import CadExamples
from myopolar_train.papers.miller.comparison import compare_strategies, strategy_tables
from myopolar_train.simulation.maps.cad_cohort import paper_cohort, simulate_cad_cases
from myopolar_train.simulation.maps.cad_populations import EXTERNAL, TRAINING, Population
from myopolar_train.simulation.maps.studies import study_of
from myopolar_train.site.cohort.loading import load_cases
from myopolar_train.site.pages import markdown_table

_SEEDS = range(511, 516)  # used for nothing else
_STARTER_STUDIES = 6000
_DEPTHS = (0, 0.05, 0.1, 0.15, 0.2, 0.3, 0.5, 0.8)


def tables(real_data: Path | None) -> dict[str, str]:
    """Each table by the name of its mark. The one on patients needs `real_data`."""
    bundle = Bundle.read(STARTERS["perfusion"])
    runs = [
        compare_strategies(CadExamples.of(bundle, paper_cohort(seed)), None, seed)
        for seed in _SEEDS
    ]
    cohorts = (
        [run.training[~run.training.augmenting] for run in runs],
        [run.external for run in runs],
    )
    return {
        "cad-cohorts": _cohorts(*cohorts),
        **strategy_tables(runs),
        **starter_tables(PerfusionAnalyser(bundle, "cpu"), real_data),
    }


def starter_tables(analyser: PerfusionAnalyser, real_data: Path | None) -> dict[str, str]:
    """From reports, as a caller gets them."""
    rng = np.random.default_rng(_SEEDS.stop)
    cases = [*simulate_cad_cases(rng, EXTERNAL, _STARTER_STUDIES, "starter", with_rest=True)]
    # A study's maps are upright stress, supine stress and supine rest.
    sent: dict[str, Callable[[Study], Study]] = {
        "Stress and rest, all covariates": lambda study: replace(study, maps=study.maps[1:]),
        "Stress and rest, no covariates": lambda study: _bare(study, study.maps[1:]),
        "Stress in two positions, all covariates": lambda s: replace(s, maps=s.maps[:2]),
        "Stress, all covariates": lambda study: replace(study, maps=study.maps[1:2]),
        "Stress, no covariates": lambda study: _bare(study, study.maps[1:2]),
        "Stress as 17 segments, no covariates": _as_segments,
    }
    supine = _reports(analyser, [replace(case.study, maps=case.study.maps[1:2]) for case in cases])
    balanced = {
        row
        for row, report in supine.items()
        if all(cases[row].labels.cad_vessels) and report.maps[0].tpd < ABNORMAL_TPD
    }
    starter = markdown_table(
        [
            *("Sent (simulated)", "AUC", "Brier score", "Calibration error", "Sensitivity"),
            *("Specificity", "Positive at low likelihood", "AUC of LAD / LCx / RCA"),
            f"Positive, of {len(balanced)} with three arteries and a normal TPD",
        ],
        ([name, *_served(analyser, cases, form, balanced)] for name, form in sent.items()),
    )
    on_patients = {"cad-patients": _patients(analyser, real_data)} if real_data else {}
    return {"cad-starter": starter, **on_patients}


def _bare(study: Study, maps: Sequence[PolarMap]) -> Study:
    ungated = {"edv_ml": None, "esv_ml": None}
    sent = (replace(m, acquisition=m.acquisition.model_copy(update=ungated)) for m in maps)
    return Study(study.identity.model_copy(update={"patient": Patient()}), tuple(sent))


def _as_segments(study: Study) -> Study:
    supine = study.maps[1]
    values = segments_to_grid(segment_means(supine.values))
    return _bare(study, [PolarMap(supine.acquisition, values, "segments")])


def _served(
    analyser: PerfusionAnalyser,
    cases: list[Case],
    form: Callable[[Study], Study],
    balanced: set[int],
) -> list[str]:
    by_row = _reports(analyser, [form(case.study) for case in cases])
    reports, labels = [*by_row.values()], [cases[row].labels for row in by_row]
    cad = [bool(said.cad) for said in labels]
    found, calls = _opinions(reports)
    called = agreement(calls, cad)
    by_vessel = (
        auc(
            [artery.probability for r in reports if (artery := r.vessels[vessel].cad)],
            [bool(said.cad_vessels[column]) for said in labels],
        )
        for column, vessel in enumerate(VESSELS)
    )
    unlikely = np.mean(calls, where=[said.low_likelihood for said in labels])
    return [
        *(f"{x:.3f}" for x in (auc(found, cad).value, brier(found, cad))),
        f"{calibration_error(found, cad):.3f}",
        *(f"{x:.1%}" for x in (called.sensitivity, called.specificity, unlikely)),
        " / ".join(f"{area.value:.2f}" for area in by_vessel),
        f"{np.mean(calls, where=[row in balanced for row in by_row]):.0%}",
    ]


def _reports(analyser: PerfusionAnalyser, studies: Sequence[Study]) -> dict[int, Report]:
    """By row, without the nondiagnostic studies."""
    reports = (outcome.report for outcome in analyser.analyse(studies))
    return {row: report for row, report in enumerate(reports) if isinstance(report, Report)}


def _opinions(reports: Sequence[Report]) -> tuple[list[float], list[bool]]:
    opinions = [report.cad for report in reports if report.cad]
    return [o.probability for o in opinions], [o.positive for o in opinions]


def _patients(analyser: PerfusionAnalyser, real_data: Path) -> str:
    spectf = load_cases(real_data / "spectf" / "cohort.csv").cases
    volumes = [read(read_paths([file])) for file in sorted((real_data / "spect").glob("*.dcm"))]
    groups = {
        "SPECTF, read as normal": [case.study for case in spectf if not case.labels.abnormal],
        "SPECTF, read as abnormal": [case.study for case in spectf if case.labels.abnormal],
        "Volumes with no diagnosis, each taken as stress": [*map(_as_stress, volumes)],
    }
    rows = []
    for name, studies in groups.items():
        reports = [*_reports(analyser, studies).values()]
        found, calls = _opinions(reports)
        abnormal = [report.abnormal.positive for report in reports]
        counts = len(studies), sum(abnormal), sum(calls), np.greater(calls, abnormal).sum()
        spread = f"{np.median(found):.2f} ({min(found):.2f} to {max(found):.2f})"
        falls = (
            max(_largest_fall(analyser, report, rest) for report in reports)
            for rest in (True, False)
        )
        rows.append([name, *map(str, counts), spread, " / ".join(f"{x:.2f}" for x in falls)])
    header = "Studies", "Abnormal perfusion", "CAD positive", "CAD positive with no defect"
    return markdown_table(
        [
            "Patients",
            *header,
            "CAD probability, median and range",
            "Largest fall, with rest / without",
        ],
        rows,
    )


def _largest_fall(analyser: PerfusionAnalyser, report: Report, with_rest: bool) -> float:
    """Of the patient's probability, as any one territory loses uptake at stress."""
    sent = {view.phase: np.array(view.values) for view in report.maps}
    rest: dict[Phase, Floats] = {"rest": sent.get("rest", sent["stress"])} if with_rest else {}
    falls, segmental = [], report.maps[0].form == "segments"
    for territory in segments_to_grid(1.0 * IN_TERRITORY):
        maps = (sent["stress"] * (1 - depth * territory) for depth in _DEPTHS)
        studies = [study_of({"stress": each, **rest}, segmental=segmental) for each in maps]
        found, _ = _opinions([*_reports(analyser, studies).values()])
        falls += list(np.maximum.accumulate(found) - found)
    return float(max(falls))


def _as_stress(study: Study) -> Study:
    volumes = (
        replace(volume, acquisition=volume.acquisition.model_copy(update={"phase": "stress"}))
        for volume in study.volumes
    )
    return replace(study, volumes=tuple(volumes))


def _cohorts(training: Sequence[CadExamples], external: Sequence[CadExamples]) -> str:
    names = (
        *("Women", "Age", "BMI", "Upright TPD, %", "Supine TPD, %", "Obstructive CAD"),
        *("Low likelihood", "One / two / three arteries", "LAD / LCx / RCA"),
    )
    columns = _drawn(training), _stated(TRAINING), _drawn(external), _stated(EXTERNAL)
    header = [
        f"{population} ({source})"
        for population in ("Training", "External")
        for source in ("simulated", "paper, patients")
    ]
    return markdown_table(["", *header], zip(names, *columns, strict=True))


def _drawn(runs: Sequence[CadExamples]) -> list[str]:
    cases = [case for run in runs for case in run.cases]
    patients = [case.study.identity.patient for case in cases]
    ages, bmis = np.array([(patient.age, patient.bmi) for patient in patients]).T
    supine, upright = np.concatenate([run.tpd for run in runs]).T
    arteries = np.concatenate([run.truth[:, 1:] for run in runs]).astype(int)
    return _described(
        len(cases),
        sum(patient.sex == "F" for patient in patients),
        (ages.mean(), ages.std()),
        [np.percentile(values, (25, 50, 75)).tolist() for values in (bmis, upright, supine)],
        sum(case.labels.low_likelihood for case in cases),
        np.bincount(arteries.sum(axis=1))[1:].tolist(),
        arteries.sum(axis=0).tolist(),
    )


def _stated(of: Population) -> list[str]:
    quartiles = of.bmi, of.upright_tpd, of.supine_tpd
    return _described(
        of.size, of.women, of.age, quartiles, of.low_likelihood, of.by_vessel_count, of.by_vessel
    )


def _described(
    size: int,
    women: int,
    age: tuple[float, float],
    quartiles: Sequence[Sequence[float]],
    low_likelihood: int,
    by_vessel_count: Sequence[int],
    by_vessel: Sequence[int],
) -> list[str]:
    """Arteries are shares of those who had angiography, as in Table 2."""
    return [
        f"{women / size:.1%}",
        f"{age[0]:.1f} ± {age[1]:.1f}",
        *(f"{median:.1f} [{low:.1f} to {high:.1f}]" for low, median, high in quartiles),
        *(f"{count / size:.1%}" for count in (sum(by_vessel_count), low_likelihood)),
        *(
            " / ".join(f"{count / (size - low_likelihood):.1%}" for count in counts)
            for counts in (by_vessel_count, by_vessel)
        ),
    ]
