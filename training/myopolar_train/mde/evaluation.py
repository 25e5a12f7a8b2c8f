"""How well a model's opinions match the labels, as scanned and with the heart off-centre."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy import ndimage

from myopolar.domain.errors import RefusedError
from myopolar.domain.mde import ENHANCED, PATTERNS, Stack
from myopolar.domain.report import ModelInfo
from myopolar.inference.bundle import Bundle
from myopolar.inference.manifest import MdeCalibration
from myopolar.inference.mde.analyser import MdeAnalyser, is_diagnostic
from myopolar.inference.mde.opinions import Opinions, opine
from myopolar.inference.mde.scoring import Networks, SliceScores, score
from myopolar.intake.errors import listing
from myopolar_train.evaluation.outputs import Output, measure
from myopolar_train.evaluation.page import Evaluation
from myopolar_train.mde.cases import Case, origin_of
from myopolar_train.mde.confusion import Confusion
from myopolar_train.mde.folders import Labelled

SHIFT_MM = 40
VIEWS = {"": "as scanned", "-shifted": f"shifted {SHIFT_MM} mm"}  # by the suffix of its outputs


class Judged(NamedTuple):
    """A model's word on a case that it was not fitted on."""

    case: Case
    opinions: Opinions
    positive: bool

    @classmethod
    def of(cls, case: Case, scores: SliceScores, calibration: MdeCalibration) -> Self:
        opinions = opine(scores, calibration)
        return cls(case, opinions, opinions.study >= calibration.study.threshold)

    @property
    def reported(self) -> bool:
        return is_diagnostic(self.opinions.patterns, self.positive)


@dataclass(frozen=True, slots=True)
class Findings:
    """The evaluation that every model has, with what is particular to this one."""

    evaluation: Evaluation
    accuracy: dict[str, float]  # of the call on the study, for each of `VIEWS`
    confusion: Confusion


def scores_by_view(case: Case, networks: Networks, rng: np.random.Generator) -> list[SliceScores]:
    """In the order of `VIEWS`."""
    return [score(stack, networks) for stack in (case.stack, shifted(case.stack, rng))]


def shifted(stack: Stack, rng: np.random.Generator) -> Stack:
    """Moved by whole pixels in a random direction, with zeros where the image was."""
    angle = rng.uniform(0, 2 * np.pi)
    pixels = np.rint(SHIFT_MM * np.array([np.sin(angle), np.cos(angle)]) / stack.spacing_mm)
    return replace(stack, pixels=ndimage.shift(stack.pixels, (0, *pixels), order=0))


def evaluate(bundle: Bundle, labelled: Labelled, skip_fitted: bool = False) -> Findings:
    """Measure a bundle as it is served, on patients that it was not fitted on."""
    fitted = set(bundle.mde.fitted)
    seen = {case.patient for case in labelled.cases if not fitted.isdisjoint(case.digests)}
    cases = [case for case in labelled.cases if case.patient not in seen]
    if seen and not (skip_fitted and cases):
        raise RefusedError(
            f"The bundle was fitted on images of {listing(sorted(seen))}. Give it other patients, "
            "or add --skip-fitted to evaluate any others."
        )
    analyser, rng = MdeAnalyser(bundle), np.random.default_rng(0)
    judged = [
        [
            Judged.of(case, s, analyser.calibration)
            for s in scores_by_view(case, analyser.networks, rng)
        ]
        for case in cases
    ]
    found = findings([*zip(*judged, strict=True)], analyser.model, f"Labels: {labelled.labels}.")
    if seen:
        found.evaluation.left_out["fitted on"] = len(labelled.cases) - len(cases)
    return found


def findings(by_view: Sequence[Sequence[Judged]], model: ModelInfo, *notes: str) -> Findings:
    """From the judgements on each of `VIEWS`."""
    outputs, accuracy = {}, {}
    for (suffix, view), judged in zip(VIEWS.items(), by_view, strict=True):
        studies = _studies(judged, f"Any enhancement in the study, {view}")
        accuracy[suffix] = float(np.mean(studies.calls == studies.truth))
        outputs[f"study{suffix}"] = measure(studies)
        outputs[f"slices{suffix}"] = measure(_slices(judged, f"Enhancement on a slice, {view}"))
    judged, cases = by_view[0], [one.case for one in by_view[0]]
    confusion = Confusion.of(
        [pattern for one in judged for pattern in one.opinions.patterns],
        [pattern for case in cases for pattern in case.patterns],
    )
    abstained = " and ".join(str(sum(not one.reported for one in view)) for view in by_view)
    evaluation = Evaluation(
        model=model,
        origin=origin_of(cases),
        studies=len(cases),
        patients=len({case.patient for case in cases}),
        notes=[
            *notes,
            f"Nondiagnostic studies, which count as wrong calls: {abstained} "
            f"({' and '.join(VIEWS.values())}). A nondiagnostic slice counts as not normal.",
        ],
        outputs=outputs,
        tables={"Patterns of slices": confusion.rows()},
    )
    return Findings(evaluation, accuracy, confusion)


def _studies(judged: Sequence[Judged], title: str) -> Output:
    judged = [one for one in judged if set(one.case.patterns) != {"nondiagnostic"}]
    if not judged:
        raise RefusedError("Every slice is labelled nondiagnostic. Add slices that can be read.")
    truth = np.array([one.case.enhanced for one in judged])
    calls = np.where([one.reported for one in judged], [one.positive for one in judged], ~truth)
    return Output(title, truth, np.array([one.opinions.study for one in judged]), calls)


def _slices(judged: Sequence[Judged], title: str) -> Output:
    truth = np.concatenate([one.case.patterns for one in judged])
    calls = np.concatenate([one.opinions.patterns for one in judged])
    normal = np.concatenate([one.opinions.probabilities for one in judged])[
        :, PATTERNS.index("none")
    ]
    kept = truth != "nondiagnostic"
    return Output(title, np.isin(truth[kept], ENHANCED), 1 - normal[kept], calls[kept] != "none")
