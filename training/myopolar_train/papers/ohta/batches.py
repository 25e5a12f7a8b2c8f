"""The paper's augmentation (Appendix E3), on the training device so that a GPU does not wait."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from myopolar.domain.mde import PATTERNS
from myopolar.imaging.mde import resampling
from myopolar.imaging.mde.resampling import PAPER_SIDE, Ring
from myopolar_train.core.fitting import training_device
from myopolar_train.models.mde.batches import SliceExample

_TURN = math.radians(14)
_ZOOMS = (0.8, 1.2)
_CROP_PIXELS = 16  # each way, as when 224 are cut from 256
_WIDE_SIDE = 392  # holds every crop, at any turn and zoom


def paper_batches(
    examples: Sequence[SliceExample], size: int, seed: int
) -> Iterator[tuple[Tensor, Tensor]]:
    """Images and patterns without end: flipped vertically, turned, zoomed and cropped."""
    device = training_device()
    generator = torch.Generator(device).manual_seed(seed)
    wide = torch.from_numpy(np.stack([*map(_wide_square, examples)])).to(device)
    patterns = torch.tensor([PATTERNS.index(e.pattern) for e in examples], device=device)
    order = patterns[:0]
    while True:
        while len(order) < size:
            epoch = torch.randperm(len(examples), generator=generator, device=device)
            order = torch.cat([order, epoch])
        rows, order = order[:size], order[size:]
        draws = torch.rand(5, size, generator=generator, device=device)
        yield _warped(wide[rows].float(), 2 * draws - 1), patterns[rows]


def _wide_square(example: SliceExample) -> NDArray[np.float16]:
    """As the service samples and scales a slice, with a margin."""
    offsets_mm = resampling.square_points(Ring(0, 0, 0), _WIDE_SIDE) * _WIDE_SIDE / PAPER_SIDE
    at_mm = offsets_mm + np.reshape(example.ring[:2], (2, 1, 1))
    signal = resampling.sample(example.image, example.spacing_mm, at_mm)
    return resampling.standardise(signal[None], np.array([example.levels])).astype(np.float16)


def _warped(wide: Tensor, draws: Tensor) -> Tensor:
    """`draws` is (5, images), from -1 to 1. All 0 gives the square that the service reads."""
    flip, turn, zoom, *crop = draws
    up = torch.where(flip < 0, -1, 1)
    cos, sin = torch.cos(_TURN * turn), torch.sin(_TURN * turn)
    reach = PAPER_SIDE / _WIDE_SIDE / (_ZOOMS[0] + (_ZOOMS[1] - _ZOOMS[0]) * (zoom + 1) / 2)
    warps = (reach * torch.stack([cos, -sin * up, sin, cos * up])).T.reshape(-1, 2, 2)
    shifts = warps @ torch.stack(crop, 1)[..., None] * (2 * _CROP_PIXELS / PAPER_SIDE)
    shape = [len(wide), 1, PAPER_SIDE, PAPER_SIDE]
    grid = functional.affine_grid(torch.cat([warps, shifts], 2), shape, align_corners=False)
    return functional.grid_sample(wide, grid, align_corners=False)
