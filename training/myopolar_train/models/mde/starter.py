"""The shipped MDE bundle, which sees no real image."""

from collections.abc import Iterable

import numpy as np
from tqdm import tqdm

from myopolar.domain.mde import PATTERNS
from myopolar.inference.bundle import Bundle
from myopolar.inference.manifest import Dataset, MdeManifest
from myopolar.inference.mde.scoring import score
from myopolar_train.core.fitting import seed_training
from myopolar_train.models.mde.batches import SliceExample, examples_of
from myopolar_train.models.mde.calibration import fit_calibration
from myopolar_train.models.mde.networks import Locator, MdeModel, Reader
from myopolar_train.models.mde.training import BATCH, fit_locator, fit_reader, shuffled
from myopolar_train.simulation.mri.studies import simulate

_STUDIES = 3500
_STEPS = 9000
_CALIBRATION_STUDIES = 500
_CALIBRATION_SEED = 1_000_000


def build_mde_starter(
    studies: int = _STUDIES, steps: int = _STEPS, calibration_studies: int = _CALIBRATION_STUDIES
) -> Bundle:
    """Fit on some synthetic studies, and calibrate on others."""
    model = MdeModel(*pretrain(studies, steps))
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
        version="2",
        data=[fitted, fitted.model_copy(update={"use": "calibration", "studies": len(scored)})],
        architecture="compact",
        calibration=fit_calibration(scored, dict.fromkeys(PATTERNS, "simulated")),
    )
    return Bundle.seal(manifest, model.files())


def simulated_examples(seeds: Iterable[int]) -> list[SliceExample]:
    """The slices of one synthetic study for each seed."""
    progress = tqdm(seeds, "Simulating", leave=False, disable=None)
    return [example for seed in progress for example in examples_of(simulate(seed))]


def pretrain(studies: int, steps: int) -> tuple[Locator, Reader]:
    """Fit on the studies of the first seeds. The locator needs half the reader's `steps`."""
    examples = simulated_examples(range(studies))
    seed_training(0)
    rng = np.random.default_rng(0)
    locator, reader = Locator(), Reader()
    fit_locator(locator, rng, shuffled(rng, examples, BATCH), steps // 2, 4e-3)
    fit_reader(reader, rng, shuffled(rng, examples, BATCH), steps, 4e-3)
    return locator, reader
