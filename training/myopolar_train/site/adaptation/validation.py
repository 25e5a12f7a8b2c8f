"""Repeated nested cross-validation: the whole adaptation is run again without each fold."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from myopolar.cohorts.measures import agreement, auc, squared_errors
from myopolar.inference.bundle import Bundle
from myopolar.inference.manifest import Figures, Validation
from myopolar.inference.perfusion.analyser import PerfusionAnalyser
from myopolar_train.core.cases import Case
from myopolar_train.core.splits import cross_validation
from myopolar_train.site.adaptation.adapter import FOLDS, Adapter
from myopolar_train.site.adaptation.label_arrays import LabelArrays, prevalence_weights
from myopolar_train.site.adaptation.plan import Plan
from myopolar_train.site.evaluation.perfusion import LabelledOpinion, cohort_opinions

# The luck of a split matters less the more studies there are.
_STUDIES_IN_ALL_REPEATS = 800
_MOST_REPEATS = 10
# The outputs of a report that are measured, and the labels that the plan must have for each.
_NEEDS = {
    "abnormal": "reads",
    "stress": "stress map",
    "rest": "rest map",
    "cad": "cad",
    **{f"defect_{vessel}": "stress vessels" for vessel in ("lad", "lcx", "rca")},
    **{f"cad_{vessel}": "cad vessels" for vessel in ("lad", "lcx", "rca")},
}

OpinionsByOutput = dict[str, dict[Case, LabelledOpinion]]


class OuterFold(NamedTuple):
    """No patient is on both sides."""

    repeat: int
    seen: list[Case]
    unseen: list[Case]


def outer_folds(cases: Sequence[Case], seed: int) -> Iterator[OuterFold]:
    """Within each repeat, every study is unseen once."""
    patients, strata = [case.patient for case in cases], LabelArrays.of(cases).strata
    for repeat in range(min(max(_STUDIES_IN_ALL_REPEATS // len(cases), 1), _MOST_REPEATS)):
        for fit, test in cross_validation(patients, strata, FOLDS, seed * _MOST_REPEATS + repeat):
            yield OuterFold(repeat, [cases[row] for row in fit], [cases[row] for row in test])


def cross_validate(adapter: Adapter, cases: Sequence[Case], seed: int) -> list[OpinionsByOutput]:
    """For each repeat, what the service would have reported of each study."""
    repeats: dict[int, OpinionsByOutput] = defaultdict(lambda: defaultdict(dict))
    for repeat, seen, unseen in tqdm([*outer_folds(cases, seed)], "Cross-validating", disable=None):
        manifest, files, _ = adapter.fit(seen)
        analyser = PerfusionAnalyser(Bundle(manifest, files, ""), "cpu")
        for output, found in cohort_opinions(analyser, unseen).by_output.items():
            repeats[repeat][output] |= found
    return [*repeats.values()]


def summarize(
    repeats: Sequence[OpinionsByOutput], starter: OpinionsByOutput, plan: Plan
) -> dict[str, Validation]:
    """Each output that had labels, beside the starter on the same studies."""
    found = {}
    for output, labels in _NEEDS.items():
        truth = [answer.truth for answer in starter.get(output, {}).values()]
        if labels in plan.counts and min(truth.count(True), truth.count(False)) > 1:
            options = plan.options
            prevalence = {"abnormal": options.prevalence, "cad": options.cad_prevalence}.get(output)
            found[output] = Validation(
                folds=FOLDS,
                repeats=len(repeats),
                positives=truth.count(True),
                negatives=truth.count(False),
                adapted=_figures([repeat[output] for repeat in repeats], prevalence),
                starter=_figures([starter[output]], prevalence),
            )
    return found


def _figures(repeats: Sequence[dict[Case, LabelledOpinion]], prevalence: float | None) -> Figures:
    """Means over the repeats. Each has all the studies, so its interval is no narrower."""
    rows = []
    for answered in repeats:
        each = answered.values()
        truth = np.array([answer.truth for answer in each], float)
        probabilities = [answer.opinion.probability for answer in each]
        errors = squared_errors(probabilities, truth)
        calls = agreement([answer.opinion.positive for answer in each], truth)
        brier = np.average(errors, weights=prevalence_weights(truth, prevalence))
        rows.append([*auc(probabilities, truth), brier, calls.sensitivity, calls.specificity])
    return Figures(
        **dict(zip(Figures.model_fields, np.array(rows, float).mean(axis=0).round(4), strict=True))
    )
