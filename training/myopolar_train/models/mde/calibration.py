"""Calibrators, from the scores of cases that the networks were not fitted on."""

from collections.abc import Sequence

import numpy as np
from scipy.special import log_softmax

from myopolar.domain.mde import ENHANCED
from myopolar.domain.report import Evidence
from myopolar.domain.study import Floats
from myopolar.imaging.segments import Flags
from myopolar.inference.manifest import Calibration, Classes, MdeCalibration
from myopolar.inference.mde import opinions
from myopolar.inference.mde.scoring import SliceScores
from myopolar_train.core.calibration import calibrate, unscaled
from myopolar_train.core.mri_cases import MriCase

Scored = tuple[MriCase, SliceScores]

_EVEN = (0.5, "more likely than not")
_TEMPERATURES = np.geomspace(0.5, 20, 49)


def fit_calibration(
    scored: Sequence[Scored], classes: Classes, unreadable: Calibration | None = None
) -> MdeCalibration:
    """A given `unreadable` is replaced only where the site's own slices can calibrate that."""
    evidence = classes["none"]
    truth = np.concatenate([case.patterns for case, _ in scored])
    odds = np.concatenate([opinions.unreadable_scores(scores, classes) for _, scores in scored])
    # A rule refuses the absent ones. The few that it gets wrong would flatten the line for all.
    judged = ~np.concatenate([scores.absent for _, scores in scored])
    odds, spoilt = odds[judged].clip(-30, 30), truth[judged] == "nondiagnostic"
    if unreadable is None or (classes["nondiagnostic"] != "simulated" and _rises(odds, spoilt)):
        unreadable = _platt([*zip(odds, spoilt, strict=True)], classes["nondiagnostic"])
    studies: list[tuple[float, bool]] = []
    slices: list[tuple[float, bool]] = []
    for case, scores in scored:
        faults = unreadable.probability(opinions.unreadable_scores(scores, classes))
        readable = faults < unreadable.threshold
        of_slices = opinions.slice_scores(scores, classes, readable)
        enhanced = np.isin(case.patterns, ENHANCED)
        if (counted := readable & (np.array(case.patterns) != "nondiagnostic")).any():
            studies.append((opinions.study_score(of_slices, readable), case.enhanced))
        if case.enhanced:
            slices += zip(of_slices[counted], enhanced[counted], strict=True)
    known = [pattern for pattern in ENHANCED if pattern in classes]
    logits = np.concatenate([opinions.pattern_scores(scores, classes) for _, scores in scored])
    hits = truth[:, None] == known
    fit = [log_softmax(logits / temperature, axis=1)[hits].sum() for temperature in _TEMPERATURES]
    return MdeCalibration(
        classes=classes,
        unreadable=unreadable,
        study=_platt(studies, evidence),
        slices=_platt(slices, evidence),
        temperature=_TEMPERATURES[np.argmax(fit)],
    )


def _rises(values: Floats, true: Flags) -> bool:
    enough = min(true.sum(), (~true).sum()) > 1
    return bool(enough and values[true].mean() > values[~true].mean() + 1e-3)


def _platt(pairs: Sequence[tuple[float, bool]], evidence: Evidence) -> Calibration:
    values = np.array([score for score, _ in pairs], float)
    true = np.array([label for _, label in pairs], bool)
    counts = {"positives": int(true.sum()), "negatives": int((~true).sum())}
    if min(counts.values()) < 2:  # too few, so the scores stay the network's own
        return unscaled(counts["positives"], counts["negatives"], evidence, *_EVEN)
    # One contrary case in the middle of each class keeps a clean split from giving certainty.
    values = np.r_[values, values[true].mean(), values[~true].mean()]
    return calibrate(values, np.r_[true, False, True], evidence, *_EVEN).model_copy(update=counts)
