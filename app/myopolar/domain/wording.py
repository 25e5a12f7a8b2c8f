"""Words that every rendering shares."""

from math import floor
from typing import TYPE_CHECKING, Final

from myopolar.domain.anatomy import SEGMENT_NAMES
from myopolar.domain.display import VentricleView
from myopolar.domain.read import Call
from myopolar.domain.report import Defect, Evidence, MapReport, Opinion, Report

if TYPE_CHECKING:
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


def view_name(view: "MapReport | MapImage | VentricleView") -> str:
    """Such as "Stress, prone, corrected"."""
    corrected = "corrected" if view.attenuation_corrected else None
    return ", ".join(filter(None, (view.phase.capitalize(), view.position, corrected)))


def protocol(view: MapReport) -> str:
    """Such as "SPECT, Tc-99m sestamibi, from a volume"."""
    form = {"grid": "polar map", "segments": "17-segment table"}.get(view.form, view.form)
    return ", ".join(filter(None, (view.modality, view.tracer, view.camera, f"from a {form}")))


def protocols(report: Report) -> list[str]:
    """How each view was made."""
    return [f"{view_name(view)}: {protocol(view)}." for view in report.maps]


def headline(verdict: Call) -> str:
    """The sentence that an impression begins with."""
    return "Cannot be read." if verdict == "unreadable" else f"{verdict.capitalize()} study."


def defect(found: Defect) -> str:
    """Such as "Large, severe, partly reversible"."""
    return f"{found.size.capitalize()}, {found.severity}, {pattern(found)}"


def pattern(found: Defect) -> str:
    """Such as "partly reversible"."""
    undetermined = found.pattern == "undetermined"
    return "reversibility undetermined" if undetermined else found.pattern.replace("-", " ")


def territories(found: Defect) -> str:
    """Such as "RCA, into LCx"."""
    main, *others = found.territories
    return f"{main}, into {' and '.join(others)}" if others else main


def places(found: Defect) -> str:
    """The segments that hold a defect."""
    return ", ".join(SEGMENT_NAMES[number - 1] for number in found.segments).capitalize()
