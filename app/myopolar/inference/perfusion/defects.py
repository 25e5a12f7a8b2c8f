"""The defects of the positive territories, as the model scored them."""

from collections.abc import Mapping

from myopolar.domain.anatomy import TERRITORIES, Vessel
from myopolar.domain.report import Opinion, VesselReport
from myopolar.domain.scores import Scored
from myopolar.imaging.quantification import defect_area
from myopolar.inference.perfusion.calls import StudyCall


def scored_defects(study: StudyCall) -> Scored:
    """Each positive territory's segments, from the first view that names it."""
    scores: dict[int, int] = {}
    for vessel, called in study.vessels.items():
        if called.positive:
            lead, *others = (m for m in study.maps if vessel in m.defects)
            at_rest = [m for m in others if m in (study.pair or ())]
            for m in (*at_rest, lead):
                scores |= {number: m.scores[number - 1] for number in m.defects[vessel]}
    pair = study.pair and (study.pair[0].scores, study.pair[1].scores)
    return Scored(scores, pair, study.worse_at_rest)


def territories(
    study: StudyCall, scored: Scored, cad: Mapping[Vessel, Opinion]
) -> dict[Vessel, VesselReport]:
    """What each holds of the defects."""
    vessels = {}
    for vessel, called in study.vessels.items():
        numbers, extent = scored.in_territory(vessel), 0
        if called.positive:
            view = next(m.view for m in study.maps if vessel in m.defects)
            area = defect_area(view.relative, view.deficits, numbers)
            extent = max(round(100 * area / len(TERRITORIES[vessel])), 1)
        vessels[vessel] = VesselReport(
            defect=called,
            cad=cad.get(vessel),
            segments=numbers,
            extent=extent,
            severity=scored.severity(numbers),
            pattern=scored.pattern(numbers),
        )
    return vessels
