"""A penalty that keeps a territory's probability from falling as its defect deepens.

The best fit to the simulator does fall at times. Lowering a bright segment lowers the healthy
level of its map and its ring, so that a doubtful patch beside it looks less low.
"""

from collections.abc import Iterator

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from myopolar.domain.anatomy import NODES, SEGMENTS, VESSELS
from myopolar.domain.study import Floats
from myopolar.imaging.network_input import Inputs, network_input
from myopolar.imaging.normal_limits import scale_to
from myopolar.imaging.segments import IN_TERRITORY, segments_to_grid
from myopolar_train.simulation.maps.fields import Draw, soften

_PAIRS = 48
_WEIGHT = 3.0  # four times this leaves fewer falls, and costs 0.4 points of LCx agreement
_KEPT = 0.6  # the chance that a pair which fell is tried again; such pairs are rare


def penalties(
    network: nn.Module, inputs: Inputs, rng: Generator, scaled: Floats, normal: Floats
) -> Iterator[Tensor]:
    """One for each step of training, on defects put into (n, 460) maps with these normal means."""

    def logits(maps: Floats, means: Floats) -> Tensor:
        channels = network_input(inputs, scale_to(means, maps), means)
        whole, territories, _ = network(torch.from_numpy(channels))
        return torch.minimum(territories, whole[:, None])  # as in a report

    # A probability near 0 or 1 hardly moves, so doubtful territories are drawn most.
    with torch.no_grad():
        chances = logits(scaled, normal).sigmoid().double().numpy().ravel()
    doubt = chances * (1 - chances)
    draw, fell = Draw(rng, _PAIRS), np.zeros(_PAIRS, bool)
    chosen, outlines = np.zeros(_PAIRS, int), np.zeros((_PAIRS, NODES))
    while True:
        again = fell & draw.chance(_KEPT).ravel()
        chosen = np.where(again, chosen, rng.choice(len(doubt), _PAIRS, p=doubt / doubt.sum()))
        rows, vessels = np.divmod(chosen, len(VESSELS))
        outlines = np.where(again[:, None], outlines, _outlines(draw, IN_TERRITORY[vessels]))
        depth = draw.chance(0.5) * draw.skewed(0.4)
        depths = np.stack([depth, depth + draw.uniform(0.04, 0.16)])[..., 0]
        maps = (scaled[rows] * (1 - depths * outlines)).reshape(-1, NODES)
        both = logits(maps, np.tile(normal[rows], (2, 1))).view(2, _PAIRS, -1)
        shallow, deep = both[:, np.arange(_PAIRS), vessels]
        # Weighed as a fall in probability, with no gradient to reward a flight to certainty.
        slope = (shallow.sigmoid() * (-deep).sigmoid()).detach()
        falls = slope * (shallow - deep).relu()
        fell = falls.detach().numpy() > 0.005
        yield _WEIGHT * falls.mean()


def _outlines(draw: Draw, territories: Floats) -> Floats:
    """(n, 460): any of a territory's segments, mostly one or two, with sharp or soft edges."""
    rank = (draw.rng.random((draw.n, SEGMENTS)) - territories).argsort(axis=1).argsort(axis=1)
    outline = segments_to_grid(territories * (rank < draw.rng.geometric(0.6, (draw.n, 1))) * 1.0)
    return np.where(draw.chance(0.75), outline, soften(outline)).reshape(-1, NODES)
