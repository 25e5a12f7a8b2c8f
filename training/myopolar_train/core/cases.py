"""A labelled perfusion study, and a cohort of them with what was left out."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from myopolar.cohorts.study import Read, patients_by_label
from myopolar.domain.anatomy import Vessel
from myopolar.domain.patient import Origin
from myopolar.domain.read import Workstation
from myopolar.domain.study import Study
from myopolar_train.core.labels import Labels

Why = Literal[
    "refused", "nondiagnostic", "unlabelled", "no images", "simulated", "fitted on", "out of scope"
]
_UNLABELLED = "It has no read as normal or abnormal, and no angiography result."


@dataclass(frozen=True, slots=True, eq=False)
class Case:
    """A study that gets a report. `labels.maps` runs beside `study.maps`."""

    name: str
    patient: tuple[str, str]  # what no split may part
    site: str | None
    study: Study  # its usable maps, and no volumes
    labels: Labels
    reads: tuple[Read, ...]

    @property
    def origin(self) -> Origin:
        return self.study.identity.origin

    @property
    def map_territories(self) -> list[frozenset[Vessel] | None]:
        """Beside `study.maps`: the territories that have a defect in each."""
        return self.labels.map_territories([polar.acquisition for polar in self.study.maps])


class LeftOut(NamedTuple):
    """A study that is counted, and otherwise not used."""

    name: str
    why: Why
    reason: str


@dataclass(frozen=True, slots=True)
class Cohort:
    """Each study of a cohort file is in one of the two lists."""

    cases: list[Case]
    left_out: list[LeftOut]

    def without(self, cases: Iterable[Case], why: Why, reason: str) -> "Cohort":
        gone = dict.fromkeys(cases)
        left_out = [*self.left_out, *(LeftOut(case.name, why, reason) for case in gone)]
        return Cohort([case for case in self.cases if case not in gone], left_out)

    def labelled(self) -> "Cohort":
        """Those with a read of the study or of a map, or with an angiography result."""
        blank = (case for case in self.cases if not case.labels.can_be_fitted)
        return self.without(blank, "unlabelled", _UNLABELLED)

    def comparable(self) -> "Cohort":
        """Those, and any with an equivocal read or with figures from the lab's workstation."""
        blank = (
            case
            for case in self.cases
            if not (case.labels.can_be_fitted or case.labels.read)
            and case.labels.workstation == Workstation()
        )
        return self.without(blank, "unlabelled", _UNLABELLED)

    def of_one_origin(self) -> "Cohort":
        """Simulated studies are never counted with patients."""
        simulated = [case for case in self.cases if case.origin == "simulated"]
        if len(simulated) == len(self.cases):
            return self
        return self.without(simulated, "simulated", "The cohort also holds patients.")

    def summary(self) -> str:
        """Such as "80 studies; left out: 2 refused, 1 nondiagnostic"."""
        counts = Counter(entry.why for entry in self.left_out)
        others = ", ".join(f"{count} {why}" for why, count in counts.items())
        return f"{len(self.cases)} studies" + f"; left out: {others}" * bool(others)


def class_counts(labelled: Iterable[tuple[Case, bool | None]]) -> tuple[int, int]:
    """Positive and negative patients."""
    return patients_by_label((case.patient, label) for case, label in labelled)
