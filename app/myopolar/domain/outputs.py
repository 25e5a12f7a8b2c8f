"""A report taken apart into its outputs, each with the evidence that it rests on."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, get_args

from myopolar.domain.acquisition import Phase
from myopolar.domain.anatomy import Vessel
from myopolar.domain.findings import Topic
from myopolar.domain.read import Call, PhaseRead, RecordedPerfusion
from myopolar.domain.report import (
    Cause,
    Defect,
    Evidence,
    MapReport,
    Opinion,
    Report,
    Size,
    VentricleReport,
)
from myopolar.domain.scores import difference_score, per_cent
from myopolar.domain.wording import view_name


class Described(NamedTuple):
    """A defect, with its per cent of its territory if it is all that is named there."""

    defect: Defect
    extent: float | None


class Explained(NamedTuple):
    """What the gates make of a fixed defect."""

    cause: Cause
    segments: Sequence[int]


class SummedScores(NamedTuple):
    """The scores of the whole study."""

    sss: int | None
    srs: int | None
    sds: int | None
    ischaemic_percent: float | None
    fixed_percent: float | None


class Concluded(NamedTuple):
    """A physician's verdict."""

    verdict: Call


class Measurements(NamedTuple):
    """What was measured, with no opinion on it."""

    uptake: Sequence[float] = ()  # of each segment
    ventricle: VentricleReport | None = None
    tid: float | None = None
    thickening: Sequence[float] = ()  # of each segment, from gates
    motion_mm: Sequence[float] = ()


@dataclass(frozen=True, slots=True)
class Output:
    """One part of a report. Measurements and a physician's findings have no `evidence`."""

    title: str
    topic: Topic
    evidence: Evidence | None
    content: (
        Opinion
        | Described
        | Explained
        | MapReport
        | SummedScores
        | Measurements
        | PhaseRead
        | Concluded
    )
    vessel: Vessel | None = None
    phase: Phase | None = None

    @property
    def opinion(self) -> Opinion | None:
        return self.content if isinstance(self.content, Opinion) else None


def outputs_of(report: Report) -> list[Output]:
    """Each takes the weakest evidence of everything that has a part in it."""
    study, vessels = report.abnormal, report.vessels.items()
    found = [_call("Abnormal perfusion", Topic.PERFUSION, study, study)]
    for name, vessel in vessels:
        title = f"{name} territory defect"
        found.append(_call(title, Topic.TERRITORIES, vessel.defect, study, name))
    for view in report.maps:
        title = f"{view_name(view)} map"
        found.append(_call(title, Topic.MAPS, view.abnormal, study, phase=view.phase))

    # Scores rest on the normal limits and also on the calls: a named segment scores at least 1.
    scored = _weakest(
        [output.evidence for output in found]
        + [e for view in report.maps for e in (view.segments_evidence, view.limits_evidence)]
    )
    for defect in defects_of(report):
        vessel = report.vessels[name := defect.territories[0]]
        described = Described(defect, vessel.extent if vessel.segments == defect.segments else None)
        found.append(Output(f"{name} defect described", Topic.SCORES, scored, described, name))
        if defect.likely:  # its limits are the phantoms', whatever the site has fitted
            explained = Explained(defect.likely, defect.segments)
            title = f"{name} defect in the gates"
            found.append(Output(title, Topic.CAUSES, "simulated", explained, name))
    sums = SummedScores(*(getattr(report, name) for name in SummedScores._fields))
    found.append(Output("Summed scores", Topic.SCORES, scored, sums))
    for view in report.maps:
        title = f"{view_name(view)} scores"
        found.append(Output(title, Topic.SCORES, scored, view, phase=view.phase))

    found += _cad_calls(report)
    for view in report.maps:
        measured = Measurements(
            [segment.uptake for segment in view.segments],
            view.ventricle,
            thickening=[s.thickening for s in view.segments if s.thickening is not None],
            motion_mm=[s.motion_mm for s in view.segments if s.motion_mm is not None],
        )
        title = f"{view_name(view)} measurements"
        found.append(Output(title, Topic.MEASUREMENTS, None, measured, phase=view.phase))
    if report.tid is not None:
        found.append(Output("Dilation", Topic.MEASUREMENTS, None, Measurements(tid=report.tid)))
    return found


def summed_scores(read: RecordedPerfusion) -> SummedScores:
    """Those that a reader's scores give."""
    stress, rest = (one and one.scores for one in (read.stress, read.rest))
    sss, srs = (sum(scores) if scores else None for scores in (stress, rest))
    if not (stress and rest):
        return SummedScores(sss, srs, None, None, None)
    sds = difference_score(stress, rest)
    return SummedScores(sss, srs, sds, per_cent(sds), per_cent(sum(stress) - sds))


def defects_of(report: Report) -> list[Defect]:
    """A report of release 0.1.0 lists none, and has one in each positive territory."""
    return report.defects or [
        Defect(
            segments=vessel.segments,
            territories=[name],
            size=_size(len(vessel.segments)),
            severity=vessel.severity,
            pattern=vessel.pattern,
        )
        for name, vessel in report.vessels.items()
        if vessel.defect.positive
    ]


def _size(segments: int) -> Size:
    """As that release's impressions put it."""
    return "small" if segments <= 2 else "medium" if segments <= 4 else "large"


def _cad_calls(report: Report) -> Iterator[Output]:
    if cad := report.cad:
        yield _call("Obstructive CAD", Topic.CAD, cad, cad)
        for name, vessel in report.vessels.items():
            if vessel.cad:
                yield _call(f"{name} obstructive CAD", Topic.CAD_BY_VESSEL, vessel.cad, cad, name)


def _call(
    title: str,
    topic: Topic,
    opinion: Opinion,
    whole: Opinion,
    vessel: Vessel | None = None,
    phase: Phase | None = None,
) -> Output:
    """A part's call is held consistent with the call on the `whole`, and so rests on it too."""
    evidence = _weakest((opinion.evidence, whole.evidence))
    return Output(title, topic, evidence, opinion, vessel, phase)


def _weakest(evidences: Iterable[Evidence | None]) -> Evidence:
    return min(filter(None, evidences), key=get_args(Evidence).index)
