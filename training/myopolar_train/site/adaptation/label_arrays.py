"""A cohort's labels as arrays. NaN is unknown."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from myopolar.domain.anatomy import SEGMENTS, VESSELS
from myopolar.domain.study import Floats
from myopolar.imaging.segments import Flags
from myopolar_train.core.cases import Case
from myopolar_train.core.splits import Rows


@dataclass(frozen=True, slots=True, eq=False)
class LabelArrays:
    """n studies, and their m maps in order."""

    abnormal: Floats  # (n,)
    cad: Floats  # (n, 4): the patient, then the vessels
    owner: Rows  # (m,): each map's study
    stress: Flags  # (m,)
    maps: Floats  # (m, 21): the map, its territories, its segments

    @classmethod
    def of(cls, cases: Sequence[Case]) -> Self:
        labels = [case.labels for case in cases]
        said = [of_map for each in labels for of_map in each.maps]
        segments = np.full((len(said), SEGMENTS), np.nan)
        for row, numbers in enumerate(of_map.abnormal_segments for of_map in said):
            if numbers is not None:
                segments[row] = [number in numbers for number in range(1, SEGMENTS + 1)]
        territories = [
            [np.nan if marked is None else vessel in marked for vessel in VESSELS]
            for case in cases
            for marked in case.map_territories
        ]
        of_maps = np.array([of_map.abnormal for of_map in said], float)
        return cls(
            np.array([each.abnormal for each in labels], float),
            np.array([[each.cad, *each.cad_vessels] for each in labels], float),
            np.repeat(np.arange(len(cases)), [len(each.maps) for each in labels]),
            np.array([m.acquisition.phase == "stress" for c in cases for m in c.study.maps]),
            np.column_stack([of_maps, np.array(territories, float), segments]),
        )

    @property
    def paired(self) -> Flags:
        """(n,): the studies with both phases."""
        stress = np.bincount(self.owner, self.stress)
        both: Flags = (stress > 0) & (stress < np.bincount(self.owner))
        return both

    @property
    def strata(self) -> Floats:
        """(n,): what folds share evenly."""
        by_read = np.nan_to_num(self.abnormal, nan=0.5)
        return 6 * by_read + 2 * np.nan_to_num(self.cad[:, 0], nan=0.5)


def prevalence_weights(truth: Floats, prevalence: float | None) -> Floats:
    """Weights under which this share of the labelled cases is positive."""
    if prevalence is None:
        return np.ones(len(truth))
    share = np.nanmean(truth)
    weights = np.where(truth == 1, prevalence / share, (1 - prevalence) / (1 - share))
    return np.where(np.isnan(truth), 1, weights)


def stratum_weights(weights: Floats, strata: Floats, labelled: Flags) -> Floats:
    """Let the labelled cases of each stratum stand for all of it.

    Every normal study has labelled parts, but only some abnormal ones do.
    """
    _, stratum = np.unique(strata, return_inverse=True)
    whole, seen = (np.bincount(stratum, weights * counted) for counted in (1, labelled))
    scaled: Floats = weights * (whole / np.maximum(seen, 1e-9))[stratum]
    return scaled
