"""Stress against rest, like with like."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple, Self

from myopolar.domain.acquisition import Phase
from myopolar.domain.anatomy import RINGS, SECTORS, Vessel
from myopolar.domain.report import Pattern
from myopolar.domain.study import Floats
from myopolar.imaging.segments import segments_to_grid
from myopolar.inference.perfusion.decisions import ViewDecision
from myopolar.inference.perfusion.views import alike, preference

# The share of a defect's stress deficit that is gone at rest.
_FIXED_UP_TO = 0.25
_REVERSIBLE_FROM = 0.65
# One segment that regains this much uptake is ischaemia, however large the scar beside it.
_SEGMENT_RECOVERY = 0.2
# A defect at rest is the same one at stress if stress shows this share of it.
_PERSISTS = 0.6


class Pair(NamedTuple):
    """Two views taken under the same conditions."""

    stress: ViewDecision
    rest: ViewDecision

    def difference_score(self) -> int:
        """SDS. A segment that is worse at rest counts as 0 and cancels no ischaemia elsewhere."""
        return sum(max(s - r, 0) for s, r in zip(self.stress.scores, self.rest.scores, strict=True))

    def reversibility(self) -> Floats:
        """(23, 20): uptake regained at rest, as a fraction of normal."""
        stress, rest = self.stress.view, self.rest.view
        if "segments" in (stress.source.form, rest.source.form):
            regained = segments_to_grid(stress.deficits - rest.deficits)
        else:
            regained = (rest.relative - stress.relative).reshape(RINGS, SECTORS)
        return regained.clip(0, 1)

    def worse_at_rest(self, vessel: Vessel) -> bool:
        """Whether rest shows a defect that is mostly missing at stress, as scar cannot be."""
        if not self.rest.counts(vessel):
            return False
        at_stress, at_rest = (decision.view.deficit(self.rest.defects[vessel]) for decision in self)
        noise = _SEGMENT_RECOVERY if self.stress.counts(vessel) else 0
        return at_stress < min(_PERSISTS * at_rest, at_rest - noise)

    def pattern(self, vessel: Vessel) -> Pattern:
        """How the defect in this territory changes. One of the two views must show it."""
        stress, rest = self
        if not stress.counts(vessel):
            return "undetermined" if self.worse_at_rest(vessel) else "fixed"
        numbers = stress.defects[vessel]
        deficit = stress.view.deficit(numbers)
        regained = deficit - rest.view.deficit(numbers)
        best = max(stress.view.deficit([n]) - rest.view.deficit([n]) for n in numbers)
        if regained <= _FIXED_UP_TO * abs(deficit):
            if best >= _SEGMENT_RECOVERY:
                return "partly-reversible"
            return "undetermined" if self.worse_at_rest(vessel) else "fixed"
        gone = regained >= _REVERSIBLE_FROM * deficit or not any(
            rest.scores[n - 1] for n in numbers
        )
        return "reversible" if gone and not rest.counts(vessel) else "partly-reversible"


@dataclass(frozen=True, slots=True)
class StressRest:
    """A study's decisions, and which of them go together."""

    decisions: list[ViewDecision]  # in order of preference, the primary views first
    pairs: list[Pair]  # the preferred one first
    primary: dict[Phase, ViewDecision]  # the view that each phase's summed score comes from

    @classmethod
    def of(cls, decisions: Sequence[ViewDecision]) -> Self:
        ordered = sorted(decisions, key=lambda decision: preference(decision.view.acquisition))
        pairs = [
            Pair(stress, rest)
            for stress, rest in product(ordered, repeat=2)
            if (stress.view.phase, rest.view.phase) == ("stress", "rest")
            and alike(stress.view.acquisition, rest.view.acquisition)
        ]
        primary = {r.view.phase: r for r in (pairs[0] if pairs else reversed(ordered))}
        ordered.sort(key=lambda r: (r.view.phase != "stress", r is not primary[r.view.phase]))
        return cls(ordered, pairs, primary)

    def summed_score(self, phase: Phase) -> int | None:
        return sum(self.primary[phase].scores) if phase in self.primary else None
