"""From probabilities to calls, so that study, maps, territories and segments tell one story."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import reduce

import numpy as np

from myopolar.domain.anatomy import TERRITORIES, Vessel
from myopolar.domain.report import Opinion
from myopolar.domain.study import Floats
from myopolar.imaging.quantification import segment_scores
from myopolar.inference.manifest import Calibration, PerfusionManifest
from myopolar.inference.perfusion.views import STEP, View, given_stress, moved, rounded

# A segment named in one view scores in any other that shows this share of its deficit.
_SAME_DEFECT = 0.7
# To clear, a defect must recover this share of its deficit, and not merely slip under a threshold.
_CLEARS = 0.3


@dataclass(slots=True, eq=False)
class ViewDecision:
    """The calls on one view."""

    view: View
    logit: float
    segment_probabilities: list[float]
    abnormal: Opinion
    vessels: dict[Vessel, Opinion]
    defects: dict[Vessel, list[int]]  # the segment numbers of each positive territory
    scores: list[int] = field(default_factory=list)
    cleared_by: dict[Vessel, View] = field(default_factory=dict)

    def counts(self, vessel: Vessel) -> bool:
        """Whether it shows a defect there that no other view explains away."""
        return vessel in self.defects and vessel not in self.cleared_by


def opinion(probability: float, positive: bool, threshold: float, basis: Calibration) -> Opinion:
    """Where a rule overrides `threshold`, the opinion states the one that was applied."""
    if positive != (probability >= threshold):
        threshold = probability if positive else round(probability + STEP, 3)
    return Opinion(
        probability=probability,
        positive=positive,
        threshold=threshold,
        evidence=basis.evidence,
        provisional=basis.provisional,
    )


def decide_views(views: Sequence[View], manifest: PerfusionManifest) -> list[ViewDecision]:
    """Call each view, then score and compare them together."""
    paired = len({view.phase for view in views}) > 1
    logits = [view.logits for view in views]
    if paired:
        stress = reduce(np.maximum, (view.logits for view in views if view.phase == "stress"))
        logits = [given_stress(v.logits, stress) if v.phase == "rest" else v.logits for v in views]
    decisions = [_decide(*each, manifest, paired) for each in zip(views, logits, strict=True)]
    _score(decisions)
    _clear(decisions)
    return decisions


def study_opinion(decisions: Sequence[ViewDecision], manifest: PerfusionManifest) -> Opinion:
    """Positive exactly when some view shows a defect that counts."""
    logit = max(_standing_logit(decision) for decision in decisions)
    positive = any(decision.counts(vessel) for decision in decisions for vessel in decision.defects)
    if len({decision.view.phase for decision in decisions}) > 1:
        basis, logit = manifest.study, manifest.study.slope * logit + manifest.study.intercept
    else:
        basis = manifest.networks[decisions[0].view.phase].map
    return opinion(float(rounded(np.array(logit))), positive, basis.threshold, basis)


def _decide(view: View, logits: Floats, manifest: PerfusionManifest, paired: bool) -> ViewDecision:
    network, study = manifest.networks[view.phase], manifest.study
    probability, *parts = rounded(logits).tolist()
    of_vessels, of_segments = parts[: len(TERRITORIES)], parts[len(TERRITORIES) :]
    threshold = network.map.threshold
    if paired:  # the maps take the study's operating point
        odds = math.exp((_logit(study.threshold) - study.intercept) / study.slope)
        threshold = round(odds / (1 + odds), 3)
    positive = probability >= threshold
    # An abnormal map names at least its likeliest territory, and that its likeliest segment.
    likeliest = max(of_vessels)
    vessels, defects = {}, {}
    for (vessel, numbers), p in zip(TERRITORIES.items(), of_vessels, strict=True):
        needed = threshold if p == likeliest else max(network.vessels.threshold, threshold)
        if positive:  # what counts then is its chance given that the map is abnormal
            needed = max(round(network.vessels.threshold * probability, 3), STEP)
        named = p >= needed or (positive and p == likeliest)
        vessels[vessel] = opinion(p, named, needed, network.vessels)
        if named:
            # The network tends to spread a large defect over its territory, bright segments too.
            low = [number for number in numbers if view.deficits.item(number - 1) > 0]
            chances = {number: of_segments[number - 1] for number in low or numbers}
            least = min(network.segments.threshold, max(chances.values()))
            defects[vessel] = [number for number, chance in chances.items() if chance >= least]
    abnormal = opinion(probability, positive, threshold, network.map)
    return ViewDecision(view, logits.item(0), of_segments, abnormal, vessels, defects)


def _score(decisions: Sequence[ViewDecision]) -> None:
    """A named segment scores at least 1, as it does wherever it looks the same.

    Otherwise a mild fixed defect, named at stress alone, would score as ischaemia.
    """
    named_from = [math.inf] * len(decisions[0].view.deficits)
    for decision in decisions:
        deficits = decision.view.deficits.tolist()
        for index in (number - 1 for numbers in decision.defects.values() for number in numbers):
            deficit = deficits[index]
            named_from[index] = min(named_from[index], deficit, _SAME_DEFECT * deficit)
    for decision in decisions:
        scoring_from = np.minimum(decision.view.scoring_from, named_from)
        decision.scores = segment_scores(decision.view.deficits, scoring_from).tolist()


def _clear(decisions: Sequence[ViewDecision]) -> None:
    """Note each defect that clears in another position or with attenuation correction."""
    for decision in sorted(decisions, key=lambda decision: decision.view.phase != "stress"):
        for vessel, numbers in decision.defects.items():
            # Scar cannot vanish at stress, so the view that clears stress clears rest as well.
            at_stress = [r.cleared_by.get(vessel) for r in decisions if r.view.phase == "stress"]
            for other in decisions:
                if (
                    (other.view.phase == decision.view.phase or other.view in at_stress)
                    and vessel not in other.defects
                    and _escapes_attenuation(other.view, decision.view)
                    and other.view.deficit(numbers)
                    <= (1 - _CLEARS) * decision.view.deficit(numbers)
                ):
                    decision.cleared_by.setdefault(vessel, other.view)


def _escapes_attenuation(view: View, suspect: View) -> bool:
    one, other = view.acquisition, suspect.acquisition
    return moved(one, other) or bool(one.attenuation_corrected and not other.attenuation_corrected)


def _standing_logit(decision: ViewDecision) -> float:
    if not decision.cleared_by or decision.defects.keys() - decision.cleared_by.keys():
        return decision.logit
    left = [
        v.probability for name, v in decision.vessels.items() if name not in decision.cleared_by
    ]
    return _logit(max(left, default=STEP))


def _logit(probability: float) -> float:
    return math.log(probability / (1 - probability))
