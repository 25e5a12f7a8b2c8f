"""From logits to probabilities and calls that agree with one another.

A slice's probability of enhancement is the study's, times its own given the study's. So no slice
is positive in a negative study.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logsumexp, softmax

from myopolar.domain.mde import ENHANCED, ISCHAEMIC, PATTERNS, MdePattern
from myopolar.domain.study import Floats
from myopolar.inference.manifest import Classes, MdeCalibration
from myopolar.inference.mde.scoring import SliceScores

Readable = NDArray[np.bool_]

_NONE, _NONDIAGNOSTIC = PATTERNS.index("none"), PATTERNS.index("nondiagnostic")
_NEIGHBOUR_WEIGHT = 0.15  # of each: scar runs on from slice to slice, and artefacts seldom do
_STUDY_SOFTNESS = 2.0
_SECOND_DISEASE = 0.02
_CERTAIN = 1e4


class Opinions(NamedTuple):
    """`enhancement` supposes that the slice can be read."""

    study: float
    enhancement: Floats  # (slices,)
    probabilities: Floats  # (slices, patterns), 0 for a class that the model does not know
    patterns: list[MdePattern]


def _known_logits(logits: Floats, classes: Classes) -> Floats:
    """Those of the enhancing patterns that the model was trained on."""
    return logits[:, [PATTERNS.index(pattern) for pattern in ENHANCED if pattern in classes]]


def unreadable_scores(scores: SliceScores, classes: Classes) -> Floats:
    """Log odds of nondiagnostic. A classifier has a say only if it has seen such slices."""

    def odds(logits: Floats) -> Floats:
        others = logsumexp(np.delete(logits, _NONDIAGNOSTIC, axis=1), axis=1)
        return np.asarray(logits[:, _NONDIAGNOSTIC] - others)

    found = odds(scores.reader_logits)
    if classes["nondiagnostic"] != "simulated":
        found = np.maximum(found, odds(scores.logits))
    return np.where(scores.absent, _CERTAIN, found)


def slice_scores(scores: SliceScores, classes: Classes, readable: Readable) -> Floats:
    """Log odds of enhancement, drawn towards those of readable neighbours."""
    own = logsumexp(_known_logits(scores.logits, classes), axis=1) - scores.logits[:, _NONE]
    pull = _NEIGHBOUR_WEIGHT * np.diff(own)
    return np.asarray(own + np.r_[pull * readable[1:], 0] - np.r_[0, pull * readable[:-1]])


def pattern_scores(scores: SliceScores, classes: Classes) -> Floats:
    """Logits of the enhancing patterns, drawn towards the disease that the whole stack shows."""
    logits = _known_logits(scores.logits, classes)
    enhanced = expit(logsumexp(logits, axis=1) - scores.logits[:, _NONE]) + 1e-9
    shares = enhanced @ softmax(logits, axis=1) / enhanced.sum()
    infarct = np.isin([pattern for pattern in ENHANCED if pattern in classes], ISCHAEMIC)
    shares[infarct] = shares[infarct].sum()  # one infarct has both depths
    return np.asarray(logits + np.log(shares + _SECOND_DISEASE))


def study_score(of_slices: Floats, readable: Readable) -> float:
    """A soft maximum, so that one clear slice suffices and several doubtful ones add up."""
    counted = of_slices[readable] if readable.any() else of_slices
    return float(_STUDY_SOFTNESS * logsumexp(counted / _STUDY_SOFTNESS, b=1 / len(counted)))


def opine(scores: SliceScores, calibration: MdeCalibration) -> Opinions:
    """Can each slice be read? Is it enhanced? In which pattern?"""
    classes = calibration.classes
    unreadable = calibration.unreadable.probability(unreadable_scores(scores, classes))
    readable = unreadable < calibration.unreadable.threshold
    of_slices = slice_scores(scores, classes, readable)
    study = float(calibration.study.probability(np.array(study_score(of_slices, readable))))
    given_study = calibration.slices.probability(of_slices) + 1e-12
    if readable.any():  # an enhanced study has at least one enhanced slice
        given_study /= min(given_study[readable].sum(), 1)
    enhancement = study * np.minimum(given_study, 1)
    shares = softmax(pattern_scores(scores, classes) / calibration.temperature, axis=1)

    probabilities = np.zeros(scores.logits.shape)
    probabilities[:, [PATTERNS.index(p) for p in calibration.enhanced]] = (
        shares * enhancement[:, None]
    )
    probabilities[:, _NONE] = 1 - enhancement
    probabilities *= 1 - unreadable[:, None]
    probabilities[:, _NONDIAGNOSTIC] = unreadable
    positive = enhancement >= max(calibration.slices.threshold, calibration.study.threshold)
    patterns: list[MdePattern] = [
        "nondiagnostic" if not can_read else calibration.enhanced[share] if enhanced else "none"
        for can_read, enhanced, share in zip(readable, positive, shares.argmax(1), strict=True)
    ]
    return Opinions(study, enhancement, probabilities, patterns)
