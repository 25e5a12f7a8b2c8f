"""myopolar: a second opinion on myocardial perfusion studies.

Research software, not a cleared medical device. `docs/reference/python.md` has examples.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from myopolar.classification import classify as classify
    from myopolar.cohorts.reader import read_cohort as read_cohort
    from myopolar.cohorts.rows import CohortRow as CohortRow
    from myopolar.cohorts.study import CohortStudy as CohortStudy
    from myopolar.cohorts.writer import write_cohort as write_cohort
    from myopolar.domain.errors import MyopolarError as MyopolarError
    from myopolar.domain.errors import NondiagnosticError as NondiagnosticError
    from myopolar.domain.errors import RefusedError as RefusedError
    from myopolar.domain.errors import TooLargeError as TooLargeError
    from myopolar.domain.findings import FindingCode as FindingCode
    from myopolar.reports.notebook import MdeReport as MdeReport
    from myopolar.reports.notebook import Report as Report

# Each is imported on first use, since every command and every worker imports this package.
_HOMES = {
    "classify": "classification",
    "read_cohort": "cohorts.reader",
    "write_cohort": "cohorts.writer",
    "CohortRow": "cohorts.rows",
    "CohortStudy": "cohorts.study",
    "Report": "reports.notebook",
    "MdeReport": "reports.notebook",
    "FindingCode": "domain.findings",
    "MyopolarError": "domain.errors",
    "RefusedError": "domain.errors",
    "TooLargeError": "domain.errors",
    "NondiagnosticError": "domain.errors",
}

if not TYPE_CHECKING:
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
