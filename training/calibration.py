"""Platt scaling."""

from sklearn.linear_model import LogisticRegression

from app.domain.report import Evidence
from app.domain.study import Floats
from app.imaging.segments import Flags
from app.inference.manifest import Calibration


def calibrate(
    scores: Floats, truth: Flags, evidence: Evidence, threshold: float, threshold_rule: str
) -> Calibration:
    """Fit on cases that the network behind `scores` was not fitted on."""
    fitted = LogisticRegression(C=100).fit(scores.reshape(-1, 1), truth.ravel())
    return Calibration(
        slope=fitted.coef_.item(),
        intercept=fitted.intercept_.item(),
        threshold=threshold,
        threshold_rule=threshold_rule,
        evidence=evidence,
        positives=int(truth.sum()),
        negatives=int((~truth).sum()),
    )
