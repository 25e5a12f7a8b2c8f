"""Augmented batches for each network, drawn from labelled slices."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from myopolar.domain.mde import PATTERNS, MdePattern
from myopolar.domain.study import Floats
from myopolar.imaging.mde import resampling
from myopolar.imaging.mde.locating import CELL_MM, OVERVIEW_MM, TYPICAL_RADIUS_MM, overview
from myopolar.imaging.mde.resampling import Ring
from myopolar_train.core.mri_cases import Masks, MriCase, ring_of

UNKNOWN = -100  # the label that PyTorch's cross-entropy skips

_WINDOW = 56  # pixels of an overview
_OFF_TARGET = 0.04


@dataclass(frozen=True, slots=True, eq=False)
class SliceExample:
    """One slice, with what its stack says of it."""

    image: NDArray[np.float32]
    overview: NDArray[np.float32]
    spacing_mm: tuple[float, float]
    ring: Ring
    levels: resampling.Levels
    pattern: MdePattern
    mask: Masks | None


def examples_of(case: MriCase, found: Sequence[Ring] | None = None) -> list[SliceExample]:
    """The case's slices. A slice's ring comes from its mask, or else from `found`."""
    stack = case.stack
    masks = [None] * len(case.patterns) if case.masks is None else list(case.masks)
    drawn = [None if mask is None else ring_of(mask, stack.spacing_mm) for mask in masks]
    rings = [ring or (found or [])[index] for index, ring in enumerate(drawn)]
    levels = resampling.stack_levels(resampling.unroll(stack, rings))
    slices = zip(stack.pixels, overview(stack), rings, case.patterns, masks, strict=True)
    return [
        SliceExample(image, coarse, stack.spacing_mm, ring, levels, pattern, mask)
        for image, coarse, ring, pattern, mask in slices
    ]


def locator_batch(rng: np.random.Generator, examples: Iterable[SliceExample]) -> tuple[Tensor, ...]:
    """Turned and zoomed windows, and for each cell the way to the ventricle and its radius."""
    steps_mm = np.indices((_WINDOW, _WINDOW)) * OVERVIEW_MM
    cells = np.indices((_WINDOW // 4, _WINDOW // 4))
    images, targets = [], []
    for example in examples:
        zoom = rng.uniform(0.85, 1.18)
        warp = any_warp(rng) / zoom
        # Half of a large field of view holds no heart, and must be learnt too.
        wide = example.overview.size > 2 * _WINDOW**2 and rng.random() < 0.3
        centre_mm = _WINDOW * OVERVIEW_MM / 2 + rng.uniform(-1, 1, 2) * (150 if wide else 50)
        at_mm = placed(steps_mm - centre_mm[:, None, None], warp, example.ring)
        image = resampling.sample(example.overview, (OVERVIEW_MM, OVERVIEW_MM), at_mm)
        images.append(image[None] * rng.uniform(0.75, 1.25))
        size = np.log(zoom * example.ring.radius_mm / TYPICAL_RADIUS_MM)
        targets.append(
            [*(centre_mm[:, None, None] / CELL_MM - cells), np.full_like(cells[0], size, float)]
        )
    return _floats(images), _floats(targets)


def reader_batch(rng: np.random.Generator, examples: Iterable[SliceExample]) -> tuple[Tensor, ...]:
    """Ventricles unrolled about slightly wrong rings, their patterns and their tissues."""
    signals, levels, patterns, tissues = [], [], [], []
    for example in examples:
        ring, pattern = example.ring, example.pattern
        offsets_mm = resampling.ray_points(Ring(0, 0, ring.radius_mm * rng.lognormal(0, 0.08)))
        miss_mm = rng.normal(0, rng.choice([1, 1.5, 3.5]), 2)
        if astray := rng.random() < _OFF_TARGET:  # a view with no ventricle is unreadable
            miss_mm *= (ring.radius_mm + rng.uniform(10, 70)) / np.hypot(*miss_mm)
            pattern = "nondiagnostic"
        at_mm = placed(offsets_mm + miss_mm[:, None, None], any_warp(rng), ring)
        signal, guessed = disturbed(rng, example, offsets_mm, at_mm)
        signals.append(signal)
        levels.append(guessed)
        if rng.random() < (0.7 if astray else 0.1):  # as in a stack of one slice
            levels[-1] = tuple(resampling.slice_levels(signals[-1][None])[0])
        patterns.append(PATTERNS.index(pattern))
        if example.mask is None or pattern == "nondiagnostic":
            tissues.append(np.full_like(signal[:, ::2], UNKNOWN))
        else:
            tissues.append(resampling.sample(example.mask, example.spacing_mm, at_mm[..., ::2], 0))
    channels = resampling.ray_channels(np.array(signals), np.array(levels))
    channels *= rng.lognormal(0, 0.1, (len(channels), 1, 1, 1))
    return _floats(channels), torch.tensor(patterns), _floats(tissues).long()


def disturbed(
    rng: np.random.Generator, example: SliceExample, offsets_mm: Floats, at_mm: Floats
) -> tuple[Floats, tuple[float, ...]]:
    """The signal at these points with more shading and noise, and slightly wrong levels."""
    signal = resampling.sample(example.image, example.spacing_mm, at_mm)
    blood, contrast = example.levels
    shading = np.tensordot(rng.normal(0, 0.003, 2), offsets_mm, 1)
    noise = rng.standard_normal(signal.shape) * rng.uniform(0, 0.09) * rng.integers(2)
    levels = blood + contrast * rng.normal(0, 0.12), contrast * rng.lognormal(0, 0.15)
    return signal + contrast * (shading + noise), levels


def _turn(angle: float) -> Floats:
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])


def any_warp(rng: np.random.Generator) -> Floats:
    """Any rotation, mirrored half the time, with a slight stretch."""
    stretch = rng.lognormal(0, 0.05)
    axes = np.diag([stretch * rng.choice([-1, 1]), 1 / stretch])
    return np.asarray(_turn(rng.uniform(0, 2 * np.pi)) @ axes @ _turn(rng.uniform(0, np.pi)))


def placed(offsets_mm: Floats, warp: Floats, ring: Ring) -> Floats:
    """Points (2, ...) about the origin, warped and moved to the ring's centre."""
    return np.asarray(np.tensordot(warp, offsets_mm, 1) + np.reshape(ring[:2], (2, 1, 1)))


def _floats(arrays: object) -> Tensor:
    return torch.from_numpy(np.array(arrays, np.float32))
