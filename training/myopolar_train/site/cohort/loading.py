"""A cohort file as labelled maps in memory. Volumes are mapped once."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from tqdm import tqdm

from myopolar.cohorts.reader import read_cohort
from myopolar.cohorts.rows import image_findings
from myopolar.cohorts.spreadsheet import write_csv
from myopolar.cohorts.study import CohortStudy
from myopolar.domain.display import Display
from myopolar.domain.errors import RefusedError, TooLargeError
from myopolar.domain.report import Report
from myopolar.domain.study import Study
from myopolar.inference.bundle import STARTERS, Bundle
from myopolar.inference.perfusion.analyser import PerfusionAnalyser
from myopolar.inference.perfusion.volumes import map_volumes
from myopolar_train.core.cases import Case, Cohort, LeftOut
from myopolar_train.core.labels import Labels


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
    """The maps that a report on it used, and what it found of their images."""
    used = {(m.phase, m.position, m.attenuation_corrected) for m in report.maps}
    maps = tuple(m for m in study.maps if m.acquisition.view in used)
    return Study(study.identity, maps, findings=image_findings(report))


def write_left_out(path: Path, left_out: Iterable[LeftOut]) -> None:
    """A table of the studies that were not used, and why."""
    write_csv(path, ("study", "why", "reason"), left_out)
