"""What a study says of each coronary territory."""

from app.domain.anatomy import TERRITORIES, Vessel
from app.domain.report import Opinion, Pattern, Severity, VesselReport
from app.imaging.quantification import defect_area
from app.inference.calls import Reading
from app.inference.comparison import Comparison

_SEVERITY_BY_SCORE: tuple[Severity, ...] = ("none", "mild", "moderate", "severe", "severe")


def vessel_report(
    vessel: Vessel, comparison: Comparison, study: Opinion, cad: Opinion | None
) -> VesselReport:
    """Described from the first view, stress before rest, that shows a defect there."""
    standing = [r for r in comparison.readings if vessel not in r.cleared_by]
    showing = [r for r in standing if vessel in r.defects]
    likeliest = max((r.vessels[vessel] for r in showing or standing), key=lambda o: o.probability)
    defect = _within(likeliest, study)
    if not showing:
        return VesselReport(
            defect=defect, cad=cad, segments=[], extent=0, severity="none", pattern="none"
        )
    lead = showing[0]
    numbers = lead.defects[vessel]
    area = defect_area(lead.view.relative, lead.view.deficits, numbers)
    return VesselReport(
        defect=defect,
        cad=cad,
        segments=numbers,
        extent=max(round(100 * area / len(TERRITORIES[vessel])), 1),
        severity=_SEVERITY_BY_SCORE[max(lead.scores[number - 1] for number in numbers)],
        pattern=_pattern(vessel, comparison, lead),
    )


def _within(defect: Opinion, study: Opinion) -> Opinion:
    """A territory is no likelier to be abnormal than the study."""
    if defect.probability <= study.probability:
        return defect
    threshold = min(defect.threshold, study.probability) if defect.positive else defect.threshold
    return defect.model_copy(update={"probability": study.probability, "threshold": threshold})


def _pattern(vessel: Vessel, comparison: Comparison, lead: Reading) -> Pattern:
    for pair in comparison.pairs:
        if (pair.stress if lead.view.phase == "stress" else pair.rest).counts(vessel):
            return pair.pattern(vessel)
    return "undetermined"
