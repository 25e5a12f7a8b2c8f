"""How the model's opinions compare with what this site's clinicians recorded."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from sqlalchemy import Connection

from myopolar.cohorts import measures
from myopolar.cohorts.study import patients_by_label
from myopolar.domain.acquisition import Phase
from myopolar.domain.caller import Caller
from myopolar.domain.patient import Origin
from myopolar.domain.report import ModelInfo, Opinion, Part, Verdict
from myopolar.inference.manifest import MIN_PER_CLASS, SETTLED_PER_CLASS
from myopolar.service.access import authorize
from myopolar.service.cases import SiteCase, site_cases
from myopolar.service.core import Service
from myopolar.store import audit, reads

Reference = Literal["blinded", "unblinded", "angiography"]

MOST_STUDIES = 2000  # the newest that have reads, since each one's report must be read
_BINS = 5
_SEXES = {"F": "Women", "M": "Men", None: "Sex not given"}


class _View(Part):
    phase: Phase


class _Opinions(Part):
    """The little of a report that is needed here."""

    model: ModelInfo
    abnormal: Opinion
    cad: Opinion | None = None
    maps: list[_View]


@dataclass(frozen=True, slots=True)
class _Study:
    """A case that the model gave an opinion on."""

    patient: tuple[str | None, str]
    phases: frozenset[Phase]
    sex: str
    quarter: str
    model: str
    perfusion: Opinion
    cad: Opinion | None
    verdict: Verdict | None
    calls: dict[bool, dict[str, bool | None]]  # each reader's, without and with unblinded reads
    labels: dict[bool, bool | None]  # likewise, the majority's
    angiography: bool | None


class _Case(NamedTuple):
    study: _Study
    opinion: Opinion
    truth: bool


class Figures(NamedTuple):
    """The measures on one group of studies."""

    studies: int
    positives: int
    agreement: measures.Agreement
    calibration_error: float
    auc: measures.Auc | None


class Bin(NamedTuple):
    """Studies that were given a similar probability."""

    studies: int
    predicted: float
    observed: float


class AgainstReference(NamedTuple):
    """The model against one kind of reference."""

    overall: Figures
    calibration: list[Bin]
    by_sex: dict[str, Figures]
    by_quarter: dict[str, Figures]
    by_model: dict[str, Figures]
    verdicts: Counter[tuple[bool, Verdict | None]]  # studies, by the reference and the verdict


class Share(NamedTuple):
    """How often two calls agreed."""

    agreed: int
    of: int


class ReaderAgreement(NamedTuple):
    """One reader's calls. An undecided one is compared with nothing."""

    reader: str
    studies: int
    abnormal: int
    undecided: int
    with_model: Share
    with_colleagues: Share  # each pair of calls on one study counts
    with_angiography: Share


class Progress(NamedTuple):
    """The patients of an export whose studies have the same phases, by their label."""

    phases: frozenset[Phase]
    normal: int
    abnormal: int

    def lacking(self, wanted: int) -> int:
        """How many more patients it takes to have this many of each class."""
        return max(wanted - self.normal, 0) + max(wanted - self.abnormal, 0)


class Performance(NamedTuple):
    """A comparison with no studies is None."""

    comparisons: dict[Reference, AgainstReference | None]
    readers: dict[Reference, list[ReaderAgreement]]
    progress: Progress
    progress_unblinded: Progress
    nondiagnostic: int
    undecided: int
    own_reads_only: bool
    newest_only: bool


def site_performance(service: Service, caller: Caller, origin: Origin = "patient") -> Performance:
    """A blinded reader gets only the studies they have read: a total can give one opinion away."""
    authorize(caller, "read")
    blinded = service.studies.blinds(caller)
    with service.database.read() as connection:
        cases = site_cases(connection, caller.name if blinded else None, MOST_STUDIES)
        every = [_study(connection, case) for case in cases if case.identity.origin == origin]
        older = reads.more_studies_than(connection, MOST_STUDIES)
    with service.database.write() as connection:
        audit.record(connection, audit.Entry(caller.name, "view performance", "site"))
    studies = [study for study in every if study]
    in_view = [study for study in studies if study.labels[False] is None]
    return Performance(
        comparisons={
            "blinded": _comparison([(s, s.perfusion, s.labels[False]) for s in studies]),
            "unblinded": _comparison([(s, s.perfusion, s.labels[True]) for s in in_view]),
            "angiography": _comparison([(s, s.cad, s.angiography) for s in studies]),
        },
        readers={
            "blinded": [*_readers(studies, unblinded=False)],
            "unblinded": [*_readers(studies, unblinded=True)],
        },
        progress=_progress(studies, unblinded=False),
        progress_unblinded=_progress(studies, unblinded=True),
        nondiagnostic=len(every) - len(studies),
        undecided=sum(bool(s.calls[True]) and s.labels[True] is None for s in in_view),
        own_reads_only=blinded,
        newest_only=older,
    )


def _study(connection: Connection, case: SiteCase) -> _Study | None:
    reported, first_read = case.newest, case.record[0].revision
    if not reported.report_json:
        return None
    said = _Opinions.model_validate_json(reported.report_json)
    # A site's bundle that came after the read may have been fitted on it.
    fitted = any(o and o.evidence != "simulated" for o in (said.abnormal, said.cad))
    if fitted and reported.revision > first_read:
        reported = reads.newest_report_as_of(connection, case.id, first_read) or reported
        said = _Opinions.model_validate_json(reported.report_json or b"")
    return _Study(
        patient=case.patient,
        phases=frozenset(view.phase for view in said.maps),
        sex=_SEXES[case.identity.patient.sex],
        quarter=f"{case.day.year} Q{(case.day.month + 2) // 3}",
        model=f"{said.model.name} {said.model.version}",
        perfusion=said.abnormal,
        cad=said.cad,
        verdict=reported.verdict,
        calls={
            unblinded: {reader: read.abnormal for reader, read in case.reads(unblinded).items()}
            for unblinded in (False, True)
        },
        labels={unblinded: case.abnormal(unblinded) for unblinded in (False, True)},
        angiography=case.angiography.cad if case.angiography else None,
    )


def _comparison(
    found: Sequence[tuple[_Study, Opinion | None, bool | None]],
) -> AgainstReference | None:
    cases = [
        _Case(s, opinion, truth) for s, opinion, truth in found if opinion and truth is not None
    ]
    if not cases:
        return None

    def by(key: Callable[[_Case], str]) -> dict[str, Figures]:
        groups = defaultdict(list)
        for case in cases:
            groups[key(case)].append(case)
        return {name: _figures(groups[name]) for name in sorted(groups)}

    return AgainstReference(
        _figures(cases),
        _calibration(cases),
        by(lambda case: case.study.sex),
        by(lambda case: case.study.quarter),
        # Release 0.1.0 named the site's bundle also where the starter ran in its place.
        by(lambda case: f"{case.study.model}, {case.opinion.evidence}"),
        Counter((case.truth, case.study.verdict) for case in cases),
    )


def _figures(cases: Sequence[_Case]) -> Figures:
    truth = [case.truth for case in cases]
    opinions = [case.opinion for case in cases]
    probabilities = [opinion.probability for opinion in opinions]
    enough = min(truth.count(True), truth.count(False)) >= MIN_PER_CLASS
    return Figures(
        len(cases),
        sum(truth),
        measures.agreement([opinion.positive for opinion in opinions], truth),
        measures.calibration_error(probabilities, truth, _BINS),
        measures.auc(probabilities, truth) if enough else None,
    )


def _calibration(cases: Sequence[_Case]) -> list[Bin]:
    pairs = np.array([(case.opinion.probability, case.truth) for case in cases])
    which = np.minimum((pairs[:, 0] * _BINS).astype(int), _BINS - 1)
    bins = (pairs[which == number] for number in np.unique(which))
    return [Bin(len(held), *held.mean(axis=0).tolist()) for held in bins]


def _readers(studies: Sequence[_Study], unblinded: bool) -> Iterator[ReaderAgreement]:
    """Their blinded calls, or else their calls on the studies that they never read blind."""
    theirs = defaultdict(list)
    for study in studies:
        for reader, call in study.calls[unblinded].items():
            if not (unblinded and reader in study.calls[False]):
                theirs[reader].append((study, call))
    for reader, own in sorted(theirs.items()):
        yield ReaderAgreement(
            reader,
            studies=len(own),
            abnormal=sum(call is True for _, call in own),
            undecided=sum(call is None for _, call in own),
            with_model=_share([(call, study.perfusion.positive) for study, call in own]),
            with_colleagues=_share(
                [
                    (call, other)
                    for study, call in own
                    for colleague, other in study.calls[unblinded].items()
                    if colleague != reader
                ]
            ),
            with_angiography=_share([(call, study.angiography) for study, call in own]),
        )


def _share(pairs: Sequence[tuple[bool | None, bool | None]]) -> Share:
    same = [one == other for one, other in pairs if None not in (one, other)]
    return Share(sum(same), len(same))


def _progress(studies: Sequence[_Study], unblinded: bool) -> Progress:
    """Of the phases that are nearest to enough, since `adapt` cannot pool their labels."""
    groups = defaultdict(list)
    for study in studies:
        groups[study.phases].append((study.patient, study.labels[unblinded]))
    found = [Progress(phases, *patients_by_label(groups[phases])[::-1]) for phases in groups]
    return min(
        found,
        key=lambda progress: (progress.lacking(MIN_PER_CLASS), progress.lacking(SETTLED_PER_CLASS)),
        default=Progress(frozenset(), 0, 0),
    )
