"""A recipe of our own, by which the paper's three networks learn on a CPU in minutes."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.swa_utils import update_bn

from myopolar.domain.mde import PATTERNS
from myopolar.imaging.mde import resampling
from myopolar.imaging.mde.resampling import Ring
from myopolar.inference.bundle import Bundle
from myopolar.inference.manifest import Architecture
from myopolar_train.core.fitting import device_of, seed_training
from myopolar_train.core.mri_cases import Tissue
from myopolar_train.models.mde.batches import UNKNOWN, SliceExample, any_warp, disturbed, placed
from myopolar_train.models.mde.networks import MdeModel
from myopolar_train.models.mde.training import ADAMW, MdeRecipe, fit_slices, reader_loss, shuffled
from myopolar_train.papers.ohta.networks import alexnet, googlenet, resnet152


class _Preset(NamedTuple):
    build: Callable[[int, int], nn.Sequential]
    side: int  # of the close-up, in pixels
    outlining: int  # how many of the first layers also learn to outline the tissues
    rate: float
    steps: int


_PRESETS: dict[Architecture, _Preset] = {
    "alexnet": _Preset(alexnet, side=95, outlining=10, rate=3e-4, steps=1200),
    "googlenet": _Preset(googlenet, side=64, outlining=7, rate=1e-3, steps=1200),
    "resnet152": _Preset(partial(resnet152, survival=0.25), 64, 13, rate=1e-3, steps=1200),
}
_OWN, _SIMULATED = 10, 6  # slices a batch
_OUTLINE_CELLS = 4  # each way, for each place in the outlining layer
_SETTLING_BATCHES = 20


@dataclass(frozen=True, slots=True)
class ShortRecipe(MdeRecipe):
    """From random weights, on close-ups, with masks and simulated slices as further teachers."""

    architecture: Architecture = field(kw_only=True)

    def steps(self, slices: int) -> int:
        if self.epochs:
            return math.ceil(self.epochs * slices / _OWN)
        return _PRESETS[self.architecture].steps

    def fit(
        self,
        starter: Bundle,
        examples: Sequence[SliceExample],
        rehearsal: Sequence[SliceExample],
        checkpoints: Path | None = None,
    ) -> MdeModel:
        seed_training(self.seed)
        rng, preset = np.random.default_rng(self.seed), _PRESETS[self.architecture]
        network = preset.build(1, len(PATTERNS))
        taught = _Outlining(network, preset)
        draws = zip(
            shuffled(rng, examples, _OWN), shuffled(rng, rehearsal, _SIMULATED), strict=True
        )
        batches = (close_ups(rng, own + other, preset.side, taught.cells) for own, other in draws)
        optimiser, steps = partial(ADAMW, lr=preset.rate), self.steps(len(examples))
        saved = checkpoints and checkpoints / "classifier.pt"
        fit_slices(taught, batches, reader_loss, optimiser, steps, saved)
        _settle(network, islice(batches, min(_SETTLING_BATCHES, steps)))
        return replace(MdeModel.compact_of(starter), classifier=network, close_up=preset.side)


class _Outlining(nn.Module):
    """A classifier with a side branch that outlines the tissues. The branch is not served."""

    def __init__(self, network: nn.Sequential, preset: _Preset) -> None:
        super().__init__()
        self.early, self.late = network[: preset.outlining], network[preset.outlining :]
        _, channels, places, _ = self.early(torch.zeros(2, 1, preset.side, preset.side)).shape
        self.cells = places * _OUTLINE_CELLS
        self.tissues = nn.Sequential(
            nn.Conv2d(channels, len(Tissue) * _OUTLINE_CELLS**2, 1), nn.PixelShuffle(_OUTLINE_CELLS)
        )

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        features = self.early(images)
        return self.late(features), self.tissues(features).float()


def close_ups(
    rng: np.random.Generator, examples: Iterable[SliceExample], side: int, cells: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Ventricles at any turn about slightly wrong rings, their patterns and their tissues."""
    signals, levels, patterns, tissues = [], [], [], []
    for example in examples:
        row_mm, column_mm = rng.normal(0, 1.5, 2)
        seen = Ring(row_mm, column_mm, example.ring.radius_mm * rng.lognormal(0, 0.08))
        warp = any_warp(rng)
        offsets_mm = resampling.square_points(seen, side, close_up=True)
        signal, guessed = disturbed(
            rng, example, offsets_mm, placed(offsets_mm, warp, example.ring)
        )
        signals.append(signal)
        levels.append(guessed)
        patterns.append(PATTERNS.index(example.pattern))
        if example.mask is None or example.pattern == "nondiagnostic":
            tissues.append(np.full((cells, cells), UNKNOWN, np.float32))
        else:
            at_mm = placed(resampling.square_points(seen, cells, close_up=True), warp, example.ring)
            tissues.append(resampling.sample(example.mask, example.spacing_mm, at_mm, order=0))
    images = resampling.standardise(np.array(signals), np.array(levels))[:, None]
    return torch.from_numpy(images), torch.tensor(patterns), torch.tensor(np.array(tissues)).long()


def _settle(network: nn.Module, batches: Iterable[tuple[Tensor, ...]]) -> None:
    """Measure batch normalisation's statistics again, with every block running as it is served."""
    update_bn(batches, _OnlyNormalisationTrains(network), device_of(network))
    network.eval()


class _OnlyNormalisationTrains(nn.Sequential):
    def train(self, mode: bool = True) -> "_OnlyNormalisationTrains":
        for layer in self.modules():
            layer.training = mode and isinstance(layer, nn.BatchNorm2d)
        return self
