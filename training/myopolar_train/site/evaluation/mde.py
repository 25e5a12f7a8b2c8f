"""An MRI model's opinions beside the labels, as scanned and with the heart off-centre."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from myopolar.cohorts.measures import interval
from myopolar.cohorts.spreadsheet import write_csv
from myopolar.domain.errors import RefusedError
from myopolar.domain.mde import ENHANCED, PATTERNS, MdePattern, Stack
from myopolar.domain.report import ModelInfo
from myopolar.domain.study import Floats
from myopolar.inference.bundle import Bundle
from myopolar.inference.manifest import MdeCalibration
from myopolar.inference.mde.analyser import MdeAnalyser, is_diagnostic
from myopolar.inference.mde.opinions import Opinions, opine
from myopolar.inference.mde.scoring import Networks, SliceScores, score
from myopolar.intake.errors import listing
from myopolar_train.core.mri_cases import MriCase, origin_of
from myopolar_train.site.cohort.mri_folders import LabelledFolder
from myopolar_train.site.evaluation import page
from myopolar_train.site.evaluation.outputs import Estimate, LabelledOutput, measure
from myopolar_train.site.evaluation.page import Evaluation
from myopolar_train.site.pages import markdown_table


@dataclass(frozen=True, slots=True, eq=False)
class ConfusionMatrix:
    """As Ohta et al. (2019) lay it out: calls down and the truth across, in `PATTERNS`' order.

    A share with nothing to count is NaN.
    """

    counts: NDArray[np.int64]

    @classmethod
    def of(cls, calls: Sequence[MdePattern], truth: Sequence[MdePattern]) -> Self:
        counts = np.zeros((len(PATTERNS), len(PATTERNS)), np.int64)
        for called, true in zip(calls, truth, strict=True):
            counts[PATTERNS.index(called), PATTERNS.index(true)] += 1
        return cls(counts)

    @property
    def accuracy(self) -> float:
        return float(self.counts.trace() / self.counts.sum())

    @property
    def sensitivity(self) -> Floats:
        return self._right_among(self.counts.sum(0))

    @property
    def precision(self) -> Floats:
        return self._right_among(self.counts.sum(1))

    def rows(self, brief: bool = False) -> list[list[str]]:
        """The table, with its totals and percentages. A `brief` one has no empty row or column."""
        called, true = (np.flatnonzero(self.counts.sum(axis) + (not brief)) for axis in (1, 0))
        names, counts = np.array(PATTERNS), self.counts[np.ix_(called, true)]
        body = zip(names[called].tolist(), counts, self.precision[called], strict=True)
        return [
            ["Called \\ true", *names[true].tolist(), "Total", "Precision (%)"],
            *([name, *map(str, row), str(row.sum()), _percent(share)] for name, row, share in body),
            ["Total", *map(str, counts.sum(0)), str(counts.sum()), ""],
            ["Sensitivity (%)", *map(_percent, self.sensitivity[true]), "", ""],
            ["Overall accuracy (%)", _percent(self.accuracy), *[""] * (len(true) + 1)],
        ]

    def _right_among(self, totals: NDArray[np.int64]) -> Floats:
        return np.asarray(self.counts.diagonal() / np.where(totals, totals, np.nan))


def _percent(share: float) -> str:
    return "" if np.isnan(share) else f"{100 * share:.1f}"


SHIFT_MM = 40
VIEWS = {"": "as scanned", "-shifted": f"shifted {SHIFT_MM} mm"}  # by the suffix of its outputs


class CaseOpinions(NamedTuple):
    """A model's word on a case that it was not fitted on."""

    case: MriCase
    opinions: Opinions
    positive: bool

    @classmethod
    def of(cls, case: MriCase, scores: SliceScores, calibration: MdeCalibration) -> Self:
        opinions = opine(scores, calibration)
        return cls(case, opinions, opinions.study >= calibration.study.threshold)

    @property
    def reported(self) -> bool:
        return is_diagnostic(self.opinions.patterns, self.positive)


@dataclass(frozen=True, slots=True)
class MdeEvaluation:
    """The evaluation that every model has, with what is particular to this one."""

    evaluation: Evaluation
    accuracy: dict[str, float]  # of the call on the study, for each of `VIEWS`
    confusion: ConfusionMatrix


def scores_by_view(
    case: MriCase, networks: Networks, rng: np.random.Generator
) -> list[SliceScores]:
    """In the order of `VIEWS`."""
    return [score(stack, networks) for stack in (case.stack, shifted(case.stack, rng))]


def shifted(stack: Stack, rng: np.random.Generator) -> Stack:
    """Moved by whole pixels in a random direction, with zeros where the image was."""
    angle = rng.uniform(0, 2 * np.pi)
    pixels = np.rint(SHIFT_MM * np.array([np.sin(angle), np.cos(angle)]) / stack.spacing_mm)
    return replace(stack, pixels=ndimage.shift(stack.pixels, (0, *pixels), order=0))


def evaluate(bundle: Bundle, labelled: LabelledFolder, skip_fitted: bool = False) -> MdeEvaluation:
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
            CaseOpinions.of(case, s, analyser.calibration)
            for s in scores_by_view(case, analyser.networks, rng)
        ]
        for case in cases
    ]
    found = measure_opinions(
        [*zip(*judged, strict=True)], analyser.model, f"Labels: {labelled.labels}."
    )
    if seen:
        found.evaluation.left_out["fitted on"] = len(labelled.cases) - len(cases)
    return found


def measure_opinions(
    by_view: Sequence[Sequence[CaseOpinions]], model: ModelInfo, *notes: str
) -> MdeEvaluation:
    """From the judgements on each of `VIEWS`."""
    outputs, accuracy = {}, {}
    for (suffix, view), judged in zip(VIEWS.items(), by_view, strict=True):
        studies = _studies(judged, f"Any enhancement in the study, {view}")
        accuracy[suffix] = float(np.mean(studies.calls == studies.truth))
        outputs[f"study{suffix}"] = measure(studies)
        outputs[f"slices{suffix}"] = measure(_slices(judged, f"Enhancement on a slice, {view}"))
    judged, cases = by_view[0], [one.case for one in by_view[0]]
    confusion = ConfusionMatrix.of(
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
    return MdeEvaluation(evaluation, accuracy, confusion)


def _studies(judged: Sequence[CaseOpinions], title: str) -> LabelledOutput:
    judged = [one for one in judged if set(one.case.patterns) != {"nondiagnostic"}]
    if not judged:
        raise RefusedError("Every slice is labelled nondiagnostic. Add slices that can be read.")
    truth = np.array([one.case.enhanced for one in judged])
    calls = np.where([one.reported for one in judged], [one.positive for one in judged], ~truth)
    return LabelledOutput(title, truth, np.array([one.opinions.study for one in judged]), calls)


def _slices(judged: Sequence[CaseOpinions], title: str) -> LabelledOutput:
    truth = np.concatenate([one.case.patterns for one in judged])
    calls = np.concatenate([one.opinions.patterns for one in judged])
    normal = np.concatenate([one.opinions.probabilities for one in judged])[
        :, PATTERNS.index("none")
    ]
    kept = truth != "nondiagnostic"
    return LabelledOutput(
        title, np.isin(truth[kept], ENHANCED), 1 - normal[kept], calls[kept] != "none"
    )


_CONFUSION = "confusion.csv"


def write_summary(folder: Path, found: MdeEvaluation) -> str:
    """Write the page, its JSON and the confusion matrix; return what to print."""
    page.write(folder, found.evaluation)
    header, *rows = found.confusion.rows()
    write_csv(folder / _CONFUSION, header, rows)
    written = f"Wrote {page.PAGE}, {page.DATA} and {_CONFUSION} in {folder}."
    return "\n\n".join((summary_tables(found), *found.evaluation.notes, written))


def _measures(found: MdeEvaluation) -> str:
    """The main figures, as scanned and shifted."""
    columns = []
    for suffix in VIEWS:
        study, slices = (found.evaluation.outputs[n + suffix].overall for n in ("study", "slices"))
        columns.append(
            {
                "Slice AUC": estimate_text(slices.auc),
                "Slice calibration error": f"{slices.calibration_error:.3f}",
                "Patient AUC": estimate_text(study.auc),
                "Patient accuracy": f"{found.accuracy[suffix]:.3f}",
                "Patient sensitivity": estimate_text(study.sensitivity),
                "Patient specificity": estimate_text(study.specificity),
            }
        )
    kind = "simulated studies" if found.evaluation.origin == "simulated" else "patients' studies"
    header = [f"{found.evaluation.studies} {kind}", *map(str.capitalize, VIEWS.values())]
    return markdown_table(
        header, ([name, *(column[name] for column in columns)] for name in columns[0])
    )


def summary_tables(found: MdeEvaluation) -> str:
    """The main figures and the confusion matrix, as Markdown."""
    return f"{_measures(found)}\n\n{confusion_table(found)}"


def confusion_table(found: MdeEvaluation) -> str:
    """As Markdown."""
    header, *rows = found.confusion.rows(brief=True)
    return markdown_table(header, rows)


def estimate_text(found: Estimate | None) -> str:
    """A value with its interval."""
    if not found:
        return "too few cases"
    return f"{found['value']:.3f} ({interval(found['low'], found['high'])})"
