"""One fit on a site's cases, starting from the starter."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from myopolar.domain.mde import PATTERNS
from myopolar.imaging.mde.locating import CELL_MM, locate
from myopolar.inference.bundle import Bundle
from myopolar.inference.manifest import Architecture
from myopolar.inference.mde.scoring import Networks
from myopolar_train.device import seed_training
from myopolar_train.mde.batches import Example, examples_of, paper_batch
from myopolar_train.mde.cases import Case
from myopolar_train.mde.fitting import BATCH, descend, fit_locator, fit_reader, shuffled
from myopolar_train.mde.model import Model
from myopolar_train.mde.networks.paper import PRESETS, Preset

_REHEARSED = 4  # simulated slices a batch, which keep what the site's slices do not show
_EPOCHS = 30
_MOST_STEPS = 1500  # by default, which bounds the time that a large folder takes
_SETTLING_BATCHES = 3


@dataclass(frozen=True, slots=True)
class Recipe:
    """`epochs` defaults to the architecture's own."""

    architecture: Architecture = "compact"
    epochs: int | None = None
    folds: int = 5
    seed: int = 0

    def steps(self, slices: int) -> int:
        if preset := PRESETS.get(self.architecture):
            return math.ceil((self.epochs or preset.epochs) * slices / preset.batch)
        steps = math.ceil((self.epochs or _EPOCHS) * slices / (BATCH - _REHEARSED))
        return steps if self.epochs else min(steps, _MOST_STEPS)


def decoy(case: Case, own: Sequence[Example], networks: Networks) -> Example:
    """The likeliest place that is not the ventricle, such as a kidney, as a nondiagnostic slice.

    Without these, a reader that has seen only real hearts takes any real organ for one.
    """
    [votes] = networks.locator(np.stack([example.overview for example in own])[:, None])
    middle = len(own) // 2
    ring = own[middle].ring
    rows_mm, columns_mm = np.indices(votes.shape[2:]) * CELL_MM
    near = np.hypot(rows_mm - ring.row_mm, columns_mm - ring.column_mm) < 2 * ring.radius_mm + 10
    votes[:, 0, near] = -30
    found = examples_of(replace(case, masks=None), locate(votes))[middle]
    apart_mm = np.hypot(found.ring.row_mm - ring.row_mm, found.ring.column_mm - ring.column_mm)
    # A tight crop has no other place.
    return replace(found, pattern="nondiagnostic") if apart_mm > ring.radius_mm else own[middle]


def tune(
    starter: Bundle, examples: Sequence[Example], rehearsal: Sequence[Example], recipe: Recipe
) -> Model:
    """Fine-tune the compact networks, or train one of the paper's from random weights."""
    seed_training(recipe.seed)
    rng = np.random.default_rng(recipe.seed)
    model, steps = Model.compact_of(starter), recipe.steps(len(examples))
    if preset := PRESETS.get(recipe.architecture):
        return Model(model.locator, model.reader, _fit_classifier(preset, rng, examples, steps))

    def mixed(own: Sequence[Example]) -> Iterator[list[Example]]:
        draws = shuffled(rng, own, BATCH - _REHEARSED), shuffled(rng, rehearsal, _REHEARSED)
        return map(list.__add__, *draws)

    if outlined := [example for example in examples if example.mask is not None]:
        fit_locator(model.locator, rng, mixed(outlined), math.ceil(steps / 4), 1e-3)
    fit_reader(model.reader, rng, mixed(examples), steps, 1e-3)
    return model


def _fit_classifier(
    preset: Preset, rng: np.random.Generator, examples: Sequence[Example], steps: int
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
