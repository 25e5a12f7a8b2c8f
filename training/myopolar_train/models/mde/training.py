"""Training the locator and the reader, and fine-tuning them on a site's slices."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from tqdm import tqdm

from myopolar.domain.mde import ENHANCED, PATTERNS
from myopolar.imaging.mde.locating import CELL_MM, locate
from myopolar.inference.bundle import Bundle
from myopolar.inference.manifest import Architecture
from myopolar.inference.mde.scoring import Networks
from myopolar_train.core.fitting import seed_training, training_device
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
) -> None:
    """Teach the cells near the ventricle to point at it."""
    batches = (locator_batch(rng, draw) for draw in draws)
    _one_cycle(network, _locator_loss, batches, steps, rate)


def fit_reader(
    network: Reader,
    rng: np.random.Generator,
    draws: Iterator[list[SliceExample]],
    steps: int,
    rate: float,
) -> None:
    """Teach the patterns, and the tissues wherever a slice has a mask."""
    batches = (reader_batch(rng, draw) for draw in draws)
    _one_cycle(network, _reader_loss, batches, steps, rate)


def descend(
    network: nn.Module,
    loss: Callable[..., Tensor],
    batches: Iterator[tuple[Tensor, ...]],
    optimiser: torch.optim.Optimizer,
    steps: int,
) -> Iterator[None]:
    """Yield after each step. `loss` takes the network's output and the batch's truths."""
    device = training_device().type
    halved = device == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16", False)
    network.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    for _ in tqdm(range(steps), type(network).__name__, leave=False, disable=None):
        images, *truths = (part.to(device) for part in next(batches))
        with torch.autocast(device, torch.bfloat16, enabled=halved):
            output = network(images.contiguous(memory_format=torch.channels_last))
        optimiser.zero_grad()
        torch.autograd.backward(loss(output, *truths))
        optimiser.step()
        yield
    network.to("cpu", memory_format=torch.contiguous_format).eval()  # type: ignore[call-overload]


def _one_cycle(
    network: nn.Module,
    loss: Callable[..., Tensor],
    batches: Iterator[tuple[Tensor, ...]],
    steps: int,
    rate: float,
) -> None:
    optimiser = torch.optim.AdamW(network.parameters(), rate, weight_decay=0.03, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min((step + 1) / (0.05 * steps), 1, (1 - step / steps) / 0.7)
    )
    for _ in descend(network, loss, batches, optimiser, steps):
        schedule.step()


def _locator_loss(votes: Tensor, truth: Tensor) -> Tensor:
    votes = votes.float()
    nearness = torch.exp(-truth[:, :2].square().sum(1) / 1.2)
    found = functional.binary_cross_entropy_with_logits(votes[:, 0], nearness)
    errors = (votes[:, 1:] - truth).abs()
    placed = (errors.sum(1) + errors[:, 2]) * nearness
    return 30 * found + placed.sum() / (nearness.sum() + 1)


def _reader_loss(output: tuple[Tensor, Tensor], patterns: Tensor, tissues: Tensor) -> Tensor:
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
_EPOCHS = 30
_MOST_STEPS = 1500  # by default, which bounds the time that a large folder takes


@dataclass(frozen=True, slots=True)
class MdeRecipe:
    """How the starter's compact networks are fine-tuned. `epochs` defaults to the recipe's own."""

    architecture: Architecture = field(default="compact", init=False)
    epochs: int | None = None
    folds: int = 5
    seed: int = 0

    def steps(self, slices: int) -> int:
        steps = math.ceil((self.epochs or _EPOCHS) * slices / (BATCH - _REHEARSED))
        return steps if self.epochs else min(steps, _MOST_STEPS)

    def fit(
        self, starter: Bundle, examples: Sequence[SliceExample], rehearsal: Sequence[SliceExample]
    ) -> MdeModel:
        seed_training(self.seed)
        rng = np.random.default_rng(self.seed)
        model, steps = MdeModel.compact_of(starter), self.steps(len(examples))

        def mixed(own: Sequence[SliceExample]) -> Iterator[list[SliceExample]]:
            draws = shuffled(rng, own, BATCH - _REHEARSED), shuffled(rng, rehearsal, _REHEARSED)
            return map(list.__add__, *draws)

        if outlined := [example for example in examples if example.mask is not None]:
            fit_locator(model.locator, rng, mixed(outlined), math.ceil(steps / 4), 1e-3)
        fit_reader(model.reader, rng, mixed(examples), steps, 1e-3)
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
