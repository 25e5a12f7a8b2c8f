"""The shipped MDE bundle, which sees no real image."""

from myopolar.domain.mde import PATTERNS
from myopolar.inference.bundle import Bundle
from myopolar.inference.manifest import Dataset, MdeManifest
from myopolar.inference.mde.scoring import score
from myopolar_train.mde.calibrating import fit_calibration
from myopolar_train.mde.model import Model
from myopolar_train.mde.pretraining import pretrain
from myopolar_train.mde.simulation.studies import simulate

_STUDIES = 3500
_STEPS = 9000
_CALIBRATION_STUDIES = 500
_CALIBRATION_SEED = 1_000_000


def build_starter(
    studies: int = _STUDIES, steps: int = _STEPS, calibration_studies: int = _CALIBRATION_STUDIES
) -> Bundle:
    """Fit on some synthetic studies, and calibrate on others."""
    model = Model(*pretrain(studies, steps))
    # With these healthy hearts added, half are enhanced: a site's own share is unknown.
    cases = (
        simulate(_CALIBRATION_SEED + number, None if number % 6 else "none")
        for number in range(calibration_studies)
    )
    scored = [(case, score(case.stack, model.networks)) for case in cases]
    description = "Randomised synthetic short-axis stacks of all seven patterns"
    fitted = Dataset(use="weights", origin="simulated", studies=studies, description=description)
    manifest = MdeManifest(
        name="myopolar-mde-starter",
        version="1",
        data=[fitted, fitted.model_copy(update={"use": "calibration", "studies": len(scored)})],
        architecture="compact",
        calibration=fit_calibration(scored, dict.fromkeys(PATTERNS, "simulated")),
    )
    return Bundle.seal(manifest, model.files())
