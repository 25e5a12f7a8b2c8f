"""The training loop, the device that it runs on, and its seeds."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits
from tqdm import tqdm


def training_device() -> torch.device:
    """A GPU where there is one. `CUDA_VISIBLE_DEVICES` chooses among them, or hides them."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def seed_training(seed: int) -> None:
    """Fix the starting weights and the order of batches, on every device."""
    torch.manual_seed(seed)
    torch.backends.cudnn.deterministic = True


# A network's input, and the truth of the map, its territories and its segments.
Batch = tuple[Tensor, Sequence[Tensor]]

_LOSS_WEIGHTS = (1.0, 1.5, 2.0)


@contextmanager
def _short_products() -> Iterator[None]:
    """Multiply matrices in bfloat16 where the processor can, which halves the time of a step."""
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("medium")
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(before)


def fit(
    network: nn.Module,
    batches: Iterable[Batch],
    steps: int,
    learning_rate: float,
    title: str,
    penalties: Iterator[Tensor] | None = None,
) -> None:
    """Take one step of AdamW on each of `steps` batches, on a one-cycle schedule.

    Each step adds the next of `penalties` to the loss.
    """
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, learning_rate, total_steps=steps, pct_start=0.1, cycle_momentum=False
    )

    def update() -> None:
        if penalties:
            torch.autograd.backward(next(penalties))
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimiser.step()
        schedule.step()

    descend(network, batches, steps, update, title)


@_short_products()
def descend(
    network: nn.Module,
    batches: Iterable[Batch],
    steps: int,
    update: Callable[[], object],
    title: str,
) -> None:
    """For each of `steps` batches, find the gradients of the cross-entropy and call `update`."""
    progress = tqdm(range(steps), title, leave=None, disable=None)
    for _, (maps, truths) in zip(progress, batches, strict=False):
        losses = [
            weight * binary_cross_entropy_with_logits(logits, truth)
            for weight, logits, truth in zip(_LOSS_WEIGHTS, network(maps), truths, strict=False)
        ]
        network.zero_grad()
        torch.autograd.backward(losses)
        update()
