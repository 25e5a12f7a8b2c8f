"""Occlusion on held-out abnormal maps, with a searched threshold."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import get_args

import numpy as np
from tqdm import tqdm

from myopolar.cohorts.measures import auc
from myopolar.domain.acquisition import Phase
from myopolar.domain.study import Floats
from myopolar.imaging.normal_limits import NormalLimits, scale_to
from myopolar.imaging.occlusion import Occlusion
from myopolar.imaging.segments import Flags
from myopolar.inference.perfusion.scoring import Forward, score
from myopolar_train.spier.maps import Maps
from myopolar_train.spier.presets import INPUTS
from myopolar_train.splits import Rows


@dataclass(frozen=True, slots=True, eq=False)
class Calls:
    """One method's verdict on each segment."""

    auc: float  # over all segments of all maps
    positive: Flags  # (n, 17), each fold's at the threshold searched on the other folds
    threshold: float  # searched on all the maps


@dataclass(frozen=True, slots=True, eq=False)
class Localization:
    """On the n abnormal maps whose segments were read."""

    truth: Flags  # (n, 17)
    methods: dict[Occlusion, Calls]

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
    maps: Maps, folds: Rows, networks: Mapping[tuple[Phase, int], Forward]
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
        truth, {method: _calls(found[marked], truth, fold_of) for method, found in scores.items()}
    )


def _calls(scores: Floats, truth: Flags, folds: Rows) -> Calls:
    positive = np.empty_like(truth)
    for fold in np.unique(folds):
        own = folds == fold
        positive[own] = scores[own] >= search_threshold(scores[~own], truth[~own])
    return Calls(auc(scores, truth).value, positive, search_threshold(scores, truth))
