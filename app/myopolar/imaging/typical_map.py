"""How far the typical one of many maps lies from normal, or from earlier ones.

A camera changes every map in the same way, while disease lowers different segments in each
patient. So the typical map is each segment's median, which disease hardly moves. The medians come
from histograms, because a map can be added to those and taken out again exactly.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from myopolar.domain.anatomy import SEGMENTS
from myopolar.domain.study import Floats
from myopolar.imaging.normal_limits import NormalLimits
from myopolar.imaging.segments import segment_values

Histograms = NDArray[np.int32]  # (17, bins)

LEAST_MAPS = 30
PLAIN_SHIFT = 2  # per cent: chance and disease seldom give this distance
_REACH = 40  # per cent either way, in bins of one
_BINS = 2 * _REACH + 1
_HEALTHY = slice(8, 15)  # of the segments in rising order: above a defect, below a hot spot
_MEDIAN_ERROR = 1.253 / 1.349  # of a normal distribution, in interquartile ranges over root n


class Typical(NamedTuple):
    """The typical one of some maps."""

    segments: Floats  # (17,), in per cent over normal uptake
    by_chance: float  # the variance of a segment, from the maps being so few


class Shift(NamedTuple):
    """One typical map against another, in per cent of normal uptake."""

    distance: float  # the root mean square over the segments, less what chance alone would give
    segment: int  # the one that has moved most
    moved: float  # that segment


NORMAL = Typical(np.zeros(SEGMENTS), 0)


def departure(uptake: Sequence[float], limits: NormalLimits) -> bytes:
    """Each segment's bin, by its uptake over normal once the healthy wall is matched."""
    relative = np.asarray(uptake) / segment_values(limits.mean, limits.segmental)
    per_cent = 100 * (relative / np.sort(relative)[_HEALTHY].mean() - 1)
    bins: NDArray[np.uint8] = (per_cent.round().clip(-_REACH, _REACH) + _REACH).astype(np.uint8)
    return bins.tobytes()


def histograms(departures: Sequence[bytes]) -> Histograms:
    """How many of the maps fall in each bin of each segment."""
    bins = np.frombuffer(b"".join(departures), np.uint8).reshape(-1, SEGMENTS)
    counts = np.bincount((bins + _BINS * np.arange(SEGMENTS)).ravel(), minlength=SEGMENTS * _BINS)
    return counts.astype(np.int32).reshape(SEGMENTS, _BINS)


def typical(counts: Histograms) -> Typical | None:
    """None for too few maps."""
    if (maps := int(counts[0].sum())) < LEAST_MAPS:
        return None
    through = counts.cumsum(axis=1)
    ranks = maps * np.array([0.25, 0.5, 0.75])
    bins = (through[:, :, None] < ranks).sum(axis=1)  # (17, 3)
    beyond = np.take_along_axis(through, bins, 1) - ranks
    low, median, high = (bins - beyond / np.take_along_axis(counts, bins, 1)).T
    return Typical(
        median + 0.5 - _REACH, np.mean((_MEDIAN_ERROR * (high - low)) ** 2).item() / maps
    )


def pooled(each: Sequence[Typical]) -> Typical:
    """The mean of several, in which the surer ones weigh more."""
    weights = [1 / one.by_chance for one in each]
    return Typical(np.average([one.segments for one in each], 0, weights), 1 / sum(weights))


def shift(of: Typical, against: Typical = NORMAL) -> Shift:
    """A difference that is the same in every segment is none, since a map has no scale."""
    apart = of.segments - against.segments
    moved = apart - np.median(apart)
    most = int(np.abs(moved).argmax())
    distance = max(float(apart.var()) - of.by_chance - against.by_chance, 0) ** 0.5
    return Shift(round(distance, 2), most + 1, float(moved[most]))
