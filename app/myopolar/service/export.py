"""Recorded reads as a cohort with no identifiers.

Each exported field is picked by name, so whatever is added to studies later stays out.
"""

import secrets
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from pathlib import Path

import numpy as np

from myopolar.cohorts.rows import MapLabels, StudyLabels, image_findings
from myopolar.cohorts.study import Read
from myopolar.cohorts.writer import MappedStudy, write_mapped
from myopolar.domain.acquisition import Acquisition
from myopolar.domain.caller import Caller
from myopolar.domain.errors import ConflictError
from myopolar.domain.patient import Patient, StudyIdentity
from myopolar.domain.read import Logged, RecordedPerfusion
from myopolar.domain.report import MapReport, Report
from myopolar.domain.study import PolarMap, Study
from myopolar.service.access import authorize
from myopolar.service.cases import SiteCase, site_cases
from myopolar.store import audit
from myopolar.store.database import Database

_OLDEST_AGE = 90  # HIPAA's Safe Harbor pools all ages over 89
_CONDITIONS = {"phase", "position", "modality", "tracer", "camera", "attenuation_corrected"}

EXPORTED = "exported"
UNBLINDED = "read only after the opinion was shown"
UNREADABLE = "read only as unreadable"
NONDIAGNOSTIC = "nondiagnostic"


def export_cohort(
    database: Database, caller: Caller, path: Path, unblinded: bool = False
) -> Counter[str]:
    """Write the cohort, and count the studies by what became of them."""
    authorize(caller, "administer")
    # Drawn at random and never stored, so that nothing leads back from them.
    pseudonyms: dict[Hashable, str] = defaultdict(lambda: secrets.token_hex(8))
    counts: Counter[str] = Counter()
    exported: dict[str, MappedStudy] = {}
    with database.read() as connection:
        for case in site_cases(connection):
            if case.newest.report_json is None:
                counts[NONDIAGNOSTIC] += 1
                continue
            maps = (report := Report.model_validate_json(case.newest.report_json)).maps
            if not (reads := _reads(case, maps, unblinded, pseudonyms)):
                counts[UNBLINDED if _reads(case, maps, True, pseudonyms) else UNREADABLE] += 1
                continue
            identity = _stripped(case.identity, f"p-{pseudonyms[case.patient]}")
            study = Study(identity, tuple(map(_polar_map, maps)), findings=image_findings(report))
            exported[case.id] = MappedStudy(f"s-{secrets.token_hex(8)}", study, reads)
            counts[EXPORTED] += 1
    if not exported:
        cure = "Add --unblinded to use those." if counts[UNBLINDED] else "Record reads first."
        others = "".join(f"; {count} {fate}" for fate, count in counts.items())
        raise ConflictError(f"No study has a read to export{others}. {cure}")
    with database.write() as connection:
        audit.record(connection, *(audit.Entry(caller.name, "export", id_) for id_ in exported))
    # In the order of their pseudonyms, as the order of arrival would date them.
    write_mapped(path, sorted(exported.values(), key=lambda study: study.name))
    return counts


def _stripped(identity: StudyIdentity, pseudonym: str) -> StudyIdentity:
    who = identity.patient
    patient = Patient(
        id=pseudonym,
        sex=who.sex,
        age=None if who.age is None else min(int(who.age), _OLDEST_AGE),
        bmi=who.bmi and round(who.bmi, 1),
        known_cad=who.known_cad,
    )
    return StudyIdentity(patient=patient, origin=identity.origin)


def _acquisition(view: MapReport) -> Acquisition:
    volumes = view.ventricle.model_dump(include={"edv_ml", "esv_ml"}) if view.ventricle else {}
    return Acquisition(**view.model_dump(include=_CONDITIONS), **volumes)


def _polar_map(view: MapReport) -> PolarMap:
    uptake = np.array([s.uptake for s in view.segments]) if view.form == "segments" else None
    return PolarMap(_acquisition(view), np.array(view.values), view.form, uptake)


def _reads(
    case: SiteCase, maps: Sequence[MapReport], unblinded: bool, pseudonyms: dict[Hashable, str]
) -> list[Read]:
    angiography = case.angiography.model_dump() if case.angiography else {}
    reads, figures = [], case.workstation
    for reader, entry in case.entries(unblinded).items():
        if (read := entry.perfusion) and read.call != "unreadable":
            logged = entry.logged or Logged()
            labels = StudyLabels(
                study_abnormal=read.abnormal,
                study_equivocal=read.call == "equivocal" or None,
                defect_territories=logged.territories,
                **angiography,
            )
            of_maps = tuple((_acquisition(view), _map_labels(read, logged, view)) for view in maps)
            reads.append(Read(f"r-{pseudonyms[reader]}", labels, of_maps, figures))
    if angiography and not reads:
        return [Read(None, StudyLabels(**angiography), (), figures)]
    return reads


def _map_labels(read: RecordedPerfusion, logged: Logged, view: MapReport) -> MapLabels:
    """A phase's read is of its primary view: a defect need not show in the others."""
    said = read.phases.get(view.phase)
    if said is None or read.undecided or not view.primary:
        return MapLabels()
    if not said.abnormal:  # a normal map may have a score or two
        return MapLabels(abnormal=False)
    scored = [number for number, score in enumerate(said.scores or (), 1) if score]
    return MapLabels(abnormal=True, abnormal_segments=scored or logged.segments.get(view.phase))
