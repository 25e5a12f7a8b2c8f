"""From logits to calls and scores, so that study, maps, territories and segments tell one story."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from myopolar.domain.acquisition import Phase
from myopolar.domain.anatomy import TERRITORIES, VESSELS, Vessel
from myopolar.domain.report import Opinion, VentricleReport
from myopolar.domain.scores import ABNORMAL_SUMMED_SCORE, Scored
from myopolar.domain.study import Floats
from myopolar.imaging.logistic import logit
from myopolar.imaging.quantification import REAL_CHANGE, scored_together
from myopolar.inference.manifest import Calibration, PerfusionManifest
from myopolar.inference.perfusion.views import (
    STEP,
    View,
    can_clear,
    like_pairs,
    preference,
    rounded,
)


def opinion(probability: float, basis: Calibration, threshold: float | None = None) -> Opinion:
    """The call at the operating point."""
    threshold = threshold or basis.threshold
    return Opinion(
        probability=probability,
        positive=probability >= threshold,
        threshold=threshold,
        evidence=basis.evidence,
        provisional=basis.provisional,
    )


@dataclass(slots=True, eq=False)
class MapCall:
    """The calls on one view."""

    view: View
    abnormal: Opinion
    probabilities: list[float]  # of its segments
    defects: dict[Vessel, list[int]]  # the segment numbers in each territory that it names
    scores: list[int]

    @classmethod
    def of(cls, view: View, logits: Floats, manifest: PerfusionManifest, paired: bool) -> Self:
        """An abnormal map names its likeliest territory, and that its likeliest segment."""
        network, study = manifest.networks[view.phase], manifest.study
        probability, *parts = rounded(logits).tolist()
        of_vessels, of_segments = parts[: len(VESSELS)], parts[len(VESSELS) :]
        # Beside the other phase, a map takes the study's operating point.
        at_study = (logit(study.threshold) - study.intercept) / study.slope
        abnormal = opinion(probability, network.map, paired * rounded(np.array(at_study)).item())
        defects = {}
        for (vessel, numbers), p in zip(TERRITORIES.items(), of_vessels, strict=True):
            # A network tends to spread a large defect, over bright segments too.
            low = [number for number in numbers if view.deficits.item(number - 1) > 0]
            needed = network.vessels.threshold if low or manifest.decision.format_1 else np.inf
            likely = p >= min(needed * probability, max(of_vessels))
            scored = [number for number in numbers if view.scores[number - 1]]
            summed = sum(view.scores[number - 1] for number in scored)
            if abnormal.positive and (likely or summed >= ABNORMAL_SUMMED_SCORE):
                chances = {number: of_segments[number - 1] for number in low or numbers}
                least = min(network.segments.threshold, max(chances.values()))
                defects[vessel] = sorted({*scored, *(n for n in chances if chances[n] >= least)})
        named = {number for numbers in defects.values() for number in numbers}
        scores = [max(score, 1 * (number in named)) for number, score in enumerate(view.scores, 1)]
        return cls(view, abnormal, of_segments, defects, scores)

    @property
    def named(self) -> set[int]:
        return {number for numbers in self.defects.values() for number in numbers}


@dataclass(frozen=True, slots=True)
class StudyCall:
    """The calls on a study. It is positive exactly when a territory is."""

    maps: list[MapCall]  # stress first, and each phase's primary view before its others
    as_sent: list[MapCall]
    pair: tuple[MapCall, MapCall] | None  # the primary views, if they can be compared
    abnormal: Opinion
    borderline: Vessel | None  # the likeliest territory, if the probability is equivocal
    vessels: dict[Vessel, Opinion]

    @classmethod
    def of(
        cls, views: Sequence[View], of_maps: Floats, of_study: Floats, manifest: PerfusionManifest
    ) -> Self:
        paired = len({view.phase for view in views}) > 1
        maps = [MapCall.of(*each, manifest, paired) for each in zip(views, of_maps, strict=True)]
        pairs = [(maps[stress], maps[rest]) for stress, rest in like_pairs(views)]
        for stress, rest in pairs:
            stress.scores, rest.scores = scored_together(
                *((m.scores, m.view.deficits.tolist(), m.named) for m in (stress, rest))
            )
        pair = pairs[0] if pairs else None
        as_sent, maps = maps, sorted(maps, key=lambda m: preference(m.view.acquisition))
        maps.sort(key=lambda m: (m.view.phase != "stress", m not in (pair or ())))
        network = manifest.networks[maps[0].view.phase]
        whole = manifest.study.logit(of_study[:1]) if paired else of_study[:1]
        probability, *chances = rounded(np.r_[whole, np.minimum(of_study[1:], whole)]).tolist()
        abnormal = opinion(probability, manifest.study if paired else network.map)
        likeliest_first = [VESSELS[place] for place in np.argsort(-of_study[1:], kind="stable")]
        shown, positive = _territories(maps, likeliest_first) if abnormal.positive else ([], [])
        vessels = {}
        for vessel, chance in zip(VESSELS, chances, strict=True):
            called = vessel in positive or (vessel in shown and chance >= abnormal.threshold)
            threshold = abnormal.threshold
            if called != (chance >= threshold) and manifest.decision.format_1:
                threshold = chance if called else round(chance + STEP, 3)  # it keeps its chances
            elif called != (chance >= threshold):
                chance = threshold if called else round(threshold - STEP, 3)
            vessels[vessel] = opinion(chance, network.vessels, threshold)
        near = 0 < logit(abnormal.threshold) - logit(probability) <= manifest.decision.equivocal
        return cls(maps, as_sent, pair, abnormal, likeliest_first[0] if near else None, vessels)

    @property
    def ventricles(self) -> list[tuple[Phase, VentricleReport | None]]:
        return [(m.view.phase, m.view.ventricle) for m in self.maps]

    def primary(self, phase: Phase) -> MapCall | None:
        """The view that this phase's summed score comes from."""
        return next((m for m in self.maps if m.view.phase == phase), None)

    def scored(self) -> Scored:
        """Each positive territory's segments, with scores from the first view that names it."""
        scores: dict[int, int] = {}
        for vessel in (name for name, called in self.vessels.items() if called.positive):
            lead, *others = (m for m in self.maps if vessel in m.defects)
            for m in (*(m for m in others if m in (self.pair or ())), lead):
                scores |= {number: m.scores[number - 1] for number in m.defects[vessel]}
        pair = self.pair and (self.pair[0].scores, self.pair[1].scores)
        return Scored(scores, pair, self.worse_at_rest)

    def worse_at_rest(self, numbers: Sequence[int]) -> bool:
        """Whether these segments are clearly lower at rest than at stress, as scar cannot be."""
        if not (self.pair and numbers):
            return False
        stress, rest = self.pair
        return rest.view.deficit(numbers) - stress.view.deficit(numbers) >= REAL_CHANGE


def _territories(
    maps: Sequence[MapCall], likeliest_first: list[Vessel]
) -> tuple[list[Vessel], list[Vessel]]:
    """Those that maps name and no view clears; of them the first, and any that its scores call."""
    first = [m for m in maps if m.view.phase == maps[0].view.phase]
    judges = [m for m in first if can_clear(m.view, [other.view for other in first])]
    named = [vessel for vessel in likeliest_first if any(vessel in m.defects for m in maps)]
    kept = [v for v in named if len(first) == 1 or all(v in m.defects for m in judges)]
    shown = kept or named[:1]
    return shown, shown[:1] + [
        vessel
        for vessel in shown
        if min(sum(m.view.scores[n - 1] for n in TERRITORIES[vessel]) for m in judges)
        >= ABNORMAL_SUMMED_SCORE
    ]
