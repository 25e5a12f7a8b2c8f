"""Words that every rendering shares."""

from math import floor
from typing import Final

from myopolar.domain.anatomy import SEGMENT_NAMES
from myopolar.domain.display import VentricleView
from myopolar.domain.report import Evidence, MapReport, Opinion, VesselReport
from myopolar.domain.stored import MapImage

EVIDENCE: Final[dict[Evidence, str]] = {
    "simulated": "trained and calibrated on simulation, not on patients",
    "site-calibrated": "calibrated on this site's patients",
    "site-trained": "trained on this site's patients",
}


def whole(value: float) -> int:
    """An EF, a volume or a per cent as it is shown, and as it is held to a limit. Halves go up."""
    return floor(value + 0.5)


def percent(probability: float) -> str:
    """A probability that never reads as certain."""
    if probability < 0.01:
        return "<1%"
    return ">99%" if probability > 0.99 else f"{probability:.0%}"


def evidence(opinion: Opinion) -> str:
    """What an opinion rests on, in a word or two."""
    return f"{opinion.evidence}, provisional" if opinion.provisional else opinion.evidence


def view_name(view: MapReport | MapImage | VentricleView) -> str:
    """Such as "Stress, prone, corrected"."""
    corrected = "corrected" if view.attenuation_corrected else None
    return ", ".join(filter(None, (view.phase.capitalize(), view.position, corrected)))


def defect(vessel: VesselReport) -> str:
    """Such as "Severe, partly reversible"."""
    if not vessel.defect.positive:
        return "No defect"
    pattern = "reversibility undetermined" if vessel.pattern == "undetermined" else vessel.pattern
    return f"{vessel.severity.capitalize()}, {pattern.replace('-', ' ')}"


def places(vessel: VesselReport) -> str:
    """The segments that hold a territory's defect."""
    return ", ".join(SEGMENT_NAMES[number - 1] for number in vessel.segments).capitalize()
