"""A report as coded sections, each with one evidence. The SR and the FHIR bundle spell these."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Final, Literal, NamedTuple, get_args

from pydicom.sr.coding import Code

from myopolar.domain.acquisition import Phase
from myopolar.domain.anatomy import Vessel
from myopolar.domain.report import Evidence, MapReport, Opinion, Report, VesselReport
from myopolar.domain.wording import view_name
from myopolar.reports import codes

Topic = Literal[
    "the call on perfusion",
    "calls on single maps",
    "calls on territories",
    "segments, scores and TPD",
    "obstructive CAD",
    "obstructive CAD by vessel",
    "measurements",
]
STUDY: Final = "the call on perfusion"
DETAIL: Final = "segments, scores and TPD"


class Quantity(NamedTuple):
    """A number, for one segment if `site` is given."""

    name: Code
    value: float
    unit: Code
    site: Code | None = None


@dataclass(frozen=True, slots=True)
class Section:
    """`evidence` is None for measurements, in which no fitted probability or limit has a part."""

    title: str
    topic: Topic
    code: Code
    evidence: Evidence | None
    quantities: Sequence[Quantity]
    qualities: Sequence[tuple[Code, Code]] = ()
    opinion: Opinion | None = None
    vessel: Vessel | None = None
    phase: Phase | None = None

    @property
    def call(self) -> Code | None:
        return codes.PRESENT[self.opinion.positive] if self.opinion else None

    @property
    def coded(self) -> Iterator[tuple[Code, Code]]:
        """Every coded fact but the call: the phase, the qualities and the evidence."""
        if self.phase:
            yield codes.PATIENT_STATE, codes.PHASES[self.phase]
        yield from self.qualities
        if self.evidence:
            yield codes.EVIDENCE, codes.EVIDENCES[self.evidence]
        if self.opinion and self.opinion.provisional:
            yield codes.PROVISIONAL, codes.YES


def sections(report: Report) -> list[Section]:
    """Each takes the weakest evidence of everything that has a part in it."""
    study = report.abnormal
    found = [_call("Abnormal perfusion", STUDY, codes.PERFUSION, study)]
    for name, vessel in report.vessels.items():
        title = f"{name} territory defect"
        found.append(_call(title, "calls on territories", codes.DEFECT, vessel.defect, study, name))
    for view in report.maps:
        title, opinion = f"{view_name(view)} map", view.abnormal
        found.append(
            _call(title, "calls on single maps", codes.PERFUSION, opinion, study, phase=view.phase)
        )
    # Scores rest on the normal limits and also on the calls: a named segment scores at least 1.
    detail = _weakest(
        [section.evidence for section in found]
        + [e for view in report.maps for e in (view.segments_evidence, view.limits_evidence)]
    )
    found += [_defect(name, v, detail) for name, v in report.vessels.items() if v.defect.positive]
    found += [_sums(report, detail), *(_scores(view, detail) for view in report.maps)]
    if cad := report.cad:
        found.append(_call("Obstructive CAD", "obstructive CAD", codes.CAD, cad))
        found += [
            _call(
                f"{name} obstructive CAD", "obstructive CAD by vessel", codes.CAD, v.cad, cad, name
            )
            for name, v in report.vessels.items()
            if v.cad
        ]
    found += map(_measurements, report.maps)
    if tid := _known((codes.TID, report.tid, codes.NO_UNITS)):
        found.append(Section("Dilation", "measurements", codes.MEASUREMENTS, None, tid))
    return found


def _weakest(evidences: Iterable[Evidence | None]) -> Evidence:
    return min(filter(None, evidences), key=get_args(Evidence).index)


def _known(*rows: tuple[Code, float | None, Code]) -> list[Quantity]:
    return [Quantity(name, value, unit) for name, value, unit in rows if value is not None]


def _call(
    title: str,
    topic: Topic,
    code: Code,
    opinion: Opinion,
    whole: Opinion | None = None,
    vessel: Vessel | None = None,
    phase: Phase | None = None,
) -> Section:
    """A part's call is held consistent with the call on the `whole`, and so rests on it too."""
    numbers = _known(
        (codes.PROBABILITY, opinion.probability, codes.NO_UNITS),
        (codes.THRESHOLD, opinion.threshold, codes.NO_UNITS),
    )
    evidence = _weakest((opinion.evidence, (whole or opinion).evidence))
    return Section(title, topic, code, evidence, numbers, (), opinion, vessel, phase)


def _defect(name: Vessel, vessel: VesselReport, evidence: Evidence) -> Section:
    qualities = [
        (codes.REVERSIBILITY, codes.PATTERNS[vessel.pattern]),
        (codes.SEVERITY, codes.SEVERITIES[vessel.severity]),
        *((codes.SEGMENT_INVOLVED, codes.SEGMENTS[number - 1]) for number in vessel.segments),
    ]
    extent = [Quantity(codes.EXTENT, vessel.extent, codes.PERCENT)]
    title = f"{name} defect described"
    return Section(title, DETAIL, codes.DESCRIPTION, evidence, extent, qualities, vessel=name)


def _sums(report: Report, evidence: Evidence) -> Section:
    sums = _known(
        (codes.SSS, report.sss, codes.NO_UNITS),
        (codes.SRS, report.srs, codes.NO_UNITS),
        (codes.SDS, report.sds, codes.NO_UNITS),
        (codes.ISCHAEMIC, report.ischaemic_percent, codes.PERCENT),
    )
    return Section("Summed scores", DETAIL, codes.QUANTIFICATION, evidence, sums)


def _scores(view: MapReport, evidence: Evidence) -> Section:
    scores = [Quantity(codes.TPD, view.tpd, codes.PERCENT)] + [
        Quantity(codes.SCORE, segment.score, codes.NO_UNITS, site)
        for segment, site in zip(view.segments, codes.SEGMENTS, strict=True)
    ]
    title = f"{view_name(view)} scores"
    return Section(title, DETAIL, codes.QUANTIFICATION, evidence, scores, phase=view.phase)


def _measurements(view: MapReport) -> Section:
    measured = [
        Quantity(codes.UPTAKE, segment.uptake, codes.PERCENT, site)
        for segment, site in zip(view.segments, codes.SEGMENTS, strict=True)
    ]
    if lv := view.ventricle:
        measured[:0] = _known(
            (codes.EF, lv.ef, codes.PERCENT),
            (codes.EDV, lv.edv_ml, codes.MILLILITRES),
            (codes.ESV, lv.esv_ml, codes.MILLILITRES),
            (codes.CAVITY, lv.cavity_ml, codes.MILLILITRES),
        )
    title = f"{view_name(view)} measurements"
    return Section(title, "measurements", codes.MEASUREMENTS, None, measured, phase=view.phase)
