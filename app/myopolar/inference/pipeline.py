"""From what was sent to outcomes, the same way for every kind of study and every caller."""

import gc
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Final, Generic, Protocol, TypeVar

from myopolar.cohorts.study import CohortStudy
from myopolar.domain.errors import RefusedError, TooLargeError
from myopolar.domain.mde import MdeStudy
from myopolar.domain.outcome import Outcome
from myopolar.domain.study import Study
from myopolar.domain.submission import Kind, Submission
from myopolar.inference.bundle import Bundle
from myopolar.intake.contents import Inspection
from myopolar.settings import Device

_Study = TypeVar("_Study")
_Study_contra = TypeVar("_Study_contra", contravariant=True)

_COHORT_BATCH = 16  # more gains nothing, and keeps reports alive through costly garbage collections


class Analyser(Protocol[_Study_contra]):
    """A bundle, loaded and ready."""

    provider: str

    def analyse(self, studies: Sequence[_Study_contra]) -> list[Outcome]: ...


@dataclass(frozen=True, slots=True)
class Steps(Generic[_Study]):
    """How one kind of study is checked, read and analysed."""

    inspect: Callable[[Submission], Inspection]
    read: Callable[[Submission], _Study]
    analyser: Callable[[Bundle, Device], Analyser[_Study]]


def _perfusion() -> Steps[Study]:
    from myopolar.inference.perfusion.analyser import PerfusionAnalyser
    from myopolar.intake.perfusion import inspect, read

    return Steps(inspect, read, PerfusionAnalyser)


def _mde() -> Steps[MdeStudy]:
    from myopolar.inference.mde.analyser import MdeAnalyser
    from myopolar.intake.mde.survey import inspect, read

    return Steps(inspect, read, MdeAnalyser)


# Functions, so that a study of maps does not wait for SciPy and pydicom to be imported.
_STEPS: Final[dict[Kind, Callable[[], Steps[Any]]]] = {"perfusion": _perfusion, "mde": _mde}


def inspect(submission: Submission) -> Inspection:
    """Check a submission's headers and limits, or refuse it. No pixel is decoded."""
    steps = _STEPS[submission.kind]()
    if not (submission.uploads and gc.isenabled()):
        return steps.inspect(submission)
    gc.disable()  # it would go over thousands of live headers again and again, for a third longer
    try:
        return steps.inspect(submission)
    finally:
        gc.enable()


class Pipeline:
    """One bundle, ready to analyse."""

    def __init__(self, bundle: Bundle, device: Device) -> None:
        self._bundle = bundle
        self._steps = _STEPS[bundle.manifest.kind]()
        self._analyser = self._steps.analyser(bundle, device)
        self.provider = self._analyser.provider

    def run(self, submissions: Sequence[Submission]) -> list[Outcome]:
        """One outcome for each submission. Input that proves unreadable fails by itself."""
        for submission in submissions:
            self._bundle.check_reads(submission.kind)
        read = [_unless_refused(partial(self._steps.read, s)) for s in submissions]
        return _analyse_the_rest(self._analyser, read)

    def read_and_analyse(self, source: Submission | CohortStudy) -> Outcome:
        """As `run` for one study, but input that cannot be read raises."""
        self._bundle.check_reads(source.kind)
        study = source.load() if isinstance(source, CohortStudy) else self._steps.read(source)
        return self._analyser.analyse([study])[0]


def analyse_cohort(analyser: Analyser[Study], cohort: Iterable[CohortStudy]) -> Iterator[Outcome]:
    """One outcome for each study, in order and in bounded memory."""
    batch: list[Study | Outcome] = []
    for entry in cohort:
        batch.append(item := _unless_refused(entry.load))
        if len(batch) == _COHORT_BATCH or (isinstance(item, Study) and item.volumes):
            yield from _analyse_the_rest(analyser, batch)
            batch = []
    yield from _analyse_the_rest(analyser, batch)


def _unless_refused(read: Callable[[], _Study]) -> _Study | Outcome:
    try:
        return read()
    except (RefusedError, TooLargeError) as refusal:
        return Outcome("failed", reason=str(refusal))


def _analyse_the_rest(
    analyser: Analyser[_Study], items: Sequence[_Study | Outcome]
) -> list[Outcome]:
    """Replace each study by its outcome, keeping the outcomes that are already known."""
    analysed = iter(analyser.analyse([item for item in items if not isinstance(item, Outcome)]))
    return [item if isinstance(item, Outcome) else next(analysed) for item in items]
