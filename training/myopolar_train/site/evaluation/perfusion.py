"""A perfusion bundle's reports beside a cohort's labels."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple, get_args

import numpy as np
from tqdm import tqdm

from myopolar.cohorts.measures import proportion
from myopolar.domain.anatomy import TERRITORIES
from myopolar.domain.errors import RefusedError
from myopolar.domain.findings import FindingCode
from myopolar.domain.report import MapReport, ModelInfo, Opinion, Report, Verdict
from myopolar.imaging.segments import Flags
from myopolar.inference.bundle import Bundle
from myopolar.inference.perfusion.analyser import PerfusionAnalyser
from myopolar.intake.errors import listing
from myopolar_train.core.cases import Case, Cohort
from myopolar_train.site.evaluation.outputs import Estimate, LabelledOutput, measure
from myopolar_train.site.evaluation.page import Evaluation
from myopolar_train.site.evaluation.workstation import compare_figures, our_figures
from myopolar_train.site.provenance import fitted_on

_BATCH = 128
_OBESE_BMI = 30
TITLES = {
    "abnormal": "Abnormal study",
    "stress": "Abnormal stress map",
    "rest": "Abnormal rest map",
    **{f"defect_{vessel.lower()}": f"Defect in the {vessel} territory" for vessel in TERRITORIES},
    "cad": "Obstructive CAD",
    **{f"cad_{vessel.lower()}": f"Obstructive CAD in the {vessel}" for vessel in TERRITORIES},
}


class LabelledOpinion(NamedTuple):
    """One opinion on one study, its truth, and what the simple rules make of the same maps."""

    opinion: Opinion
    truth: bool
    rules: dict[str, float]


class CohortOpinions(NamedTuple):
    """For each output, the studies that have both an opinion and a label."""

    model: ModelInfo
    by_output: dict[str, dict[Case, LabelledOpinion]]
    outside_scope: int
    verdicts: dict[Case, Verdict | None]
    figures: dict[Case, dict[str, float | None]]


def evaluate(
    bundle: Bundle, cohort: Cohort, against: Bundle | None = None, skip_fitted: bool = False
) -> Evaluation:
    """From the reports that the service would give."""
    cohort = _unseen(cohort, [bundle, against] if against else [bundle], skip_fitted)
    cohort = cohort.comparable().of_one_origin()
    if not (cases := cohort.cases):
        raise RefusedError(
            f"The cohort has nothing to evaluate ({cohort.summary()}). {cohort.left_out[0].reason}"
        )
    ours = cohort_opinions(PerfusionAnalyser(bundle), cases)
    theirs = cohort_opinions(PerfusionAnalyser(against), cases) if against else None
    outputs = {name: _output(name, ours, theirs) for name in TITLES}
    return Evaluation(
        model=ours.model,
        against=theirs.model if theirs else None,
        origin=cases[0].origin,
        studies=len(cases),
        patients=len({case.patient for case in cases}),
        left_out={"refused": 0, "nondiagnostic": 0, **Counter(e.why for e in cohort.left_out)},
        notes=[
            f"{ours.outside_scope} of the studies are outside the bundle's scope, and were "
            "analysed by its starter."
        ]
        * bool(ours.outside_scope),
        outputs={name: measure(output) for name, output in outputs.items() if output},
        verdicts=_verdicts(ours.verdicts),
        workstation=compare_figures([(c.labels.workstation, ours.figures[c]) for c in cases]),
    )


def cohort_opinions(analyser: PerfusionAnalyser, cases: Sequence[Case]) -> CohortOpinions:
    """Reports are dropped as they come, being large."""
    by_output: dict[str, dict[Case, LabelledOpinion]] = defaultdict(dict)
    outside_scope, verdicts, figures = 0, {}, {}
    for start in tqdm(range(0, len(cases), _BATCH), "Analysing", disable=None, delay=2):
        batch = cases[start : start + _BATCH]
        for case, outcome in zip(batch, analyser.analyse([c.study for c in batch]), strict=True):
            report = outcome.report
            assert isinstance(report, Report)
            verdicts[case], figures[case] = report.verdict, our_figures(report)
            outside_scope += any(
                finding.code is FindingCode.OUTSIDE_SCOPE for finding in report.quality
            )
            for name, opinion, truth, rules in _opinions(case, report):
                if opinion and truth is not None:
                    by_output[name][case] = LabelledOpinion(opinion, truth, rules)
    return CohortOpinions(analyser.model, by_output, outside_scope, verdicts, figures)


def _verdicts(given: dict[Case, Verdict | None]) -> dict[Verdict, dict[Verdict, Estimate]]:
    table = {}
    for read in get_args(Verdict):
        if said := [verdict for case, verdict in given.items() if case.labels.read == read]:
            table[read] = {
                verdict: proportion([one == verdict for one in said])._asdict()
                | {"count": said.count(verdict)}
                for verdict in get_args(Verdict)
            }
    return table


def _unseen(cohort: Cohort, bundles: Sequence[Bundle], skip: bool) -> Cohort:
    for bundle in bundles:
        if (seen := fitted_on(bundle, cohort.cases)) and not skip:
            raise RefusedError(
                f"The bundle {bundle.manifest.name} was fitted on the patients of {len(seen)} of "
                f"these studies ({listing([case.name for case in seen])}), going by their maps or "
                "patient ids. Add --skip-fitted to evaluate the others. If other people only share "
                "those ids, give them an `issuer`."
            )
        cohort = cohort.without(seen, "fitted on", "The bundle was fitted on these patients.")
    return cohort


def _opinions(
    case: Case, report: Report
) -> Iterator[tuple[str, Opinion | None, bool | None, dict[str, float]]]:
    labels = case.labels
    primary = {m.phase: said for m, said in zip(report.maps, labels.maps, strict=True) if m.primary}
    shown = {m.phase: m for m in report.maps if m.primary}
    rules = _rules(shown.get("stress") or shown["rest"], report.maps)
    yield "abnormal", report.abnormal, labels.abnormal, rules
    for phase, view in shown.items():
        yield phase, view.abnormal, primary[phase].abnormal, _rules(view, [view])
    yield "cad", report.cad, labels.cad, rules
    marked = [t for m, t in zip(report.maps, case.map_territories, strict=True) if m.primary]
    territories = labels.territories
    if territories is None and None not in marked:
        territories = frozenset(vessel for each in marked for vessel in each or ())
    for vessel, cad in zip(TERRITORIES, labels.cad_vessels, strict=True):
        defect = None if territories is None else vessel in territories
        yield f"defect_{vessel.lower()}", report.vessels[vessel].defect, defect, {}
        yield f"cad_{vessel.lower()}", report.vessels[vessel].cad, cad, {}


def _rules(lead: MapReport, every: Sequence[MapReport]) -> dict[str, float]:
    return {
        "TPD": lead.tpd,
        "Summed score": sum(segment.score for segment in lead.segments),
        "Lowest segment": -min(segment.uptake for view in every for segment in view.segments),
    }


def _output(
    name: str, ours: CohortOpinions, theirs: CohortOpinions | None
) -> LabelledOutput | None:
    found = ours.by_output[name]
    truth = np.array([answer.truth for answer in found.values()], bool)
    # A normal study implies normal parts, which alone say nothing new.
    if not (truth.size if name in ("abnormal", "cad") else truth.any()):
        return None
    models = {}
    if theirs and theirs.by_output[name].keys() == found.keys():
        rival = [theirs.by_output[name][case].opinion.probability for case in found]
        models[f"{theirs.model.name} {theirs.model.version}"] = np.array(rival)
    each = list(found.values())
    return LabelledOutput(
        TITLES[name],
        truth,
        np.array([answer.opinion.probability for answer in each]),
        np.array([answer.opinion.positive for answer in each]),
        rules={rule: np.array([a.rules[rule] for a in each]) for rule in each[0].rules},
        models=models,
        groups=_groups(list(found)),
        low_likelihood=np.array([case.labels.low_likelihood for case in found]) & ~truth,
        evidence=Counter(answer.opinion.evidence for answer in each),
    )


def _groups(cases: Sequence[Case]) -> dict[str, Flags]:
    people = [case.study.identity.patient for case in cases]
    sexes = np.array([person.sex or "" for person in people])
    bmis = np.array([person.bmi for person in people], float)
    sites = np.array([case.site or "" for case in cases])
    return {
        "Women": sexes == "F",
        "Men": sexes == "M",
        f"BMI under {_OBESE_BMI}": bmis < _OBESE_BMI,
        f"BMI {_OBESE_BMI} or more": bmis >= _OBESE_BMI,
        **{f"Site {site}": sites == site for site in np.unique(sites) if site},
    }
