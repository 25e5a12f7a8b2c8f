"""From submissions to outcomes, for workers and the command line alike."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from myopolar import intake
from myopolar.cohorts.study import CohortStudy
from myopolar.domain.errors import RefusedError, TooLargeError
from myopolar.domain.outcome import Outcome
from myopolar.domain.study import Study
from myopolar.domain.submission import Submission
from myopolar.inference.bundle import Bundle
from myopolar.inference.perfusion.analyser import PerfusionAnalyser
from myopolar.settings import Device

_Study = TypeVar("_Study")


class Pipeline:
    """One bundle, ready to analyse."""

    def __init__(self, bundle: Bundle, device: Device) -> None:
        self._bundle = bundle
        if bundle.manifest.kind == "mde":
            from myopolar.inference.mde.analyser import MdeAnalyser  # SciPy, which maps do not need

            self._analyser: PerfusionAnalyser | MdeAnalyser = MdeAnalyser(bundle, device)
        else:
            self._analyser = PerfusionAnalyser(bundle, device)
        self.provider = self._analyser.provider

    def run(self, submissions: Sequence[Submission]) -> list[Outcome]:
        """One outcome for each submission. Input that proves unreadable fails by itself."""
        for submission in submissions:
            self._bundle.check_reads(submission.kind)
        if isinstance(self._analyser, PerfusionAnalyser):
            return analyse_the_rest(self._analyser, [_read(intake.read, s) for s in submissions])
        from myopolar.intake.mde.survey import read

        studies = (_read(read, submission) for submission in submissions)
        return [s if isinstance(s, Outcome) else self._analyser.analyse(s) for s in studies]


def _read(read: Callable[[Submission], _Study], submission: Submission) -> _Study | Outcome:
    try:
        return read(submission)
    except (RefusedError, TooLargeError) as refusal:
        return Outcome("failed", reason=str(refusal))


_BATCH = 16  # more gains nothing, and keeps reports alive through costly garbage collections


def analyse_cohort(analyser: PerfusionAnalyser, cohort: Iterable[CohortStudy]) -> Iterator[Outcome]:
    """One outcome for each study, in order. A study that cannot be read has `failed`."""
    batch: list[Study | Outcome] = []
    for entry in cohort:
        try:
            item: Study | Outcome = entry.load()
        except (RefusedError, TooLargeError) as refusal:
            item = Outcome("failed", reason=str(refusal))
        batch.append(item)
        if len(batch) == _BATCH or (isinstance(item, Study) and item.volumes):
            yield from analyse_the_rest(analyser, batch)
            batch = []
    yield from analyse_the_rest(analyser, batch)


def analyse_the_rest(
    analyser: PerfusionAnalyser, items: Sequence[Study | Outcome]
) -> list[Outcome]:
    """Replace each study by its outcome, keeping the outcomes that are already known."""
    analysed = iter(analyser.analyse([item for item in items if isinstance(item, Study)]))
    return [item if isinstance(item, Outcome) else next(analysed) for item in items]
