"""How well a cohort's readers agree with each other."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from sklearn.metrics import cohen_kappa_score

from myopolar.cohorts.rows import MapLabels
from myopolar.imaging.segments import IN_TERRITORY, Flags
from myopolar_train.core.labels import Labels
from myopolar_train.papers.spier.maps import SingleMaps, segment_flags


class Kappas(NamedTuple):
    """Cohen's kappa between two readers. One that is undefined is NaN."""

    readers: tuple[str, str]
    maps_read: int
    maps: float
    maps_marked: int  # abnormal to either reader, with the segments of both
    segments: float
    territories: float


def reader_agreement(maps: SingleMaps) -> Iterator[Kappas]:
    """For each pair of readers who read the same maps."""
    shared: dict[tuple[str, str], list[tuple[MapLabels, MapLabels]]] = defaultdict(list)
    for case, place in maps.sources:
        views = [polar.acquisition for polar in case.study.maps]
        said = {r.reader: Labels.of([r], views).maps[place] for r in case.reads if r.reader}
        for one, other in combinations(sorted(said), 2):
            if None not in (said[one].abnormal, said[other].abnormal):
                shared[one, other].append((said[one], said[other]))
    for readers, pairs in sorted(shared.items()):
        yield _kappas(readers, pairs)


def _kappas(readers: tuple[str, str], pairs: Sequence[tuple[MapLabels, MapLabels]]) -> Kappas:
    marked = [
        pair
        for pair in pairs
        if any(said.abnormal for said in pair)
        and all(said.abnormal_segments is not None for said in pair)
    ]
    one, other = (segment_flags(pair[side] for pair in marked) for side in range(2))
    return Kappas(
        readers,
        len(pairs),
        _kappa(*np.array([[said.abnormal for said in pair] for pair in pairs], bool).T),
        len(marked),
        _kappa(one, other),
        _kappa(one @ IN_TERRITORY.T, other @ IN_TERRITORY.T),
    )


def _kappa(one: Flags, other: Flags) -> float:
    if len(np.union1d(one, other)) < 2:
        return np.nan
    return float(cohen_kappa_score(one.ravel(), other.ravel()))
