"""From submissions to outcomes, for workers and the command line alike."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from app import intake
from app.domain.errors import RefusedError, TooLargeError
from app.domain.outcome import Outcome
from app.domain.submission import Submission
from app.inference.analyser import Analyser
from app.inference.bundle import Bundle
from app.inference.cohort import analyse_the_rest
from app.settings import Device

_Study = TypeVar("_Study")


class Pipeline:
    """One bundle, ready to analyse."""

    def __init__(self, bundle: Bundle, device: Device) -> None:
        self._bundle = bundle
        if bundle.manifest.kind == "mde":
            from app.inference.mde.analyser import MdeAnalyser  # SciPy, which maps do not need

            self._analyser: Analyser | MdeAnalyser = MdeAnalyser(bundle, device)
        else:
            self._analyser = Analyser(bundle, device)
        self.provider = self._analyser.provider

    def run(self, submissions: Sequence[Submission]) -> list[Outcome]:
        """One outcome for each submission. Input that proves unreadable fails by itself."""
        for submission in submissions:
            self._bundle.check_reads(submission.kind)
        if isinstance(self._analyser, Analyser):
            return analyse_the_rest(self._analyser, [_read(intake.read, s) for s in submissions])
        from app.intake.mde.survey import read

        studies = (_read(read, submission) for submission in submissions)
        return [s if isinstance(s, Outcome) else self._analyser.analyse(s) for s in studies]


def _read(read: Callable[[Submission], _Study], submission: Submission) -> _Study | Outcome:
    try:
        return read(submission)
    except (RefusedError, TooLargeError) as refusal:
        return Outcome("failed", reason=str(refusal))
