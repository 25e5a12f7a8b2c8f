"""The third graph network, which reads the stress and rest maps of a pair together."""

import os
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from myopolar.domain.study import Floats
from myopolar.imaging.network_input import CHANGE_CHANNELS, change_input, deviation
from myopolar.inference.perfusion.normal_database import NormalDatabase
from myopolar_train.core.fitting import fit, seed_training, training_device
from myopolar_train.models.perfusion.chebyshev import ChebyshevArchitecture, ChebyshevNetwork
from myopolar_train.simulation.maps.studies import PHASES, simulate

BATCH = 256
ARCHITECTURE = ChebyshevArchitecture(CHANGE_CHANNELS, filters=(12, 20))
_LEARNING_RATE = 3e-3
# Only a pair shows mild ischaemia of most of the wall, and random defects seldom add up to it.
_WIDESPREAD = 0.04


@dataclass(frozen=True)
class _Pairs(Dataset[list[Tensor]]):
    """A batch of fresh pairs for each step, the same whichever process simulates it."""

    normals: NormalDatabase
    backgrounds: Floats
    seed: int

    def __getitem__(self, step: int) -> list[Tensor]:
        rng = np.random.default_rng([self.seed, step])
        simulated = simulate(rng, BATCH, self.backgrounds, widespread=_WIDESPREAD)
        stress, rest = (deviation(np.divide(*simulated.scaled(p, self.normals))) for p in PHASES)
        both = [(maps.abnormal, maps.vessels, maps.segments) for maps in simulated.maps.values()]
        truths = (np.stack(truth, axis=1) for truth in zip(*both, strict=True))
        return [torch.tensor(part).float() for part in (change_input(stress, rest), *truths)]


def train_change_network(
    normals: NormalDatabase, backgrounds: Floats, steps: int, seed: int
) -> ChebyshevNetwork:
    """Simulating takes longer than a step on a GPU, so the other cores do it."""
    seed_training(seed)
    device = training_device()
    network = ChebyshevNetwork(ARCHITECTURE, len(PHASES)).to(device)
    pairs, workers = _Pairs(normals, backgrounds, seed), (os.cpu_count() or 1) - 1
    loader = DataLoader(pairs, batch_size=None, sampler=range(steps), num_workers=workers)
    batches = ((maps, [truth.to(device) for truth in truths]) for maps, *truths in loader)
    fit(network, batches, steps, _LEARNING_RATE, "Change")
    return network.cpu()
