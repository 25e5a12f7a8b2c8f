"""The statuses of a revision, and how its analysis ended."""

from dataclasses import dataclass
from typing import Final, Literal

from myopolar.domain.display import Display
from myopolar.domain.mde import MdeReport
from myopolar.domain.report import Report

Status = Literal["receiving", "queued", "running", "done", "nondiagnostic", "failed"]
Ending = Literal["done", "nondiagnostic", "failed"]

ENDED: Final = frozenset({"done", "nondiagnostic", "failed"})
UNENDED: Final = ("receiving", "queued", "running")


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
