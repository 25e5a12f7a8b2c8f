"""Analysing a cohort of any length in bounded memory."""

from collections.abc import Iterable, Iterator, Sequence

from app.cohorts.study import CohortStudy
from app.domain.errors import RefusedError, TooLargeError
from app.domain.outcome import Outcome
from app.domain.study import Study
from app.inference.analyser import Analyser

_BATCH = 16  # more gains nothing, and keeps reports alive through costly garbage collections


def analyse_cohort(analyser: Analyser, cohort: Iterable[CohortStudy]) -> Iterator[Outcome]:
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


def analyse_the_rest(analyser: Analyser, items: Sequence[Study | Outcome]) -> list[Outcome]:
    """Replace each study by its outcome, keeping the outcomes that are already known."""
    analysed = iter(analyser.analyse([item for item in items if isinstance(item, Study)]))
    return [item if isinstance(item, Outcome) else next(analysed) for item in items]
