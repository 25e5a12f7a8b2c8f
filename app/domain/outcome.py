"""How the analysis of one study ended."""

from dataclasses import dataclass

from app.domain.display import Display
from app.domain.mde import MdeReport
from app.domain.report import Report
from app.domain.status import Ending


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
