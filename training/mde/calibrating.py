"""Calibrators, from the scores of cases that the networks were not fitted on."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_softmax

from app.domain.mde import ENHANCED
from app.domain.report import Evidence
from app.inference.manifest import Calibration
from app.inference.mde import opinions
from app.inference.mde.manifest import Classes, MdeCalibration
from app.inference.mde.scoring import Scores
from training.calibration import calibrate
from training.mde.cases import Case

Scored = tuple[Case, Scores]

_EVEN = (0.5, "more likely than not")
_TEMPERATURES = np.geomspace(0.5, 20, 49)


def fit_calibration(
    scored: Sequence[Scored], classes: Classes, unreadable: Calibration | None = None
) -> MdeCalibration:
    """`unreadable` is kept when given, for cases with no nondiagnostic slice to fit it on."""
    evidence = classes["none"]
    truth = np.concatenate([case.patterns for case, _ in scored])
    if unreadable is None:
        odds = np.concatenate([opinions.unreadable_scores(scores, classes) for _, scores in scored])
        unreadable = _platt(odds.clip(-30, 30), truth == "nondiagnostic", classes["nondiagnostic"])
    studies: list[tuple[float, bool]] = []
    slices: list[tuple[float, bool]] = []
    for case, scores in scored:
        faults = unreadable.probability(opinions.unreadable_scores(scores, classes))
        readable = faults < unreadable.threshold
        of_slices = opinions.slice_scores(scores, classes, readable)
        enhanced = np.isin(case.patterns, ENHANCED)
        if (counted := readable & (np.array(case.patterns) != "nondiagnostic")).any():
            studies.append((opinions.study_score(of_slices, readable), enhanced.any()))
        if enhanced.any():
            slices += zip(of_slices[counted], enhanced[counted], strict=True)
    known = [pattern for pattern in ENHANCED if pattern in classes]
    logits = np.concatenate([opinions.pattern_scores(scores, classes) for _, scores in scored])
    hits = truth[:, None] == known
    fit = [log_softmax(logits / temperature, axis=1)[hits].sum() for temperature in _TEMPERATURES]
    return MdeCalibration(
        classes=classes,
        unreadable=unreadable,
        study=_platt(*np.reshape(studies, (-1, 2)).T, evidence),
        slices=_platt(*np.reshape(slices, (-1, 2)).T, evidence),
        temperature=_TEMPERATURES[np.argmax(fit)],
    )


def _platt(scores: ArrayLike, truth: ArrayLike, evidence: Evidence) -> Calibration:
    values, true = np.asarray(scores, float), np.asarray(truth, bool)
    counts = {"positives": int(true.sum()), "negatives": int((~true).sum())}
    both = all(counts.values())
    if both and min(counts.values()) > 1 and values[true].mean() > values[~true].mean():
        # One contrary case in the middle of each class keeps a clean split from giving certainty.
        values = np.r_[values, values[true].mean(), values[~true].mean()]
        return calibrate(values, np.r_[true, False, True], evidence, *_EVEN).model_copy(
            update=counts
        )
    # Scores that tell nothing give the prevalence. With one class, they stay the network's own.
    prevalence = np.log((counts["positives"] + 1) / (counts["negatives"] + 1))
    slope, intercept = (1e-9, prevalence) if both else (1, 0)
    return Calibration(
        slope=slope,
        intercept=intercept,
        threshold=_EVEN[0],
        threshold_rule=_EVEN[1],
        evidence=evidence,
        **counts,
    )
