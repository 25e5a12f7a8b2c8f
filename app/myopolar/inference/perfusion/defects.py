"""The defects of the positive territories, described from their scores."""

from collections.abc import Iterator, Mapping, Sequence

from myopolar.domain.anatomy import TERRITORIES, Vessel
from myopolar.domain.report import Defect, Opinion, Pattern, Severity, Size, VesselReport
from myopolar.imaging.quantification import defect_area
from myopolar.imaging.segments import NEIGHBOURS
from myopolar.inference.perfusion.calls import StudyCall

_SEVERITY_BY_SCORE: tuple[Severity, ...] = ("none", "mild", "moderate", "severe", "severe")
# ASNC's sizes: 1 or 2 segments, 3 or 4, and 5 or more.
_SIZE_BY_SEGMENTS: tuple[Size, ...] = ("small", "small", "medium", "medium", "large")


def describe(
    study: StudyCall, cad: Mapping[Vessel, Opinion]
) -> tuple[dict[Vessel, VesselReport], list[Defect]]:
    """Each territory, from the first view that names it; then the defects, worst first."""
    vessels = {}
    scores: dict[int, int] = {}
    for vessel, called in study.vessels.items():
        numbers, extent = [], 0
        if called.positive:
            lead, *others = (m for m in study.maps if vessel in m.defects)
            at_rest = [m for m in others if m in (study.pair or ())]
            for m in (*at_rest, lead):
                scores |= {number: m.scores[number - 1] for number in m.defects[vessel]}
            numbers = [number for number in TERRITORIES[vessel] if number in scores]
            area = defect_area(lead.view.relative, lead.view.deficits, numbers)
            extent = max(round(100 * area / len(TERRITORIES[vessel])), 1)
        vessels[vessel] = VesselReport(
            defect=called,
            cad=cad.get(vessel),
            segments=numbers,
            extent=extent,
            severity=_SEVERITY_BY_SCORE[max((scores[number] for number in numbers), default=0)],
            pattern=_pattern(study, numbers) if numbers else "none",
        )

    def summed(numbers: Sequence[int], within: Sequence[int] | None = None) -> int:
        return sum(scores[number] for number in numbers if number in (within or numbers))

    defects = []
    for numbers in sorted(_connected(set(scores)), key=summed, reverse=True):
        shares = {vessel: summed(numbers, within) for vessel, within in TERRITORIES.items()}
        defects.append(
            Defect(
                segments=numbers,
                territories=sorted(filter(shares.get, shares), key=lambda name: -shares[name]),
                size=_SIZE_BY_SEGMENTS[min(len(numbers), len(_SIZE_BY_SEGMENTS)) - 1],
                severity=_SEVERITY_BY_SCORE[max(scores[number] for number in numbers)],
                pattern=_pattern(study, numbers),
            )
        )
    return vessels, defects


def reversible_and_fixed(study: StudyCall, numbers: Sequence[int]) -> tuple[int, int]:
    """The two parts of these segments' stress score. Worse at rest cancels no ischaemia."""
    both = [[m.scores[number - 1] for m in study.pair or ()] for number in numbers if study.pair]
    fixed = sum(map(min, both))
    return sum(stress for stress, _ in both) - fixed, fixed


def _pattern(study: StudyCall, numbers: Sequence[int]) -> Pattern:
    reversible, fixed = reversible_and_fixed(study, numbers)
    if study.worse_at_rest(numbers) or not reversible + fixed:
        return "undetermined"
    return "partly-reversible" if reversible and fixed else "reversible" if reversible else "fixed"


def _connected(numbers: set[int]) -> Iterator[list[int]]:
    while numbers:
        group = [min(numbers)]
        for one in group:  # it grows as it is read
            numbers = numbers - {one}
            group += [n for n in numbers if NEIGHBOURS[one - 1, n - 1] and n not in group]
        yield sorted(group)
