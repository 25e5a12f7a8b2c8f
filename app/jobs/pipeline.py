"""From submissions to outcomes, for workers and the command line alike."""

from collections.abc import Sequence

from app import intake
from app.domain.errors import RefusedError, TooLargeError
from app.domain.outcome import Outcome
from app.domain.study import Study
from app.domain.submission import Submission
from app.inference.analyser import Analyser
from app.inference.bundle import Bundle
from app.inference.cohort import analyse_the_rest
from app.settings import Device


class Pipeline:
    """One bundle, ready to analyse."""

    def __init__(self, bundle: Bundle, device: Device) -> None:
        self._analyser = Analyser(bundle, device)
        self.provider = self._analyser.provider

    def run(self, submissions: Sequence[Submission]) -> list[Outcome]:
        """One outcome for each submission. Input that proves unreadable fails by itself."""
        return analyse_the_rest(self._analyser, [*map(_read, submissions)])


def _read(submission: Submission) -> Study | Outcome:
    try:
        return intake.read(submission)
    except (RefusedError, TooLargeError) as refusal:
        return Outcome("failed", reason=str(refusal))
