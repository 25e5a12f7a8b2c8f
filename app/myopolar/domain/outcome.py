"""The statuses of a revision, and how its analysis ended."""

from dataclasses import dataclass
from typing import Final, Literal, get_args

from myopolar.domain.display import Display
from myopolar.domain.mde import MdeReport
from myopolar.domain.report import Report, Verdict

Ending = Literal["done", "nondiagnostic", "failed"]
# Images from a PACS that need no analysis: they were taken back, are part of another study, or
# show no heart.
Closing = Literal["withdrawn", "paired", "ignored"]
Status = Literal["receiving", "queued", "running", Ending, Closing]

CLOSED: Final = frozenset(get_args(Closing))
ENDED: Final = CLOSED | frozenset(get_args(Ending))


@dataclass(frozen=True, slots=True)
class Outcome:
    """`done` has a report. `nondiagnostic` and `failed` have a reason and no probability."""

    status: Ending
    report: Report | MdeReport | None = None
    reason: str | None = None
    display: Display | None = None

    @property
    def perfusion(self) -> Report | None:
        """The report, if it is one of perfusion."""
        return self.report if isinstance(self.report, Report) else None


@dataclass(frozen=True, slots=True)
class Result:
    """An outcome in the form that is stored."""

    status: Ending
    reason: str | None
    abnormal: bool | None
    report: bytes | None
    display: bytes | None
    verdict: Verdict | None = None
