"""A cohort as the paper sees it: single maps, each read as normal or abnormal."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from myopolar.cohorts.rows import MapLabels
from myopolar.domain.acquisition import Phase
from myopolar.domain.anatomy import NODES, SEGMENTS
from myopolar.domain.study import Floats
from myopolar.imaging.segments import Flags
from myopolar_train.core.cases import Case, class_counts
from myopolar_train.core.splits import Rows


def segment_flags(labels: Iterable[MapLabels]) -> Flags:
    """(n, 17). None are set for a map whose segments were not read."""
    marked = [each.abnormal_segments or frozenset() for each in labels]
    flags = [[number in numbers for number in range(1, SEGMENTS + 1)] for numbers in marked]
    return np.array(flags, bool).reshape(-1, SEGMENTS)


@dataclass(frozen=True, slots=True, eq=False)
class SingleMaps:
    """n labelled maps."""

    sources: Sequence[tuple[Case, int]]  # each map's case, and its place among that case's maps
    values: Floats  # (n, 460)
    phases: np.typing.NDArray[np.str_]
    abnormal: Flags
    segments: Flags  # (n, 17)

    @classmethod
    def of(cls, cases: Iterable[Case]) -> Self:
        sources = [
            (case, place)
            for case in cases
            for place, labels in enumerate(case.labels.maps)
            if labels.abnormal is not None
        ]
        maps = [case.study.maps[place] for case, place in sources]
        labels = [case.labels.maps[place] for case, place in sources]
        return cls(
            sources,
            np.array([polar.values for polar in maps], float).reshape(-1, NODES),
            np.array([polar.acquisition.phase for polar in maps], str),
            np.array([each.abnormal for each in labels], bool),
            segment_flags(labels),
        )

    def __len__(self) -> int:
        return len(self.sources)

    def __getitem__(self, chosen: Rows | Flags) -> Self:
        rows = np.arange(len(self))[chosen]
        columns = self.values[rows], self.phases[rows], self.abnormal[rows], self.segments[rows]
        return type(self)([self.sources[row] for row in rows], *columns)

    def at(self, phase: Phase) -> Self:
        return self[self.phases == phase]

    @property
    def cases(self) -> list[Case]:
        return list(dict.fromkeys(case for case, _ in self.sources))

    @property
    def patients(self) -> list[tuple[str, str]]:
        return [case.patient for case, _ in self.sources]

    @property
    def marked(self) -> Flags:
        """The abnormal maps whose segments were read."""
        return np.asarray(self.segments.any(axis=1))

    def class_sizes(self) -> tuple[int, int]:
        """How many patients have an abnormal map, and how many have none."""
        cases = (case for case, _ in self.sources)
        return class_counts(zip(cases, self.abnormal.tolist(), strict=True))

    def strata(self) -> list[int]:
        """A number for each mix of phases and labels that a map's patient can have."""
        mixes: dict[tuple[str, str], int] = {}
        kinds = 2 * (self.phases == "stress") + self.abnormal
        for patient, kind in zip(self.patients, kinds.tolist(), strict=True):
            mixes[patient] = mixes.get(patient, 0) | 1 << kind
        return [mixes[patient] for patient in self.patients]
