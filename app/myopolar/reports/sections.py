"""A release's outputs in codes and quantities. The SR, FHIR and HL7 spell these."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pydicom.sr.coding import Code

from myopolar.domain.anatomy import Vessel
from myopolar.domain.findings import Topic
from myopolar.domain.outputs import (
    Concluded,
    Described,
    Explained,
    Measurements,
    Output,
    SummedScores,
)
from myopolar.domain.read import PhaseRead
from myopolar.domain.release import Release
from myopolar.domain.report import MapReport, Opinion
from myopolar.reports import codes

CALLS = {
    Topic.PERFUSION: codes.PERFUSION,
    Topic.MAPS: codes.PERFUSION,
    Topic.TERRITORIES: codes.DEFECT,
    Topic.CAD: codes.CAD,
    Topic.CAD_BY_VESSEL: codes.CAD,
    Topic.ENHANCEMENT: codes.ENHANCEMENT,
}


class Quantity(NamedTuple):
    """A number, for one segment if `site` is given."""

    name: Code
    value: float
    unit: Code
    site: Code | None = None


@dataclass(frozen=True, slots=True)
class Section:
    """One output. `coded` is every coded fact but the call."""

    title: str
    code: Code
    call: Code | None
    vessel: Vessel | None
    quantities: Sequence[Quantity]
    coded: Sequence[tuple[Code, Code]]


def section_of(output: Output) -> Section:
    """The output's numbers, then its phase, its qualities and its evidence."""
    code, quantities = _quantities(output)
    opinion = output.opinion
    coded = [(codes.PATIENT_STATE, codes.PHASES[output.phase])] if output.phase else []
    if isinstance(output.content, Described):
        defect = output.content.defect
        coded += [
            (codes.REVERSIBILITY, codes.PATTERNS[defect.pattern]),
            (codes.SEVERITY, codes.SEVERITIES[defect.severity]),
            (codes.SIZE, codes.SIZES[defect.size]),
            *((codes.ALSO_IN, codes.ARTERIES[name]) for name in defect.territories[1:]),
            *((codes.SEGMENT_INVOLVED, codes.SEGMENTS[number - 1]) for number in defect.segments),
        ]
    elif isinstance(explained := output.content, Explained):
        coded.append((codes.CAUSE, codes.CAUSES[explained.cause]))
        coded += [(codes.SEGMENT_INVOLVED, codes.SEGMENTS[n - 1]) for n in explained.segments]
    if output.evidence:
        coded.append((codes.EVIDENCE, codes.EVIDENCES[output.evidence]))
    if opinion and opinion.provisional:
        coded.append((codes.PROVISIONAL, codes.YES))
    call = codes.PRESENT[opinion.positive] if opinion else None
    if isinstance(output.content, PhaseRead):
        call = codes.PRESENT[output.content.abnormal]
    elif isinstance(output.content, Concluded):
        call = codes.VERDICTS[output.content.verdict]
    return Section(output.title, code, call, output.vessel, quantities, coded)


def name_with_site(quantity: Quantity) -> Code:
    """For a form whose values have no site of their own, the segment is part of the code."""
    name, site = quantity.name, quantity.site
    if site is None:
        return name
    number = codes.SEGMENTS.index(site) + 1
    return Code(f"{name.value}-{number}", codes.SCHEME, f"{name.meaning}, {site.meaning}")


def narrative(release: Release) -> list[str]:
    """The impression and the notes. A copy that no longer stands says so first."""
    return sorted([release.impression, *release.notes], key=lambda s: s != release.edition.lapsed)


def _quantities(output: Output) -> tuple[Code, list[Quantity]]:
    match output.content:
        case Opinion() as opinion:
            return CALLS[output.topic], _known(
                (codes.PROBABILITY, opinion.probability, codes.NO_UNITS),
                (codes.THRESHOLD, opinion.threshold, codes.NO_UNITS),
            )
        case Described() as described:
            return codes.DESCRIPTION, _known((codes.EXTENT, described.extent, codes.PERCENT))
        case Explained():
            return codes.CAUSE, []
        case SummedScores() as sums:
            return codes.QUANTIFICATION if output.evidence else codes.SUMMED_SCORES, _known(
                (codes.SSS, sums.sss, codes.NO_UNITS),
                (codes.SRS, sums.srs, codes.NO_UNITS),
                (codes.SDS, sums.sds, codes.NO_UNITS),
                (codes.ISCHAEMIC, sums.ischaemic_percent, codes.PERCENT),
                (codes.FIXED, sums.fixed_percent, codes.PERCENT),
            )
        case MapReport() as view:
            scores = _by_segment(codes.SCORE, [s.score for s in view.segments], codes.NO_UNITS)
            return codes.QUANTIFICATION, [Quantity(codes.TPD, view.tpd, codes.PERCENT), *scores]
        case PhaseRead() as read:
            return codes.PERFUSION, _by_segment(codes.SCORE, read.scores or (), codes.NO_UNITS)
        case Concluded():
            return codes.FINDING, []
        case Measurements() as measured:
            return codes.MEASUREMENTS, _measurements(measured)


def _measurements(measured: Measurements) -> list[Quantity]:
    found = _known((codes.TID, measured.tid, codes.NO_UNITS))
    if lv := measured.ventricle:
        found += _known(
            (codes.EF, lv.ef, codes.PERCENT),
            (codes.EDV, lv.edv_ml, codes.MILLILITRES),
            (codes.ESV, lv.esv_ml, codes.MILLILITRES),
            (codes.CAVITY, lv.cavity_ml, codes.MILLILITRES),
        )
    return [
        *found,
        *_by_segment(codes.UPTAKE, measured.uptake, codes.PERCENT),
        *_by_segment(codes.THICKENING, measured.thickening, codes.PERCENT),
        *_by_segment(codes.MOTION, measured.motion_mm, codes.MILLIMETRES),
    ]


def _known(*rows: tuple[Code, float | None, Code]) -> list[Quantity]:
    return [Quantity(name, value, unit) for name, value, unit in rows if value is not None]


def _by_segment(name: Code, values: Sequence[float], unit: Code) -> list[Quantity]:
    return [Quantity(name, value, unit, codes.SEGMENTS[n]) for n, value in enumerate(values)]
