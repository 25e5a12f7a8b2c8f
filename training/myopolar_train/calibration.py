"""Platt scaling."""

from scipy.special import logit
from sklearn.linear_model import LogisticRegression

from myopolar.domain.errors import RefusedError
from myopolar.domain.report import Evidence
from myopolar.domain.study import Floats
from myopolar.imaging.segments import Flags
from myopolar.inference.manifest import Calibration


def calibrate(
    scores: Floats, truth: Flags, evidence: Evidence, threshold: float, threshold_rule: str
) -> Calibration:
    """Fit on cases that the network behind `scores` was not fitted on."""
    fitted = LogisticRegression(C=100).fit(scores.reshape(-1, 1), truth.ravel())
    if fitted.coef_.item() <= 0:
        raise RefusedError(
            "The scores do not rise with the labels, so they cannot be calibrated. Check that the "
            "labels belong to their studies, and that 1 means abnormal."
        )
    return Calibration(
        slope=fitted.coef_.item(),
        intercept=fitted.intercept_.item(),
        threshold=threshold,
        threshold_rule=threshold_rule,
        evidence=evidence,
        positives=int(truth.sum()),
        negatives=int((~truth).sum()),
    )


def at_the_maps_threshold(study: Calibration) -> Calibration:
    """`study` calibrates the likelier map's logit, and still has a map's threshold."""
    threshold = round(float(study.probability(logit(study.threshold))), 3)
    rule = "where the likelier map reaches its own threshold"
    return study.model_copy(update={"threshold": threshold, "threshold_rule": rule})
