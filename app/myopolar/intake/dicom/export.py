"""The DICOM files of a submission: grouped into series, each then used or left with a reason."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from pydicom import uid

from myopolar.domain.acquisition import Phase
from myopolar.domain.errors import RefusedError
from myopolar.domain.patient import Patient, StudyIdentity
from myopolar.intake import limits
from myopolar.intake.archives import Member
from myopolar.intake.contents import Contents
from myopolar.intake.dicom.conditions import phases_of
from myopolar.intake.dicom.header import Header, UnusableError, damaged, read_headers, text
from myopolar.intake.dicom.patient import identity_of
from myopolar.intake.dicom.perfusion import (
    NUCLEAR_CLASSES,
    is_reconstruction,
    label_of,
    why_not_perfusion,
    why_not_tracer,
)
from myopolar.intake.dicom.series import Series, acquired, name_of, source_of
from myopolar.intake.dicom.views import add_volumes
from myopolar.intake.errors import unknown_phase
from myopolar.intake.identity import Witness, check_one_patient
from myopolar.intake.labels import view_in
from myopolar.intake.statements import Source, Statements

_CAPTURES = (
    uid.SecondaryCaptureImageStorage,
    uid.MultiFrameGrayscaleByteSecondaryCaptureImageStorage,
    uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage,
    uid.MultiFrameTrueColorSecondaryCaptureImageStorage,
)
_ALIKE = ("SeriesInstanceUID", "PatientID", "ImageType", "ImageID")
Group = list[Header]


@dataclass(frozen=True, slots=True)
class Export:
    """What DICOM files hold besides volumes."""

    witnesses: list[Witness]
    captures: list[tuple[Source, Member]]


def survey_export(members: Sequence[Member], found: Contents, statements: Statements) -> Export:
    """Add the volumes that will be used, and note every other series."""
    groups = _grouped([_sound(header) for header in read_headers(members)])
    limits.SERIES.check(len(groups), "The study")
    witnesses = _witnesses(groups)
    if not found.assembled:
        check_one_patient(witnesses)
    candidates: list[tuple[Source, Group]] = []
    captures: list[tuple[Source, Member]] = []
    for group in groups:
        if group[0].sop_class in _CAPTURES and not is_reconstruction(group[0]):
            captures += map(_capture, group)
        elif reason := why_not_perfusion(group[0]):
            _leave(found, group, reason)
        else:
            candidates.append((source_of(group), group))
    limits.ENTRIES.check(len(candidates), "The study")
    _share_phases(candidates, groups)
    statements.apply([source for source, _ in candidates])
    add_volumes(found, _usable(candidates, found))
    return Export(witnesses, captures)


def _sound(header: Header) -> Header:
    """A broken file is refused if it might have been a reconstruction, lest a phase go missing."""
    might_be_nuclear = any(kind.startswith(header.sop_class) for kind in NUCLEAR_CLASSES)
    known_otherwise = text(header.dataset, "SeriesInstanceUID") and not is_reconstruction(header)
    if might_be_nuclear and not header.reaches_pixels and not known_otherwise:
        raise RefusedError(damaged(header.member.name))
    return header


def _grouped(headers: Sequence[Header]) -> list[Group]:
    """Nuclear medicine files several images under one series, so each multi-frame stands alone."""
    groups: dict[object, dict[object, Header]] = defaultdict(dict)
    for header in headers:
        dataset = header.dataset
        key: object = header
        if text(dataset, "NumberOfFrames") in ("", "1") or not is_reconstruction(header):
            key = (header.member.phase, header.sop_class, *(text(dataset, k) for k in _ALIKE))
        groups[key].setdefault(text(dataset, "SOPInstanceUID") or header, header)
    return [list(group.values()) for group in groups.values()]


def _witnesses(groups: Sequence[Group]) -> list[Witness]:
    """Beside nuclear images, others count by their id alone: converters respell names."""
    nuclear = [group for group in groups if group[0].sop_class in NUCLEAR_CLASSES]
    witnesses = []
    for group in groups:
        identity = identity_of(group[0].dataset)
        if nuclear and group[0].sop_class not in NUCLEAR_CLASSES:
            identity = StudyIdentity(patient=Patient(id=identity.patient.id))
        witnesses.append((group[0].member.name, identity))
    return witnesses


def _capture(header: Header) -> tuple[Source, Member]:
    member = header.member
    facts = view_in(label_of(header.dataset))
    return Source(name_of([header]), facts, (member.name,), member.phase), member


def _leave(found: Contents, group: Sequence[Header], reason: str) -> None:
    series_uid = text(group[0].dataset, "SeriesInstanceUID") or None
    found.note(name_of(group), reason, used=False, series_uid=series_uid)


def _share_phases(candidates: Sequence[tuple[Source, Group]], groups: Sequence[Group]) -> None:
    """An unlabelled reconstruction has the phase of what was acquired in the same second."""
    phases: dict[tuple[str, str], set[Phase]] = defaultdict(set)
    for group in groups:
        if group[0].sop_class in NUCLEAR_CLASSES:
            phases[acquired(group[0].dataset)] |= phases_of(group[0].dataset)
    # Anonymizers give every series the same time, which proves nothing.
    if len(phases) < 2:
        return
    for source, group in candidates:
        moment = acquired(group[0].dataset)
        if not source.phase and moment[1].strip("0") and len(phases[moment]) == 1:
            source.facts["phase"] = next(iter(phases[moment]))


def _usable(candidates: Sequence[tuple[Source, Group]], found: Contents) -> list[Series]:
    """Series that are whole and have a phase. One that is not must have a stand-in."""
    whole: list[Series] = []
    faulty: list[tuple[Source, str]] = []
    for source, group in candidates:
        if reason := why_not_tracer(source.facts.get("tracer")):
            _leave(found, group, reason)
            continue
        try:
            whole.append(Series.of(group, source))
        except UnusableError as error:
            faulty.append((source, str(error)))
            _leave(found, group, str(error))
    phases = {series.source.phase for series in whole}
    for source, reason in faulty:
        if not whole or (source.phase and source.phase not in phases):
            raise RefusedError(f"{source.name} {reason}.")
    unknown = [series for series in whole if not series.source.phase]
    if unknown and not phases >= {"stress", "rest"}:
        contradictory = any(len(phases_of(series.dataset)) > 1 for series in unknown)
        cause = (
            "is contradictory, saying both rest and" if contradictory else "says neither rest nor"
        )
        names = [series.source.aliases[0] for series in unknown]
        raise unknown_phase(names, f"the header {cause} stress")
    for series in unknown:
        _leave(found, series.headers, "has no clear phase, and both phases have other series")
    return [series for series in whole if series.source.phase]
