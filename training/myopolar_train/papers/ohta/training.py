"""Training the three networks as the paper did (Appendix E3)."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from myopolar.domain.mde import PATTERNS
from myopolar.inference.bundle import Bundle
from myopolar.inference.manifest import Architecture
from myopolar_train.core.fitting import seed_training
from myopolar_train.models.mde.batches import SliceExample, paper_batch
from myopolar_train.models.mde.networks import MdeModel
from myopolar_train.models.mde.training import MdeRecipe, descend, shuffled
from myopolar_train.papers.ohta.networks import alexnet, googlenet, resnet152


@dataclass(frozen=True, slots=True)
class OhtaPreset:
    """A network and how the paper trained it (Appendix E3)."""

    build: Callable[[int, int], nn.Module]
    optimiser: Callable[..., torch.optim.Optimizer]
    batch: int
    epochs: int


_SGD = partial(torch.optim.SGD, lr=0.01)
_ADAM = partial(torch.optim.Adam, lr=0.01, betas=(0.9, 0.999), eps=1e-8, fused=True)
PRESETS: dict[Architecture, OhtaPreset] = {
    "alexnet": OhtaPreset(alexnet, _SGD, batch=32, epochs=500),
    "googlenet": OhtaPreset(googlenet, _SGD, batch=32, epochs=500),
    "resnet152": OhtaPreset(resnet152, _ADAM, batch=12, epochs=2000),
}


_SETTLING_BATCHES = 3


@dataclass(frozen=True, slots=True)
class OhtaRecipe(MdeRecipe):
    """One of the paper's networks from random weights, beside the starter's compact ones."""

    architecture: Architecture = field(kw_only=True)

    def steps(self, slices: int) -> int:
        preset = PRESETS[self.architecture]
        return math.ceil((self.epochs or preset.epochs) * slices / preset.batch)

    def fit(
        self, starter: Bundle, examples: Sequence[SliceExample], rehearsal: Sequence[SliceExample]
    ) -> MdeModel:
        seed_training(self.seed)
        rng = np.random.default_rng(self.seed)
        model, steps = MdeModel.compact_of(starter), self.steps(len(examples))
        classifier = _fit_classifier(PRESETS[self.architecture], rng, examples, steps)
        return replace(model, classifier=classifier)


def _fit_classifier(
    preset: OhtaPreset, rng: np.random.Generator, examples: Sequence[SliceExample], steps: int
) -> nn.Module:
    def loss(logits: Tensor, patterns: Tensor) -> Tensor:
        return functional.cross_entropy(logits.float(), patterns)

    network = preset.build(1, len(PATTERNS))
    batches = (paper_batch(rng, draw) for draw in shuffled(rng, examples, preset.batch))
    for _ in descend(network, loss, batches, preset.optimiser(network.parameters()), steps):
        pass
    # At the paper's constant rates, running statistics lag far behind the weights.
    settling = (next(batches) for _ in range(min(steps, _SETTLING_BATCHES)))
    torch.optim.swa_utils.update_bn(settling, network)
    return network
