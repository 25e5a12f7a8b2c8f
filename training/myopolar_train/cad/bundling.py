"""A trained CAD network as part of a bundle."""

from typing import NamedTuple

import numpy as np
import safetensors.torch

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
from myopolar_train.cad.calibration import calibrated, uncalibrated
from myopolar_train.cad.examples import Examples
from myopolar_train.cad.folds import EPOCHS, Split, best, cross_validate, logits, train
from myopolar_train.cad.network import CadNet, cad_onnx
from myopolar_train.cad.populations import EXTERNAL, TRAINING, Population
from myopolar_train.cad.simulation import simulate
from myopolar_train.cad.strategies import BEST_IN_THE_PAPER, Strategy
from myopolar_train.export import to_safetensors
from myopolar_train.splits import hold_out

_STARTER_DATA = "For CAD"
_STARTER_EPOCHS = 8
_VALIDATED_ONE_IN = 10


class Fitted(NamedTuple):
    """A manifest's `cad`, and the files that it names."""

    network: CadNetwork
    files: dict[str, bytes]


def add_starter_network(bundle: Bundle, studies: int, seed: int) -> Bundle:
    """Train on a simulated angiography cohort, and calibrate on half as many referred patients."""
    for_weights, for_calibration = np.random.default_rng(seed).spawn(2)
    angiography = Examples.of(bundle, [*simulate(for_weights, TRAINING, studies, "w", True)])
    referred = Examples.of(bundle, [*simulate(for_calibration, EXTERNAL, studies // 2, "c", True)])
    rows = hold_out(range(len(angiography)), angiography.cad, _VALIDATED_ONE_IN, seed)
    split = Split(*rows, test=np.empty(0, np.intp))
    network = train(angiography, split, BEST_IN_THE_PAPER, seed, _STARTER_EPOCHS).network
    calibrations = calibrated(logits(network, referred), referred.truth, "simulated")
    fitted = _packed(network, BEST_IN_THE_PAPER, *calibrations)

    def dataset(use: Use, examples: Examples, population: Population) -> Dataset:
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
    examples: Examples,
    strategy: Strategy,
    evidence: Evidence,
    seed: int,
    epochs: int = EPOCHS,
    start: CadNet | None = None,
) -> Fitted:
    """The paper's method: the best of five folds, with its threshold from patients it did not see.

    It is not recalibrated, which would undo the strategy and restore the cohort's prevalence.
    """
    fold = best(cross_validate(examples, strategy, seed, epochs, start))
    unseen = examples[np.concatenate([fold.split.validation, fold.split.test])]
    patient, vessels = uncalibrated(logits(fold.network, unseen), unseen.truth, evidence)
    obstructed = (examples.truth[:, 1:] == 1).sum(axis=0)
    labelled = obstructed.min() >= MIN_PER_CLASS
    return _packed(fold.network, strategy, patient, vessels if labelled else None)


def load_network(bundle: Bundle) -> CadNet | None:
    """The bundle's CAD network, to fine-tune."""
    if not bundle.perfusion.cad:
        return None
    network = CadNet()
    network.load_state_dict(safetensors.torch.load(bundle.files[bundle.perfusion.cad.weights]))
    return network


def _packed(
    network: CadNet, strategy: Strategy, patient: Calibration, vessels: Calibration | None
) -> Fitted:
    entry = CadNetwork(
        file="cad.onnx",
        weights="cad.safetensors",
        strategy=strategy,
        patient=patient,
        vessels=vessels,
    )
    return Fitted(entry, {entry.file: cad_onnx(network), entry.weights: to_safetensors(network)})
