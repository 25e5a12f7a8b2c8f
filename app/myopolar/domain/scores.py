"""Segment scores on the ASNC scale and the defects that they describe, whoever gave them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Final

from myopolar.domain.anatomy import SEGMENTS, TERRITORIES, Vessel
from myopolar.domain.report import Defect, Pattern, Severity, Size

WORST_SCORE: Final = 4  # absent uptake
ABNORMAL_SUMMED_SCORE: Final = 4

_SEVERITY_BY_SCORE: tuple[Severity, ...] = ("none", "mild", "moderate", "severe", "severe")
# ASNC's sizes: 1 or 2 segments, 3 or 4, and 5 or more.
_SIZE_BY_SEGMENTS: tuple[Size, ...] = ("small", "small", "medium", "medium", "large")


def difference_score(stress: Sequence[int], rest: Sequence[int]) -> int:
    """SDS. A segment that is worse at rest counts as 0 and cancels no ischaemia elsewhere."""
    return sum([s - r for s, r in zip(stress, rest, strict=True) if s > r])


def per_cent(summed_score: int) -> float:
    """Of the myocardium."""
    return round(100 * summed_score / (SEGMENTS * WORST_SCORE), 1)


@dataclass(frozen=True, slots=True)
class Scored:
    """A study as it was scored. `numbers` are always AHA segments, from 1."""

    in_defects: Mapping[int, int]  # the score of each segment that is part of a defect
    pair: tuple[Sequence[int], Sequence[int]] | None  # stress and rest, if they can be compared
    worse_at_rest: Callable[[Sequence[int]], bool]

    def in_territory(self, vessel: Vessel) -> list[int]:
        return [number for number in TERRITORIES[vessel] if number in self.in_defects]

    def reversible_and_fixed(self, numbers: Sequence[int] | None = None) -> tuple[int, int]:
        """The two parts of the stress score of these segments, or of all."""
        if not self.pair:
            return 0, 0
        stress, rest = self.pair
        if numbers is not None:
            stress, rest = [stress[n - 1] for n in numbers], [rest[n - 1] for n in numbers]
        reversible = difference_score(stress, rest)
        return reversible, sum(stress) - reversible

    def severity(self, numbers: Sequence[int]) -> Severity:
        return _SEVERITY_BY_SCORE[max((self.in_defects[number] for number in numbers), default=0)]

    def pattern(self, numbers: Sequence[int]) -> Pattern:
        if not numbers:
            return "none"
        reversible, fixed = self.reversible_and_fixed(numbers)
        if not reversible + fixed or self.worse_at_rest(numbers):
            return "undetermined"
        if reversible and fixed:
            return "partly-reversible"
        return "reversible" if reversible else "fixed"

    def defects(self, connected: Callable[[set[int]], Iterable[list[int]]]) -> list[Defect]:
        """Worst first. A segment scored only at rest is no part of a wholly reversible defect."""
        groups: list[list[int]] = []
        for group in connected(set(self.in_defects)):
            reversible, fixed = self.reversible_and_fixed(group)
            at_rest = {number for number in group if self.pair and self.pair[1][number - 1]}
            apart = at_rest if reversible and not fixed else set()
            groups += *connected(set(group) - apart), *connected(apart)
        return [*map(self._defect, sorted(groups, key=self._summed, reverse=True))]

    def _defect(self, numbers: list[int]) -> Defect:
        shares = {
            vessel: self._summed(set(numbers).intersection(within))
            for vessel, within in TERRITORIES.items()
        }
        return Defect(
            segments=numbers,
            territories=sorted(filter(shares.get, shares), key=lambda name: -shares[name]),
            size=_SIZE_BY_SEGMENTS[min(len(numbers), len(_SIZE_BY_SEGMENTS)) - 1],
            severity=self.severity(numbers),
            pattern=self.pattern(numbers),
        )

    def _summed(self, numbers: Iterable[int]) -> int:
        return sum(self.in_defects[number] for number in numbers)
