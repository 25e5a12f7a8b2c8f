"""Occlusion on held-out abnormal maps, with a searched threshold, and the paper's Figure 3."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import numpy as np
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Wedge
from matplotlib.ticker import PercentFormatter
from tqdm import tqdm

from myopolar.cohorts.measures import auc
from myopolar.domain.acquisition import Phase
from myopolar.domain.anatomy import SEGMENTS
from myopolar.domain.study import Floats
from myopolar.imaging.logistic import expit
from myopolar.imaging.normal_limits import NormalLimits, scale_to
from myopolar.imaging.occlusion import Occlusion
from myopolar.imaging.segments import SEGMENT_BOUNDS, SHARES, Flags
from myopolar.inference.perfusion.scoring import Forward, score
from myopolar_train.core.splits import Rows
from myopolar_train.papers.spier.maps import SingleMaps
from myopolar_train.papers.spier.published import INPUTS

# The paper does not say which side of its threshold is pathological. It is either a segment whose
# replacement leaves the map likely normal, or, as its Figure 2 reads, likely abnormal.
PAPER, PAPER_REVERSED = "paper", "paper-reversed"


@dataclass(frozen=True, slots=True, eq=False)
class SegmentDecisions:
    """One method's verdict on each segment."""

    auc: float  # over all segments of all maps
    positive: Flags  # (n, 17), each fold's at the threshold searched on the other folds
    threshold: float  # searched on all the maps


@dataclass(frozen=True, slots=True, eq=False)
class Localization:
    """On the n abnormal maps whose segments were read."""

    truth: Flags  # (n, 17)
    methods: dict[str, SegmentDecisions]

    def frequencies(self) -> dict[str, Floats]:
        """The share of maps in which each segment is labelled, then called by each method."""
        called = {method: calls.positive for method, calls in self.methods.items()}
        return {name: f.mean(axis=0) for name, f in [("labelled", self.truth), *called.items()]}


def search_threshold(scores: Floats, truth: Flags) -> float:
    """Of all the scores, the one from which calls agree most often with the truth."""
    candidates, which = np.unique(scores.ravel(), return_inverse=True)
    gains = np.bincount(which, np.where(truth.ravel(), 1, -1))
    return float(candidates[np.cumsum(gains[::-1])[::-1].argmax()])


def paper_occlusion(forward: Forward, maps: Floats, healthy: Floats) -> Floats:
    """(n, 17): the probability that each of (n, 460) maps is abnormal, with one segment replaced.

    Every node of the segment gets one value: the mean of those nodes over the `healthy` maps.
    All maps are first divided by their maxima. A border node goes with its larger share.
    """
    inside = SHARES.argmax(axis=0) == np.arange(SEGMENTS)[:, None]
    maps, healthy = (part / part.max(axis=1, keepdims=True) for part in (maps, healthy))
    means = inside @ healthy.mean(axis=0) / inside.sum(axis=1)
    replaced = np.where(inside, means[:, None], maps[:, None])
    [logits] = forward(replaced.reshape(-1, 1, maps.shape[1]).astype(np.float32))
    return expit(logits).reshape(-1, SEGMENTS)


def localize(
    maps: SingleMaps, folds: Rows, networks: Mapping[tuple[Phase, int], Forward]
) -> Localization | None:
    """Each fold's maps are healed towards the mean of the other folds' normal maps."""
    marked = maps.marked
    truth, fold_of = maps.segments[marked], folds[marked]
    if len(set(fold_of)) < 2 or (~truth).sum() < 2:
        return None
    scores = {method: np.empty(maps.segments.shape) for method in (PAPER, *get_args(Occlusion))}
    for (phase, fold), forward in tqdm(networks.items(), "Occlusion", unit="fold", disable=None):
        rows = marked & (folds == fold) & (maps.phases == phase)
        if rows.any():
            healthy = maps[(folds != fold) & ~maps.abnormal].at(phase).values
            normal = np.tile(NormalLimits.fit(healthy, False).mean, (rows.sum(), 1))
            scaled = scale_to(normal, maps.values[rows])
            scores[PAPER][rows] = 1 - paper_occlusion(forward, maps.values[rows], healthy)
            for method in get_args(Occlusion):
                scores[method][rows] = score(forward, INPUTS, method, scaled, normal).segments
    scores = {PAPER: scores[PAPER], PAPER_REVERSED: 1 - scores[PAPER], **scores}
    return Localization(
        truth, {method: _decide(found[marked], truth, fold_of) for method, found in scores.items()}
    )


def _decide(scores: Floats, truth: Flags, folds: Rows) -> SegmentDecisions:
    positive = np.empty_like(truth)
    for fold in np.unique(folds):
        own = folds == fold
        positive[own] = scores[own] >= search_threshold(scores[~own], truth[~own])
    return SegmentDecisions(auc(scores, truth).value, positive, search_threshold(scores, truth))


_ANTERIOR_DEG = 90  # Matplotlib's angles start at 3 o'clock, and turn the same way as ours
_WALLS = {
    "Anterior": (0, 1.1, 0),
    "Septal": (-1.1, 0, 90),
    "Inferior": (0, -1.1, 0),
    "Lateral": (1.1, 0, 270),
}


def draw_frequency_maps(frequencies: Mapping[str, Floats], title: str, path: Path) -> None:
    """One bull's-eye for each set of 17 shares, all on one scale."""
    highest = max(shares.max() for shares in frequencies.values())
    scale = ScalarMappable(Normalize(0, highest), colormaps["YlOrRd"])
    figure = Figure((3.2 * len(frequencies) + 1, 3.9), layout="constrained")
    figure.suptitle(title)
    for place, (name, shares) in enumerate(frequencies.items(), 1):
        axes = figure.add_subplot(1, len(frequencies), place)
        axes.set(title=name, xlim=(-1.2, 1.2), ylim=(-1.2, 1.2), aspect="equal")
        axes.set_axis_off()
        for (inner, outer, angle, width), share, colour in zip(
            SEGMENT_BOUNDS, shares, scale.to_rgba(shares), strict=True
        ):
            middle = angle + _ANTERIOR_DEG
            ends = middle - width / 2, middle + width / 2
            axes.add_patch(Wedge((0, 0), outer, *ends, width=outer - inner, fc=colour, ec="grey"))
            at = (inner + outer) / 2 * np.exp(1j * np.radians(middle)) if inner else 0j
            ink = "white" if share > 0.6 * highest else "black"
            axes.text(at.real, at.imag, f"{100 * share:.0f}", ha="center", va="center", color=ink)
        for wall, (x, y, turn) in _WALLS.items():
            axes.text(x, y, wall, rotation=turn, ha="center", va="center", size="small")
    figure.colorbar(scale, ax=figure.axes, format=PercentFormatter(1, 0), shrink=0.8)
    figure.savefig(path, dpi=110)
