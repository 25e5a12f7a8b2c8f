"""Training the locator and the reader, and fine-tuning them on a site's slices."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from myopolar.domain.mde import ENHANCED, PATTERNS
from myopolar.imaging.mde.locating import CELL_MM, locate
from myopolar.inference.bundle import Bundle
from myopolar.inference.manifest import Architecture
from myopolar.inference.mde.scoring import Networks
from myopolar_train.core.fitting import descend, seed_training, training_device
from myopolar_train.core.mri_cases import MriCase, Tissue
from myopolar_train.models.mde.batches import (
    UNKNOWN,
    SliceExample,
    examples_of,
    locator_batch,
    reader_batch,
)
from myopolar_train.models.mde.networks import Locator, MdeModel, Reader

BATCH = 16

ADAMW = partial(torch.optim.AdamW, weight_decay=0.03, fused=True)
_ENHANCED = [PATTERNS.index(pattern) for pattern in ENHANCED]
_NONE, _NONDIAGNOSTIC = PATTERNS.index("none"), PATTERNS.index("nondiagnostic")


def shuffled(
    rng: np.random.Generator, examples: Sequence[SliceExample], size: int
) -> Iterator[list[SliceExample]]:
    """Batches without end, one epoch after another."""
    order: list[int] = []
    while True:
        while len(order) < size:
            order += rng.permutation(len(examples)).tolist()
        yield [examples[order.pop()] for _ in range(size)]


def fit_locator(
    network: Locator,
    rng: np.random.Generator,
    draws: Iterator[list[SliceExample]],
    steps: int,
    rate: float,
    checkpoint: Path | None = None,
) -> None:
    """Teach the cells near the ventricle to point at it."""
    batches = (locator_batch(rng, draw) for draw in draws)
    fit_slices(network, batches, _locator_loss, partial(ADAMW, lr=rate), steps, checkpoint)


def fit_reader(
    network: Reader,
    rng: np.random.Generator,
    draws: Iterator[list[SliceExample]],
    steps: int,
    rate: float,
    checkpoint: Path | None = None,
) -> None:
    """Teach the patterns, and the tissues wherever a slice has a mask."""
    batches = (reader_batch(rng, draw) for draw in draws)
    fit_slices(network, batches, reader_loss, partial(ADAMW, lr=rate), steps, checkpoint)


def fit_slices(
    network: nn.Module,
    batches: Iterator[tuple[Tensor, ...]],
    loss: Callable[..., Tensor],
    optimiser_of: Callable[..., torch.optim.Optimizer],
    steps: int,
    checkpoint: Path | None,
) -> None:
    """The rate rises over the first 5% of the steps, and falls to nothing over the last 70%.

    `loss` takes the network's output and a batch's truths. The network stays on the device.
    """
    optimiser = optimiser_of(network.to(training_device()).train().parameters())
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min((step + 1) / (0.05 * steps), 1, (1 - step / steps) / 0.7)
    )
    descend(
        network,
        batches,
        lambda images, *truths: loss(
            network(images.to(memory_format=torch.channels_last)), *truths
        ),
        optimiser,
        steps,
        type(network).__name__,
        schedule=schedule,
        images=True,
        checkpoint=checkpoint,
    )
    network.eval()


def _locator_loss(votes: Tensor, truth: Tensor) -> Tensor:
    votes = votes.float()
    nearness = torch.exp(-truth[:, :2].square().sum(1) / 1.2)
    found = functional.binary_cross_entropy_with_logits(votes[:, 0], nearness)
    errors = (votes[:, 1:] - truth).abs()
    placed = (errors.sum(1) + errors[:, 2]) * nearness
    return 30 * found + placed.sum() / (nearness.sum() + 1)


def reader_loss(output: tuple[Tensor, Tensor], patterns: Tensor, tissues: Tensor) -> Tensor:
    """Of the patterns' logits, and of the tissues' wherever those are known."""
    logits, tissue_logits = output[0].float(), output[1]
    known = tissues != UNKNOWN
    weights = logits.new_tensor([1, 1, 1.5, 3])
    each = functional.cross_entropy(tissue_logits, tissues, weights, reduction="none")
    scar, truth = tissue_logits.softmax(1)[:, Tissue.SCAR] * known, tissues == Tissue.SCAR
    dice = (2 * (scar * truth).sum() + 1) / (scar.sum() + truth.sum() + 1)
    named = functional.cross_entropy(logits, patterns)
    enhanced = logits[:, _ENHANCED].logsumexp(1) - logits[:, _NONE]
    seen = functional.binary_cross_entropy_with_logits(
        enhanced, (patterns != _NONE).float(), (patterns != _NONDIAGNOSTIC).float()
    )
    return 2 * each.mean() + 0.5 * (1 - dice) + 0.3 * named + 0.3 * seen


_REHEARSED = 4  # simulated slices a batch, which keep what the site's slices do not show
_EPOCHS = 10
_MOST_STEPS = 1500  # by default, which bounds the time that a large folder takes


@dataclass(frozen=True, slots=True)
class MdeRecipe:
    """How the starter's compact networks are fine-tuned. `epochs` defaults to the recipe's own."""

    architecture: Architecture = field(default="compact", init=False)
    epochs: int | None = None
    folds: int = 3
    seed: int = 0

    @property
    def rehearses(self) -> bool:
        """Whether simulated slices are mixed in."""
        return True

    def steps(self, slices: int) -> int:
        steps = math.ceil((self.epochs or _EPOCHS) * slices / (BATCH - _REHEARSED))
        return steps if self.epochs else min(steps, _MOST_STEPS)

    def fit(
        self,
        starter: Bundle,
        examples: Sequence[SliceExample],
        rehearsal: Sequence[SliceExample],
        checkpoints: Path | None = None,
    ) -> MdeModel:
        seed_training(self.seed)
        rng = np.random.default_rng(self.seed)
        model, steps = MdeModel.compact_of(starter), self.steps(len(examples))

        def mixed(own: Sequence[SliceExample]) -> Iterator[list[SliceExample]]:
            draws = shuffled(rng, own, BATCH - _REHEARSED), shuffled(rng, rehearsal, _REHEARSED)
            return map(list.__add__, *draws)

        if outlined := [example for example in examples if example.mask is not None]:
            saved = checkpoints and checkpoints / "locator.pt"
            fit_locator(model.locator, rng, mixed(outlined), math.ceil(steps / 4), 1e-3, saved)
        saved = checkpoints and checkpoints / "reader.pt"
        fit_reader(model.reader, rng, mixed(examples), steps, 1e-3, saved)
        return model


def decoy_example(case: MriCase, own: Sequence[SliceExample], networks: Networks) -> SliceExample:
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
