"""Training with early stopping, and the paper's five folds."""

from collections.abc import Iterator
from functools import partial
from typing import Final, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits
from tqdm import tqdm

from myopolar.domain.errors import RefusedError
from myopolar.domain.study import Floats
from myopolar.inference.manifest import MIN_PER_CLASS
from myopolar_train.core.fitting import (
    EarlyStopping,
    descend,
    one_cycle,
    seed_training,
    training_device,
)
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
    """Three, one and one fifths of the angiography patients, and those who augment the first."""

    training: Rows
    validation: Rows
    test: Rows
    augmenting: Rows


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
    added, sent = (np.flatnonzero(examples.augmenting == flag) for flag in (True, False))
    folds = assign_folds([patients[row] for row in sent], examples.cad[sent], FOLDS, seed)
    for test in range(FOLDS):
        turn = (folds - test) % FOLDS
        yield ThreeWaySplit(sent[turn > 1], sent[turn == 1], sent[turn == 0], added)


def cross_validate(
    examples: CadExamples, strategy: Strategy, seed: int, epochs: int = EPOCHS
) -> list[Fold]:
    """One network for each fold."""
    progress = tqdm(splits(examples, seed), f"CAD, {strategy}", FOLDS, unit="fold", disable=None)
    return [train(examples, split, strategy, seed, epochs) for split in progress]


def best(folds: list[Fold]) -> Fold:
    """The one that goes on to other patients."""
    return min(folds, key=lambda fold: fold.validation_loss)


def train(
    examples: CadExamples,
    split: ThreeWaySplit,
    strategy: Strategy,
    seed: int,
    epochs: int,
    reads_rest: bool = False,
) -> Fold:
    """Only training is augmented, afresh in each epoch. Validation weighs the classes equally."""
    seed_training(seed)
    rng, device = np.random.default_rng(seed), training_device()
    network = CadNet(reads_rest).to(device)
    pooled, spare = examples[np.r_[split.training, split.augmenting]], len(split.augmenting)
    validation = _tensors(balance(examples[split.validation], "weighted", rng), device)
    rows = len(balance(pooled, strategy, rng, spare).truth)
    steps = -(-rows // _BATCH)
    batches = (
        [part[batch] for part in training]
        for training in (
            _tensors(balance(pooled, strategy, rng, spare), device) for _ in range(epochs)
        )
        for batch in torch.split(torch.randperm(rows), _BATCH)
    )
    optimiser = torch.optim.Adam(network.parameters(), fused=True)
    schedule = one_cycle(optimiser, _LEARNING_RATE, epochs * steps)
    loss = partial(_loss, network)
    stopping = EarlyStopping(partial(loss, *validation), steps)
    descend(
        network,
        batches,
        loss,
        optimiser,
        epochs * steps,
        "CAD",
        schedule=schedule,
        stopping=stopping,
    )
    lowest = stopping.loss().item()
    return Fold(split, network.cpu(), lowest)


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
