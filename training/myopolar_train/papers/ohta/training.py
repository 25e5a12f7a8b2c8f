"""Training the three networks as the paper did (Appendix E3)."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import torch
from torch import nn
from torch.nn.functional import cross_entropy

from myopolar.domain.mde import PATTERNS
from myopolar.inference.bundle import Bundle
from myopolar.inference.manifest import Architecture
from myopolar_train.core.fitting import seed_training
from myopolar_train.models.mde.batches import SliceExample
from myopolar_train.models.mde.networks import MdeModel
from myopolar_train.models.mde.training import MdeRecipe, fit_slices
from myopolar_train.papers.ohta.batches import paper_batches
from myopolar_train.papers.ohta.networks import alexnet, googlenet, resnet152


@dataclass(frozen=True, slots=True)
class OhtaPreset:
    """A network and how the paper trained it (Appendix E3)."""

    build: Callable[[int, int], nn.Module]
    optimiser: Callable[..., torch.optim.Optimizer]
    batch: int
    epochs: int


_SGD = partial(torch.optim.SGD, lr=0.01, fused=True)
_ADAM = partial(torch.optim.Adam, lr=0.01, betas=(0.9, 0.999), eps=1e-8, fused=True)
PRESETS: dict[Architecture, OhtaPreset] = {
    "alexnet": OhtaPreset(alexnet, _SGD, batch=32, epochs=500),
    "googlenet": OhtaPreset(googlenet, _SGD, batch=32, epochs=500),
    "resnet152": OhtaPreset(resnet152, _ADAM, batch=12, epochs=2000),
}


@dataclass(frozen=True, slots=True)
class PublishedRecipe(MdeRecipe):
    """One of the paper's networks from random weights, beside the starter's compact ones."""

    architecture: Architecture = field(kw_only=True)

    @property
    def rehearses(self) -> bool:
        return False

    def steps(self, slices: int) -> int:
        preset = PRESETS[self.architecture]
        return math.ceil((self.epochs or preset.epochs) * slices / preset.batch)

    def fit(
        self,
        starter: Bundle,
        examples: Sequence[SliceExample],
        rehearsal: Sequence[SliceExample],
        checkpoints: Path | None = None,
    ) -> MdeModel:
        seed_training(self.seed)
        preset, steps = PRESETS[self.architecture], self.steps(len(examples))
        network = preset.build(1, len(PATTERNS))
        batches = paper_batches(examples, preset.batch, self.seed)
        saved = checkpoints and checkpoints / "classifier.pt"
        fit_slices(network, batches, cross_entropy, preset.optimiser, steps, saved)
        return replace(MdeModel.compact_of(starter), classifier=network)
