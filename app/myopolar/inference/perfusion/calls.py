"""From logits to calls and scores, so that study, maps, territories and segments tell one story."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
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
    named: set[int]  # all of those
    scores: list[int]

    @classmethod
    def of(cls, view: View, logits: Floats, manifest: PerfusionManifest, paired: bool) -> Self:
        """An abnormal map names its likeliest territory, and that its likeliest segment."""
        network, study = manifest.networks[view.phase], manifest.study
        probability, *parts = rounded(logits).tolist()
        of_vessels, of_segments = parts[: len(VESSELS)], parts[len(VESSELS) :]
        # Beside the other phase, a map takes the study's operating point.
        threshold = _uncalibrated(study.threshold, study.slope, study.intercept) if paired else None
        abnormal = opinion(probability, network.map, threshold)
        if not abnormal.positive:
            return cls(view, abnormal, of_segments, {}, set(), view.scores)
        defects = {}
        for (vessel, numbers), p in zip(TERRITORIES.items(), of_vessels, strict=True):
            # A network tends to spread a large defect, over bright segments too.
            low = [number for number in numbers if view.deficits[number - 1] > 0]
            needed = network.vessels.threshold if low or manifest.decision.format_1 else np.inf
            likely = p >= min(needed * probability, max(of_vessels))
            scores = {number: score for number in numbers if (score := view.scores[number - 1])}
            if likely or sum(scores.values()) >= ABNORMAL_SUMMED_SCORE:
                chances = {number: of_segments[number - 1] for number in low or numbers}
                least = min(network.segments.threshold, max(chances.values()))
                defects[vessel] = sorted({*scores, *(n for n in chances if chances[n] >= least)})
        named = {number for numbers in defects.values() for number in numbers}
        at_least_1 = [score or 1 * (number in named) for number, score in enumerate(view.scores, 1)]
        return cls(view, abnormal, of_segments, defects, named, at_least_1)


@cache
def _uncalibrated(probability: float, slope: float, intercept: float) -> float:
    return float(rounded(np.array((logit(probability) - intercept) / slope)))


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
                *((m.scores, m.view.deficits, m.named) for m in (stress, rest))
            )
        pair = pairs[0] if pairs else None
        as_sent, maps = maps, sorted(maps, key=lambda m: preference(m.view.acquisition))
        maps.sort(key=lambda m: (m.view.phase != "stress", m not in (pair or ())))
        network = manifest.networks[maps[0].view.phase]
        whole, *of_vessels = of_study.tolist()
        whole = manifest.study.logit(whole) if paired else whole
        held = np.array([whole, *(min(of_vessel, whole) for of_vessel in of_vessels)])
        probability, *chances = rounded(held).tolist()
        abnormal = opinion(probability, manifest.study if paired else network.map)
        likeliest_first = sorted(VESSELS, key=lambda vessel: -of_vessels[VESSELS.index(vessel)])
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
