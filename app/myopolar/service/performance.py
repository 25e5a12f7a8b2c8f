"""How the model's opinions compare with what this site's clinicians recorded."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Literal, NamedTuple

import numpy as np

from myopolar.cohorts import measures
from myopolar.domain.caller import Caller
from myopolar.domain.patient import Origin, StudyIdentity
from myopolar.domain.report import ModelInfo, Opinion, Part, Verdict
from myopolar.inference.manifest import MIN_PER_CLASS, SETTLED_PER_CLASS
from myopolar.service.access import authorize
from myopolar.service.core import Service
from myopolar.store import audit
from myopolar.store.reads import Compared, compared

Reference = Literal["blinded", "unblinded", "angiography"]

_BINS = 5
_SEXES = {"F": "Women", "M": "Men", None: "Sex not given"}


class _Opinions(Part):
    """The little of a report that is needed here."""

    model: ModelInfo
    abnormal: Opinion
    cad: Opinion | None = None


@dataclass(frozen=True, slots=True)
class _Case:
    patient: tuple[str | None, str]
    sex: str
    day: date
    model: str
    opinion: Opinion | None
    truth: bool
    verdict: Verdict | None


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


class Progress(NamedTuple):
    """The patients who have one class of read, and how many more adaptation needs."""

    patients: int
    to_start: int
    to_settle: int


class Performance(NamedTuple):
    """A comparison with no studies is None."""

    comparisons: dict[Reference, AgainstReference | None]
    progress: dict[str, Progress]
    without_opinion: int  # read, but nondiagnostic or failed
    own_reads_only: bool


def site_performance(service: Service, caller: Caller, origin: Origin = "patient") -> Performance:
    """A blinded reader gets only the studies they have read: a total can give one opinion away."""
    authorize(caller, "read")
    blinded = service.studies.blinds(caller)
    with service.database.read() as connection:
        cases, last_reads = _cases(compared(connection, caller.name if blinded else None), origin)
    with service.database.write() as connection:
        audit.record(connection, audit.Entry(caller.name, "view performance", "site"))
    usable = [case for case in last_reads if case.opinion]
    return Performance(
        {reference: _comparison(found) for reference, found in cases.items()},
        {"Normal": _progress(usable, False), "Abnormal": _progress(usable, True)},
        len(last_reads) - len(usable),
        blinded,
    )


def _cases(
    entries: Iterable[Compared], origin: Origin
) -> tuple[dict[Reference, list[_Case]], list[_Case]]:
    """A study counts once: by its last blinded read if it has one, and otherwise by its last."""
    blinded, last, angiography = {}, {}, {}
    for study_id, day, identity_json, report_json, verdict, read in entries:
        identity = StudyIdentity.model_validate_json(identity_json)
        if identity.origin != origin:
            continue
        who = identity.patient
        opinions = _Opinions.model_validate_json(report_json) if report_json else None
        model = f"{opinions.model.name} {opinions.model.version}" if opinions else ""
        patient = who.issuer, who.id or study_id
        case = _Case(patient, _SEXES[who.sex], day, model, None, False, verdict)
        if read.perfusion and read.perfusion.abnormal is not None:
            opinion = opinions.abnormal if opinions else None
            last[study_id] = replace(case, opinion=opinion, truth=read.perfusion.abnormal)
            if not read.opinion_shown:
                blinded[study_id] = last[study_id]
        if read.angiography and opinions:
            angiography[study_id] = replace(case, opinion=opinions.cad, truth=read.angiography.cad)
    cases: dict[Reference, list[_Case]] = {
        "blinded": [*blinded.values()],
        "unblinded": [case for study_id, case in last.items() if study_id not in blinded],
        "angiography": [*angiography.values()],
    }
    return cases, [*last.values()]


def _comparison(cases: Sequence[_Case]) -> AgainstReference | None:
    if not (cases := [case for case in cases if case.opinion]):
        return None

    def by(key: Callable[[_Case], str]) -> dict[str, Figures]:
        groups = defaultdict(list)
        for case in cases:
            groups[key(case)].append(case)
        return {name: _figures(groups[name]) for name in sorted(groups)}

    return AgainstReference(
        _figures(cases),
        _calibration(cases),
        by(lambda case: case.sex),
        by(lambda case: f"{case.day.year} Q{(case.day.month + 2) // 3}"),
        # Release 0.1.0 named the site's bundle also where the starter ran in its place.
        by(lambda case: f"{case.model}, {case.opinion and case.opinion.evidence}"),
        Counter((case.truth, case.verdict) for case in cases),
    )


def _figures(cases: Sequence[_Case]) -> Figures:
    truth = [case.truth for case in cases]
    opinions = [case.opinion for case in cases if case.opinion]
    probabilities = [opinion.probability for opinion in opinions]
    # With fewer, DeLong's interval is often a confident point.
    enough = min(truth.count(True), truth.count(False)) >= MIN_PER_CLASS
    return Figures(
        len(cases),
        sum(truth),
        measures.agreement([opinion.positive for opinion in opinions], truth),
        measures.calibration_error(probabilities, truth, _BINS),
        measures.auc(probabilities, truth) if enough else None,
    )


def _calibration(cases: Sequence[_Case]) -> list[Bin]:
    pairs = np.array([(case.opinion.probability, case.truth) for case in cases if case.opinion])
    which = np.minimum((pairs[:, 0] * _BINS).astype(int), _BINS - 1)
    bins = (pairs[which == number] for number in np.unique(which))
    return [Bin(len(held), *held.mean(axis=0).tolist()) for held in bins]


def _progress(cases: Sequence[_Case], truth: bool) -> Progress:
    count = len({case.patient for case in cases if case.truth == truth})
    return Progress(count, max(MIN_PER_CLASS - count, 0), max(SETTLED_PER_CLASS - count, 0))
