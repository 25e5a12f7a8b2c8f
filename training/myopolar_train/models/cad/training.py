"""Training with early stopping, and the paper's five folds."""

import copy
from collections.abc import Iterator
from typing import Final, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits
from tqdm import tqdm

from myopolar.domain.errors import RefusedError
from myopolar.domain.study import Floats
from myopolar.inference.manifest import MIN_PER_CLASS
from myopolar_train.core.fitting import seed_training, training_device
from myopolar_train.core.splits import Rows, assign_folds
from myopolar_train.models.cad.examples import CadExamples
from myopolar_train.models.cad.network import CadNet
from myopolar_train.models.cad.strategies import BalancedExamples, Strategy, balance

FOLDS: Final = 5
EPOCHS: Final = 30

_BATCH = 64
_LEARNING_RATE = 0.03
_SCORED_AT_ONCE = 1024


class ThreeWaySplit(NamedTuple):
    """Three, one and one fifths of the patients."""

    training: Rows
    validation: Rows
    test: Rows


class Fold(NamedTuple):
    """A network as it was at its lowest validation loss."""

    split: ThreeWaySplit
    network: CadNet
    validation_loss: float


def splits(examples: CadExamples, seed: int) -> Iterator[ThreeWaySplit]:
    """Each fifth has the same share of CAD, and is tested on once."""
    patients = [case.patient for case in examples.cases]
    diseased = {patient for patient, cad in zip(patients, examples.cad, strict=True) if cad}
    counts = len(diseased), len(set(patients) - diseased)
    if min(counts) < MIN_PER_CLASS:
        raise RefusedError(
            f"There are {counts[0]} patients with CAD and {counts[1]} without, and training needs "
            f"{MIN_PER_CLASS} of each. Add patients to the cohort."
        )
    folds = assign_folds(patients, examples.cad, FOLDS, seed)
    for test in range(FOLDS):
        turn = (folds - test) % FOLDS
        yield ThreeWaySplit(
            np.flatnonzero(turn > 1), np.flatnonzero(turn == 1), np.flatnonzero(turn == 0)
        )


def cross_validate(
    examples: CadExamples,
    strategy: Strategy,
    seed: int,
    epochs: int = EPOCHS,
    start: CadNet | None = None,
) -> list[Fold]:
    """One network for each fold, from random weights or from `start`."""
    progress = tqdm(splits(examples, seed), f"CAD, {strategy}", FOLDS, unit="fold", disable=None)
    return [train(examples, split, strategy, seed, epochs, start) for split in progress]


def best(folds: list[Fold]) -> Fold:
    """The one that goes on to other patients."""
    return min(folds, key=lambda fold: fold.validation_loss)


def train(
    examples: CadExamples,
    split: ThreeWaySplit,
    strategy: Strategy,
    seed: int,
    epochs: int,
    start: CadNet | None = None,
) -> Fold:
    """Each part is balanced after the split, so no patient's copy lies across it."""
    seed_training(seed)
    rng, device = np.random.default_rng(seed), training_device()
    network = (copy.deepcopy(start) if start else CadNet()).to(device)
    training, validation = (
        _tensors(balance(examples[rows], strategy, rng), device) for rows in split[:2]
    )
    size = len(training[0])
    optimiser = torch.optim.Adam(network.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser,
        _LEARNING_RATE / (5 if start else 1),
        total_steps=epochs * -(-size // _BATCH),
        pct_start=0.1,
        cycle_momentum=False,
    )

    def snapshot() -> Fold:
        with torch.no_grad():
            return Fold(split, copy.deepcopy(network).cpu(), _loss(network, *validation).item())

    lowest = snapshot()
    for _ in range(epochs):
        for rows in torch.split(torch.randperm(size), _BATCH):
            optimiser.zero_grad()
            torch.autograd.backward(_loss(network, *(part[rows] for part in training)))
            optimiser.step()
            schedule.step()
        lowest = best([lowest, snapshot()])
    return lowest


@torch.no_grad()
def logits(network: CadNet, examples: CadExamples) -> Floats:
    """(n, 4), uncalibrated."""
    inputs = examples.maps, examples.covariates
    parts = (torch.split(torch.tensor(array), _SCORED_AT_ONCE) for array in inputs)
    return torch.cat([network(*batch) for batch in zip(*parts, strict=True)]).double().numpy()


def _tensors(balanced: BalancedExamples, device: torch.device) -> list[Tensor]:
    return [torch.as_tensor(part, dtype=torch.float32, device=device) for part in balanced]


def _loss(
    network: CadNet, maps: Tensor, covariates: Tensor, truth: Tensor, weights: Tensor
) -> Tensor:
    return binary_cross_entropy_with_logits(network(maps, covariates), truth, weights)
