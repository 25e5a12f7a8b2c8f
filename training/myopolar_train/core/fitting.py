"""The one training loop: its device, seeds, progress, early stopping and resuming."""

import copy
import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from hashlib import sha256
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler, OneCycleLR
from tqdm import tqdm

_SAVE_EVERY_S = 60
# Emulated, it is several times slower than single precision.
CPU_HAS_BFLOAT16 = torch.cpu._is_avx512_bf16_supported()


def training_device() -> torch.device:
    """A GPU where there is one. `CUDA_VISIBLE_DEVICES` chooses among them, or hides them."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def device_of(network: nn.Module) -> torch.device:
    """Where its weights are."""
    return next(network.parameters()).device


def seed_training(seed: int) -> None:
    """Fix the starting weights and the order of batches, on every device."""
    torch.manual_seed(seed)
    torch.backends.cudnn.deterministic = True


def fingerprint(*settings: object) -> str:
    """A checkpoint's name, from all that shapes its run, so that none goes on from another's."""
    described = repr((version("myopolar"), training_device(), *settings))
    return sha256(described.encode()).hexdigest()[:16]


def one_cycle(optimiser: Optimizer, rate: float, steps: int) -> LRScheduler:
    """Up to `rate` in a tenth of the steps, then down. PyTorch cannot rise in a single step."""
    return OneCycleLR(optimiser, rate, max(steps, 11), pct_start=0.1, cycle_momentum=False)


class EarlyStopping(NamedTuple):
    """Keep the weights that had the lowest `loss` on cases which are not trained on."""

    loss: Callable[[], Tensor]
    every: int  # steps


def descend(
    network: nn.Module,
    batches: Iterable[Sequence[Any]],
    loss: Callable[..., Tensor],
    optimiser: Optimizer,
    steps: int,
    title: str,
    *,
    schedule: LRScheduler | None = None,
    longest_gradient: float | None = None,
    images: bool = False,
    stopping: EarlyStopping | None = None,
    checkpoint: Path | None = None,
) -> None:
    """Take a step on `loss(*batch)` for each of `steps` batches, on the network's device.

    A convolutional network runs faster if it is said to read `images`.
    A run that is given the `checkpoint` of an interrupted one goes on from it. It ends on the same
    weights, if its batches come from a generator of their own.
    """
    device = device_of(network)
    run = _Run(network, optimiser, schedule)
    with _channels_last(network) if images else nullcontext():
        if checkpoint and checkpoint.exists():
            run.load(checkpoint)
        elif stopping:
            run.validate(stopping)
        saved_at = time.monotonic()
        left = islice(batches, run.step, steps)
        for batch in tqdm(left, title, steps, leave=None, disable=None, initial=run.step):
            with _half_precision(device) if images else nullcontext():
                value = loss(*(p.to(device) if isinstance(p, Tensor) else p for p in batch))
            run.update(value, longest_gradient)
            if stopping and run.step % stopping.every == 0:
                run.validate(stopping)
            if checkpoint and time.monotonic() - saved_at >= _SAVE_EVERY_S:
                run.save(checkpoint)
                saved_at = time.monotonic()
    if checkpoint:
        optimiser.state.clear()  # twice the size of the weights, and of no more use
        run.save(checkpoint)
    if stopping:
        network.load_state_dict(run.best)


class _Run:
    """All that changes from one step to the next."""

    def __init__(
        self, network: nn.Module, optimiser: Optimizer, schedule: LRScheduler | None
    ) -> None:
        self.network, self.optimiser, self.schedule = network, optimiser, schedule
        self.step, self.lowest = 0, math.inf
        self.best: dict[str, Tensor] = {}
        self._parts = [part for part in (network, optimiser, schedule) if part is not None]
        self._random = torch.cuda if device_of(network).type == "cuda" else torch

    def update(self, loss: Tensor, longest_gradient: float | None) -> None:
        if not loss.isfinite():  # one such step would leave every weight NaN
            raise FloatingPointError(f"The loss is {loss.item()} at step {self.step + 1}.")
        self.optimiser.zero_grad()
        torch.autograd.backward(loss)
        if longest_gradient:
            nn.utils.clip_grad_norm_(self.network.parameters(), longest_gradient)
        self.optimiser.step()
        if self.schedule:
            self.schedule.step()
        self.step += 1

    @torch.no_grad()
    def validate(self, stopping: EarlyStopping) -> None:
        self.network.eval()
        if (loss := stopping.loss().item()) < self.lowest or not self.best:
            self.lowest, self.best = loss, copy.deepcopy(self.network.state_dict())
        self.network.train()

    def save(self, path: Path) -> None:
        parts = [part.state_dict() for part in self._parts]
        state = (self.step, self.lowest, self.best, self._random.get_rng_state(), parts)
        path.parent.mkdir(parents=True, exist_ok=True)
        torch.save(state, unfinished := path.with_suffix(".part"))
        unfinished.replace(path)

    def load(self, path: Path) -> None:
        self.step, self.lowest, self.best, random, parts = torch.load(path, "cpu")
        self._random.set_rng_state(random)
        for part, state in zip(self._parts, parts, strict=True):
            part.load_state_dict(state)


def _half_precision(device: torch.device) -> torch.autocast:
    native = (
        torch.cuda.is_bf16_supported(including_emulation=False)
        if device.type == "cuda"
        else CPU_HAS_BFLOAT16
    )
    return torch.autocast(device.type, torch.bfloat16, enabled=native)


@contextmanager
def _channels_last(network: nn.Module) -> Iterator[None]:
    network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    try:
        yield
    finally:
        network.zero_grad()
        network.to(memory_format=torch.contiguous_format)  # type: ignore[call-overload]


# A network's input, and the truth of the map, its territories and its segments.
Batch = tuple[Tensor, Sequence[Tensor]]

_LOSS_WEIGHTS = (1.0, 1.5, 2.0)


def map_loss(network: nn.Module, maps: Tensor, truths: Sequence[Tensor]) -> Tensor:
    """The cross-entropy of each output that a network of polar maps has a truth for."""
    outputs = zip(_LOSS_WEIGHTS, network(maps), truths, strict=False)
    losses = [weight * binary_cross_entropy_with_logits(z, truth) for weight, z, truth in outputs]
    return torch.stack(losses).sum()


@contextmanager
def short_products() -> Iterator[None]:
    """Multiply matrices in bfloat16 where the processor can, which halves the time of a step."""
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("medium")
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(before)


@short_products()
def fit(
    network: nn.Module,
    batches: Iterable[Batch],
    steps: int,
    learning_rate: float,
    title: str,
    penalties: Iterator[Tensor] | None = None,
) -> None:
    """Train a network of polar maps with AdamW, on a one-cycle schedule.

    Each step adds the next of `penalties` to the loss.
    """

    def loss(maps: Tensor, truths: Sequence[Tensor]) -> Tensor:
        return map_loss(network, maps, truths) + (next(penalties) if penalties else 0)

    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    schedule = one_cycle(optimiser, learning_rate, steps)
    descend(network, batches, loss, optimiser, steps, title, schedule=schedule, longest_gradient=1)
