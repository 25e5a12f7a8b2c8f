"""An imagined hospital whose camera leaves the lateral wall dim. Its rows claim to be patients."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from click.testing import CliRunner

from myopolar.cohorts.rows import MapLabels, StudyLabels
from myopolar.cohorts.study import Read
from myopolar.cohorts.writer import MappedStudy, write_mapped
from myopolar.domain.acquisition import Acquisition
from myopolar.domain.patient import Patient, StudyIdentity
from myopolar.domain.study import PolarMap, Study
from myopolar.imaging.segments import segment_means, segments_to_grid
from myopolar_train.cli import main
from myopolar_train.core.cases import Case, Cohort
from myopolar_train.core.labels import Labels
from myopolar_train.simulation.maps.studies import simulate
from myopolar_train.site.adaptation import validation
from myopolar_train.site.adaptation.adapt import adapt
from myopolar_train.site.adaptation.plan import AdaptOptions
from tests.inference.hearts import analyser, with_defect

CONDITIONS = {
    "modality": "SPECT",
    "tracer": "Tc-99m sestamibi",
    "position": "upright",
    "camera": "Maker CZT 1",
}


@cache
def hospital(seed, count, detail=False, origin="patient", form="grid"):
    """Cases with reads of whole studies; with `detail`, also of maps and segments."""
    simulated = simulate(np.random.default_rng(seed), count)
    cases = []
    for row, sex in enumerate(simulated.sexes):
        maps, said = [], []
        for phase, of_phase in simulated.maps.items():
            view = Acquisition(phase=phase, **CONDITIONS)
            values, segments = with_defect("LCx", 0.25, of_phase.values[row]), None
            if form == "segments":
                segments = (80 * segment_means(values)).round()
                values = segments_to_grid(segments)
            maps.append(PolarMap(view, values, form, segments))
            numbers = frozenset((np.flatnonzero(of_phase.segments[row]) + 1).tolist())
            said += [(view, MapLabels(abnormal_segments=numbers))] * detail
        name = f"{seed}-{row}"
        patient = Patient(id=f"MRN{name}", sex=sex, bmi=22 + row % 16)
        study = Study(StudyIdentity(patient=patient, origin=origin), tuple(maps))
        reads = (
            Read(None, StudyLabels(study_abnormal=bool(simulated.abnormal[row])), tuple(said)),
        )
        labels = Labels.of(reads, [polar.acquisition for polar in maps])
        cases.append(Case(name, ("", patient.id), "AB"[row % 2], study, labels, reads))
    outcomes = analyser().analyse([case.study for case in cases])
    return [case for case, outcome in zip(cases, outcomes, strict=True) if outcome.report]


def relabelled(case, **labels):
    reads = (Read(None, StudyLabels(**labels), ()),)
    views = [polar.acquisition for polar in case.study.maps]
    return replace(case, reads=reads, labels=Labels.of(reads, views))


def with_patient(case, **fields):
    who = case.study.identity.patient.model_copy(update=fields)
    identity = case.study.identity.model_copy(update={"patient": who})
    key = (who.issuer or "", who.id) if who.id else ("study", case.name)
    return replace(case, patient=key, study=replace(case.study, identity=identity))


def adapted(cases, **options):
    """With one repeat of the cross-validation, to be quick."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(validation, "_STUDIES_IN_ALL_REPEATS", 1)
        return adapt(Cohort(list(cases), []), AdaptOptions(**options))


@cache
def site_bundle():
    return adapted(hospital(1, 90)).bundle


def write(path, cases):
    write_mapped(path, (MappedStudy(c.name, c.study, c.reads, c.site) for c in cases))
    return path


def train(*arguments):
    """Run `myopolar-train`."""
    return CliRunner().invoke(
        main, [str(argument) for argument in arguments], catch_exceptions=False
    )
