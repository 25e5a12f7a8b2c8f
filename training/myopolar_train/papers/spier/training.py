"""Training one classifier by its preset, and running it."""

import math
from functools import partial
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from myopolar.domain.study import Floats
from myopolar.imaging.network_input import network_input
from myopolar.inference.perfusion.scoring import Forward
from myopolar_train.core.fitting import (
    descend,
    fingerprint,
    map_loss,
    seed_training,
    short_products,
    training_device,
)
from myopolar_train.papers.spier.maps import SingleMaps
from myopolar_train.papers.spier.networks import Classifier, classifier
from myopolar_train.papers.spier.published import INPUTS, LEARNING_RATE, MOMENTUM, PRESETS, Family

_MAPS_AT_ONCE = 128


def train(
    family: Family,
    maps: SingleMaps,
    epochs: int,
    seed: int,
    title: str,
    checkpoints: Path | None = None,
) -> Classifier:
    """SGD on the cross-entropy, with no augmentation. The network stays on the training device.

    A run goes on from what the same one left in `checkpoints`.
    """
    seed_training(seed)
    device, size = training_device(), PRESETS[family].batch
    network = classifier(family).to(device)
    inputs = torch.from_numpy(as_input(maps)).to(device)
    truth = torch.from_numpy(maps.abnormal).to(device, torch.float32)
    # Even batches: a last one of a map or two would throw the weights off at every epoch's end.
    count = math.ceil(len(maps) / size)
    orders = [torch.randperm(len(maps)) for _ in range(epochs)]
    batches = ((inputs[rows], [truth[rows]]) for one in orders for rows in one.tensor_split(count))
    optimiser = torch.optim.SGD(network.parameters(), LEARNING_RATE, MOMENTUM, fused=True)
    loss, steps = partial(map_loss, network), epochs * count
    name = fingerprint(family, epochs, seed, maps.values.tobytes(), maps.abnormal.tobytes())
    saved = checkpoints and checkpoints / f"{family}-{name}.pt"
    with short_products():
        descend(
            network,
            batches,
            loss,
            optimiser,
            steps,
            title,
            images=family == "cnn",
            checkpoint=saved,
        )
    return network.eval()


def as_input(maps: SingleMaps) -> NDArray[np.float32]:
    """The paper's input needs no normal limits."""
    return network_input(INPUTS, maps.values, np.ones_like(maps.values))


def as_forward(network: Classifier) -> Forward:
    """The network in the form that `myopolar.inference.perfusion.scoring.score` takes."""
    device = next(network.parameters()).device

    @torch.inference_mode()
    def forward(channels: NDArray[np.float32]) -> list[Floats]:
        parts = torch.split(torch.from_numpy(channels), _MAPS_AT_ONCE)
        return [torch.cat([network(part.to(device))[0] for part in parts]).double().cpu().numpy()]

    return forward
