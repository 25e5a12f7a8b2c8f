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
from myopolar.domain.study import Floats
from myopolar.imaging.normal_limits import NormalLimits, scale_to
from myopolar.imaging.occlusion import Occlusion
from myopolar.imaging.segments import SEGMENT_BOUNDS, Flags
from myopolar.inference.perfusion.scoring import Forward, score
from myopolar_train.core.splits import Rows
from myopolar_train.papers.spier.maps import SingleMaps
from myopolar_train.papers.spier.published import INPUTS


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
    methods: dict[Occlusion, SegmentDecisions]

    def frequencies(self) -> dict[str, Floats]:
        """The share of maps in which each segment is labelled, then called by each method."""
        called = {method: calls.positive for method, calls in self.methods.items()}
        return {name: f.mean(axis=0) for name, f in [("labelled", self.truth), *called.items()]}


def search_threshold(scores: Floats, truth: Flags) -> float:
    """Of all the scores, the one from which calls agree most often with the truth."""
    candidates, which = np.unique(scores.ravel(), return_inverse=True)
    gains = np.bincount(which, np.where(truth.ravel(), 1, -1))
    return float(candidates[np.cumsum(gains[::-1])[::-1].argmax()])


def localize(
    maps: SingleMaps, folds: Rows, networks: Mapping[tuple[Phase, int], Forward]
) -> Localization | None:
    """Each fold's maps are healed towards the mean of the other folds' normal maps."""
    marked = maps.marked
    truth, fold_of = maps.segments[marked], folds[marked]
    if len(set(fold_of)) < 2 or (~truth).sum() < 2:
        return None
    scores = {method: np.empty(maps.segments.shape) for method in get_args(Occlusion)}
    for (phase, fold), forward in tqdm(networks.items(), "Occlusion", unit="fold", disable=None):
        rows = marked & (folds == fold) & (maps.phases == phase)
        if rows.any():
            healthy = maps[(folds != fold) & ~maps.abnormal].at(phase).values
            normal = np.tile(NormalLimits.fit(healthy, False).mean, (rows.sum(), 1))
            scaled = scale_to(normal, maps.values[rows])
            for method, found in scores.items():
                found[rows] = score(forward, INPUTS, method, scaled, normal).segments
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
