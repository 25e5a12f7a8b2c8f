"""A trained CAD network as part of a bundle."""

from typing import NamedTuple

import numpy as np

from myopolar.domain.report import Evidence
from myopolar.inference.bundle import Bundle
from myopolar.inference.manifest import (
    MIN_PER_CLASS,
    CadNetwork,
    Calibration,
    Dataset,
    PerfusionManifest,
    Use,
)
from myopolar_train.core.export import to_safetensors
from myopolar_train.core.splits import hold_out
from myopolar_train.models.cad.calibration import calibrated, uncalibrated
from myopolar_train.models.cad.examples import CadExamples
from myopolar_train.models.cad.network import CadNet, cad_onnx
from myopolar_train.models.cad.strategies import BEST_IN_THE_PAPER, Strategy
from myopolar_train.models.cad.training import (
    EPOCHS,
    ThreeWaySplit,
    best,
    cross_validate,
    logits,
    train,
)
from myopolar_train.simulation.maps.cad_cohort import simulate_cad_cases, training_population
from myopolar_train.simulation.maps.cad_populations import EXTERNAL, TRAINING, Population

_STARTER_DATA = "For CAD"
_STARTER_EPOCHS = 8
_VALIDATED_ONE_IN = 10


class CadFiles(NamedTuple):
    """A manifest's `cad`, and the files that it names."""

    network: CadNetwork
    files: dict[str, bytes]


def add_starter_network(bundle: Bundle, studies: int, seed: int) -> Bundle:
    """Train on a simulated training population, and calibrate on half as many referred patients."""
    for_weights, for_calibration = np.random.default_rng(seed).spawn(2)
    angiography = CadExamples.of(bundle, training_population(for_weights, studies, "w", True))
    referred = CadExamples.of(
        bundle, [*simulate_cad_cases(for_calibration, EXTERNAL, studies // 2, "c", True)]
    )
    training, validation = hold_out(
        range(len(angiography)), angiography.cad, _VALIDATED_ONE_IN, seed
    )
    split = ThreeWaySplit(training, validation, test=training[:0], augmenting=training[:0])
    network = train(angiography, split, BEST_IN_THE_PAPER, seed, _STARTER_EPOCHS, True).network
    calibrations = calibrated(logits(network, referred), referred.truth, "simulated")
    fitted = _packed(network, BEST_IN_THE_PAPER, *calibrations)

    def dataset(use: Use, examples: CadExamples, population: Population) -> Dataset:
        column = "training" if population is TRAINING else "external"
        description = f"{_STARTER_DATA}, like the {column} cohort of Miller et al.; seed {seed}"
        return Dataset(use=use, origin="simulated", studies=len(examples), description=description)

    added = dataset("weights", angiography, TRAINING), dataset("calibration", referred, EXTERNAL)
    manifest = with_network(bundle.perfusion, fitted.network, *added)
    return Bundle.seal(manifest, {**bundle.files, **fitted.files})


def with_network(
    manifest: PerfusionManifest, network: CadNetwork, *data: Dataset
) -> PerfusionManifest:
    """A network trained from random weights takes the place of the starter's, and of its data."""
    kept = (entry for entry in manifest.data if not entry.description.startswith(_STARTER_DATA))
    return manifest.model_copy(update={"cad": network, "data": [*kept, *data]})


def fit_network(
    examples: CadExamples,
    strategy: Strategy,
    evidence: Evidence,
    seed: int,
    epochs: int = EPOCHS,
) -> CadFiles:
    """The paper's method: the best of five folds, with its threshold from patients it did not see.

    It is not recalibrated, which would undo the strategy and restore the cohort's prevalence.
    """
    fold = best(cross_validate(examples, strategy, seed, epochs))
    unseen = examples[np.concatenate([fold.split.validation, fold.split.test])]
    patient, vessels = uncalibrated(logits(fold.network, unseen), unseen.truth, evidence)
    obstructed = (examples.truth[:, 1:] == 1).sum(axis=0)
    labelled = obstructed.min() >= MIN_PER_CLASS
    return _packed(fold.network, strategy, patient, vessels if labelled else None)


def _packed(
    network: CadNet, strategy: Strategy, patient: Calibration, vessels: Calibration | None
) -> CadFiles:
    entry = CadNetwork(
        file="cad.onnx",
        weights="cad.safetensors",
        strategy=strategy,
        patient=patient,
        vessels=vessels,
    )
    return CadFiles(entry, {entry.file: cad_onnx(network), entry.weights: to_safetensors(network)})
