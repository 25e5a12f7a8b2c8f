"""Fitting each network."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from tqdm import tqdm

from myopolar.domain.mde import ENHANCED, PATTERNS
from myopolar_train.device import training_device
from myopolar_train.mde.batches import UNKNOWN, Example, locator_batch, reader_batch
from myopolar_train.mde.cases import Tissue
from myopolar_train.mde.networks.compact import Locator, Reader

BATCH = 16

_ENHANCED = [PATTERNS.index(pattern) for pattern in ENHANCED]
_NONE, _NONDIAGNOSTIC = PATTERNS.index("none"), PATTERNS.index("nondiagnostic")


def shuffled(
    rng: np.random.Generator, examples: Sequence[Example], size: int
) -> Iterator[list[Example]]:
    """Batches without end, one epoch after another."""
    order: list[int] = []
    while True:
        while len(order) < size:
            order += rng.permutation(len(examples)).tolist()
        yield [examples[order.pop()] for _ in range(size)]


def fit_locator(
    network: Locator,
    rng: np.random.Generator,
    draws: Iterator[list[Example]],
    steps: int,
    rate: float,
) -> None:
    """Teach the cells near the ventricle to point at it."""
    batches = (locator_batch(rng, draw) for draw in draws)
    _one_cycle(network, _locator_loss, batches, steps, rate)


def fit_reader(
    network: Reader,
    rng: np.random.Generator,
    draws: Iterator[list[Example]],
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
