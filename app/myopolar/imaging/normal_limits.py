"""Normal limits, and how a map compares with them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from myopolar.domain.study import Floats
from myopolar.imaging.segments import NODE_WEIGHTS, Flags, segment_values

# 200 nodes that each stand for an equal share of the myocardium.
_EVEN_NODES = np.searchsorted(np.cumsum(NODE_WEIGHTS), (np.arange(200) + 0.5) / 200)
# The 60th to 90th percentiles: above a defect of half the wall, below a hot spot.
_HEALTHY_BAND = slice(120, 180)
# A few near-identical normal maps must not make every small difference a defect.
_LEAST_DEVIATION = 0.02


def healthy_level(nodes: Floats) -> Floats:
    """(..., 460) to (..., 1): the uptake of the well-perfused wall. Steadier than the maximum."""
    ordered = np.sort(nodes[..., _EVEN_NODES], axis=-1)
    level: Floats = ordered[..., _HEALTHY_BAND].mean(axis=-1, keepdims=True)
    return level


def scale_to(template: Floats, nodes: Floats) -> Floats:
    """Bring maps to the scale on which their healthy wall lies on the template's shape."""
    shape = template / template.mean(axis=-1, keepdims=True)
    return nodes / healthy_level(nodes / shape)


@dataclass(frozen=True, slots=True, eq=False)
class NormalLimits:
    """One group's normal uptake, or with a leading axis, the limits of each map of a batch."""

    mean: Floats  # (..., 460)
    deviation: Floats  # (..., 460), mean absolute
    segment_deviation: Floats  # (..., 17)
    segmental: Flags | bool  # for maps that came as 17 segments

    @classmethod
    def fit(cls, normal_maps: Floats, segmental: bool) -> Self:
        """The limits of (n, 460) normal maps, each on any scale."""
        template = (normal_maps / healthy_level(normal_maps)).mean(axis=0)
        scaled = scale_to(template, normal_maps)
        mean = scaled.mean(axis=0)
        return cls(
            mean,
            np.abs(scaled - mean).mean(axis=0).clip(_LEAST_DEVIATION),
            np.abs(segment_values(scaled - mean, segmental)).mean(axis=0).clip(_LEAST_DEVIATION),
            segmental,
        )

    @classmethod
    def stack(cls, each: Sequence["NormalLimits"]) -> Self:
        return cls(
            np.array([limits.mean for limits in each]),
            np.array([limits.deviation for limits in each]),
            np.array([limits.segment_deviation for limits in each]),
            np.array([limits.segmental for limits in each]),
        )
