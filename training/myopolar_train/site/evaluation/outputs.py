"""One output of any model against its truth: overall, in subgroups, and beside its rivals."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from pydantic import BaseModel
from sklearn.calibration import calibration_curve
from sklearn.metrics import roc_curve

from myopolar.cohorts import measures
from myopolar.domain.study import Floats
from myopolar.imaging.segments import Flags
from myopolar.inference.manifest import MIN_PER_CLASS

Estimate = dict[str, float | int]  # `value`, `low` and `high`, then `p` or `cases`
Curve = list[tuple[float, float]]

MODEL = "This bundle"
_CASES_A_BIN = 20


@dataclass(frozen=True, slots=True, eq=False)
class LabelledOutput:
    """Every array has one entry for each case. Higher scores are more abnormal."""

    title: str
    truth: Flags
    probabilities: Floats
    calls: Flags
    rules: Mapping[str, Floats] = field(default_factory=dict)  # scores that are no probabilities
    models: Mapping[str, Floats] = field(default_factory=dict)  # other models' probabilities
    groups: Mapping[str, Flags] = field(default_factory=dict)
    low_likelihood: Flags | None = None
    evidence: Mapping[str, int] = field(default_factory=dict)  # cases by what they rest on


class Rival(BaseModel):
    """Differences are the model's measure minus the rival's."""

    auc: Estimate | None = None
    auc_difference: Estimate | None = None
    brier: float | None = None
    brier_difference: Estimate | None = None


class GroupFigures(BaseModel):
    """A measure with too few cases is None."""

    cases: int
    positives: int
    auc: Estimate | None
    brier: float
    calibration_error: float
    sensitivity: Estimate | None
    specificity: Estimate | None
    low_likelihood_false_positives: Estimate | None
    rivals: dict[str, Rival]


class OutputEvaluation(BaseModel):
    """All that is reported of one output."""

    title: str
    evidence: dict[str, int]
    overall: GroupFigures
    groups: dict[str, GroupFigures]
    roc: dict[str, Curve]  # false and true positive rates
    reliability: dict[str, Curve]  # mean probability and observed frequency


def measure(output: LabelledOutput) -> OutputEvaluation:
    """There must be at least one case."""
    truth = output.truth
    overall = _figures(output, np.ones(len(truth), bool))
    models = {MODEL: output.probabilities, **output.models}
    scores = {**models, **output.rules} if overall.auc else {}
    return OutputEvaluation(
        title=output.title,
        evidence=dict(output.evidence),
        overall=overall,
        groups={name: _figures(output, rows) for name, rows in output.groups.items() if rows.any()},
        roc={name: _points(*roc_curve(truth, values)[:2]) for name, values in scores.items()},
        reliability={name: _reliability(truth, p) for name, p in models.items() if scores},
    )


def _figures(output: LabelledOutput, rows: Flags) -> GroupFigures:
    truth, ours = output.truth[rows], output.probabilities[rows]
    rankable = min(truth.sum(), (~truth).sum()) >= MIN_PER_CLASS
    rivals = {}
    for name, scores in {**output.models, **output.rules}.items():
        rivals[name] = rival = Rival()
        if rankable:
            rival.auc = measures.auc(scores[rows], truth)._asdict()
            rival.auc_difference = measures.compare_aucs(ours, scores[rows], truth)._asdict()
        if name in output.models and len(truth) > 1:
            rival.brier = measures.brier(scores[rows], truth)
            rival.brier_difference = measures.compare_briers(ours, scores[rows], truth)._asdict()
    calls = output.calls[rows]
    unlikely = calls[:0] if output.low_likelihood is None else calls[output.low_likelihood[rows]]
    return GroupFigures(
        cases=len(truth),
        positives=int(truth.sum()),
        auc=measures.auc(ours, truth)._asdict() if rankable else None,
        brier=measures.brier(ours, truth),
        calibration_error=measures.calibration_error(ours, truth, _bins(truth)),
        sensitivity=_share(calls[truth]),
        specificity=_share(~calls[~truth]),
        low_likelihood_false_positives=_share(unlikely),
        rivals=rivals,
    )


def _share(flags: Flags) -> Estimate | None:
    return measures.proportion(flags)._asdict() if flags.size else None


def _bins(truth: Flags) -> int:
    return min(max(len(truth) // _CASES_A_BIN, 3), 10)


def _reliability(truth: Flags, probabilities: Floats) -> Curve:
    """In bins of equally many cases, so that no point rests on one or two."""
    observed, predicted = calibration_curve(
        truth, probabilities, n_bins=_bins(truth), strategy="quantile"
    )
    return _points(predicted, observed)


def _points(x: Floats, y: Floats) -> Curve:
    return list(zip(x.round(4).tolist(), y.round(4).tolist(), strict=True))
