"""A cohort file as labelled maps in memory. Volumes are mapped once."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple

from tqdm import tqdm

from myopolar.cohorts.reader import read_cohort
from myopolar.cohorts.spreadsheet import write_csv
from myopolar.cohorts.study import CohortStudy, Read
from myopolar.domain.display import Display
from myopolar.domain.errors import RefusedError, TooLargeError
from myopolar.domain.patient import Origin
from myopolar.domain.report import Report
from myopolar.domain.study import Study
from myopolar.inference.bundle import STARTERS, Bundle
from myopolar.inference.perfusion.analyser import PerfusionAnalyser
from myopolar.inference.perfusion.volumes import map_volumes
from myopolar_train.cohort.labels import Labels

Why = Literal[
    "refused", "nondiagnostic", "unlabelled", "no images", "simulated", "fitted on", "out of scope"
]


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
        blank = (
            case
            for case in self.cases
            if {case.labels.abnormal, case.labels.cad, *(m.abnormal for m in case.labels.maps)}
            == {None}
        )
        return self.without(blank, "unlabelled", "It has no read and no angiography result.")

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


def load_cases(path: Path) -> Cohort:
    """Whether a study is diagnostic does not depend on the bundle, so the starter decides it."""
    analyser = PerfusionAnalyser(Bundle.read(STARTERS["perfusion"]), "cpu")
    entries = tqdm(read_cohort(path), "Reading", unit="study", disable=None)
    loaded = [_case(entry, analyser) for entry in entries]
    return Cohort(
        [case for case in loaded if isinstance(case, Case)],
        [entry for entry in loaded if isinstance(entry, LeftOut)],
    )


def _case(entry: CohortStudy, analyser: PerfusionAnalyser) -> Case | LeftOut:
    try:
        study, _ = as_maps(entry.load())
        [outcome] = analyser.analyse([study])
        if not isinstance(outcome.report, Report):
            return LeftOut(entry.name, "nondiagnostic", outcome.reason or "")
        study = usable_part(study, outcome.report)
        labels = Labels.of(entry.reads, [polar.acquisition for polar in study.maps])
    except (RefusedError, TooLargeError) as refusal:
        return LeftOut(entry.name, "refused", str(refusal))
    who = study.identity.patient  # the files may name a patient whom the table does not
    patient = (who.issuer or "", who.id) if who.id else entry.patient
    return Case(entry.name, patient, entry.site, study, labels, entry.reads)


def as_maps(study: Study) -> tuple[Study, Display]:
    """Volumes whose fit fails stay as they are, for the analyser to say why."""
    if not study.volumes:
        return study, Display()
    found = map_volumes(study)
    maps = []
    for polar, ventricle in found.maps:
        measured = ventricle.model_dump(include={"edv_ml", "esv_ml"})
        maps.append(replace(polar, acquisition=polar.acquisition.model_copy(update=measured)))
    failed = [acquisition for acquisition, _ in found.failures]
    volumes = tuple(volume for volume in study.volumes if volume.acquisition in failed)
    findings = (*study.findings, *found.findings)
    mapped = replace(study, maps=(*study.maps, *maps), volumes=volumes, findings=findings)
    return mapped, found.display


def usable_part(study: Study, report: Report) -> Study:
    """The maps that a report on it used."""
    used = {(m.phase, m.position, m.attenuation_corrected) for m in report.maps}
    return Study(study.identity, tuple(m for m in study.maps if m.acquisition.view in used))


def write_left_out(path: Path, left_out: Iterable[LeftOut]) -> None:
    """A table of the studies that were not used, and why."""
    write_csv(path, ("study", "why", "reason"), left_out)
