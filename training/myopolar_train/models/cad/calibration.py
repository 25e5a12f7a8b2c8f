"""Calibrators and thresholds for CAD. Scores and truth are (n, 4), as in `CadExamples`."""

from typing import Final

import numpy as np

from myopolar.domain.report import Evidence
from myopolar.domain.study import Floats
from myopolar.imaging.segments import Flags
from myopolar.inference.manifest import Calibration
from myopolar.inference.perfusion.views import rounded
from myopolar_train.core.calibration import calibrate, unscaled

SENSITIVITY: Final = 0.9  # Miller et al., 2023

_PATIENT_RULE = f"{SENSITIVITY:.0%} sensitivity"
# At 90% sensitivity for each artery, nearly every positive patient would have all three named.
_VESSEL_THRESHOLD, _VESSEL_RULE = 0.5, "more likely than not"


def sensitive_threshold(logits: Floats, cad: Flags) -> float:
    """The highest probability, as reports round it, that 90% of the patients with CAD reach."""
    reached = np.sort(rounded(logits[cad]))[::-1]
    return float(reached[int(np.ceil(SENSITIVITY * len(reached))) - 1])


def calibrated(
    scores: Floats, truth: Floats, evidence: Evidence
) -> tuple[Calibration, Calibration]:
    """Platt scaling of the patient, and of the arteries together, on unseen labelled patients."""
    cad = truth[:, 0] == 1
    patient = calibrate(scores[:, 0], cad, evidence, _VESSEL_THRESHOLD, _PATIENT_RULE)
    threshold = sensitive_threshold(patient.logit(scores[:, 0]), cad)
    return (
        patient.model_copy(update={"threshold": threshold}),
        calibrate(scores[:, 1:], truth[:, 1:] == 1, evidence, _VESSEL_THRESHOLD, _VESSEL_RULE),
    )


def uncalibrated(
    scores: Floats, truth: Floats, evidence: Evidence
) -> tuple[Calibration, Calibration]:
    """The network's own probabilities, with thresholds."""

    def unchanged(labels: Floats, threshold: float, rule: str) -> Calibration:
        positives, negatives = (int((labels == label).any(axis=1).sum()) for label in (1, 0))
        return unscaled(positives, negatives, evidence, threshold, rule)

    threshold = sensitive_threshold(scores[:, 0], truth[:, 0] == 1)
    return (
        unchanged(truth[:, :1], threshold, _PATIENT_RULE),
        unchanged(truth[:, 1:], _VESSEL_THRESHOLD, _VESSEL_RULE),
    )
