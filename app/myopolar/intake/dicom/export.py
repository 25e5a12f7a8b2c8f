"""The DICOM files of a submission: grouped into series, each then used or left with a reason."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from pydicom import Dataset, uid

from myopolar.domain.acquisition import Phase
from myopolar.domain.errors import RefusedError, TooLargeError
from myopolar.domain.findings import FindingCode
from myopolar.domain.patient import Patient, StudyIdentity
from myopolar.domain.report import Finding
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
from myopolar.intake.dicom.series import Series, acquired, is_resliced, name_of, newest, source_of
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
_PLACE = (
    "ImagePositionPatient",
    "AcquisitionTime",
    "FrameReferenceTime",
    "TriggerTime",
    "ImageIndex",
)
_DAMAGED = "is damaged or truncated. Export it again"
Group = list[Header]


@dataclass(frozen=True, slots=True)
class Export:
    """What DICOM files hold besides volumes."""

    witnesses: list[Witness]
    captures: list[tuple[Source, Member]]


def survey_export(members: Sequence[Member], found: Contents, statements: Statements) -> Export:
    """Add the volumes that will be used, and note every other series."""
    # Sorted, so that nothing depends on the order in which the files were sent.
    groups = _grouped(_sound(sorted(members, key=lambda member: member.name), found))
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


def _sound(members: Sequence[Member], found: Contents) -> list[Header]:
    """A broken file counts as a loss if it might have been a reconstruction."""
    headers = []
    for header in read_headers(members):
        might_be_nuclear = any(kind.startswith(header.sop_class) for kind in NUCLEAR_CLASSES)
        is_other = text(header.dataset, "SeriesInstanceUID") and not is_reconstruction(header)
        if header.reaches_pixels or is_other or not might_be_nuclear:
            headers.append(header)
        elif found.assembled:
            _leave(found, [header], _DAMAGED)
            _report_loss(found, f"{name_of([header])} {_DAMAGED}.")
        else:
            raise RefusedError(damaged(header.member.name))
    return headers


def _grouped(headers: Sequence[Header]) -> list[Group]:
    """Nuclear medicine files several images under one series, so each multi-frame stands alone."""
    groups: dict[object, Group] = defaultdict(list)
    for header in headers:
        dataset = header.dataset
        key: object = header
        if text(dataset, "NumberOfFrames") in ("", "1") or not is_reconstruction(header):
            key = (header.member.phase, header.sop_class, *(text(dataset, k) for k in _ALIKE))
        groups[key].append(header)
    return [_current(group) for group in groups.values()]


def _current(group: Group) -> Group:
    """Each file once, and without the slices that corrected ones have replaced."""
    copies: dict[object, list[Group]] = defaultdict(list)
    for header in group:
        copies[text(header.dataset, "SOPInstanceUID") or header].append([header])
    versions: dict[object, list[Sequence[Header]]] = defaultdict(list)
    for (header,) in (newest(same)[0] for same in copies.values()):
        versions[_place(header)].append([header])
    return [header for same in versions.values() for (header,) in newest(same)]


def _place(header: Header) -> object:
    """What a slice shares with its correction, and with no other slice, gate or time frame."""
    dataset = header.dataset
    if not (text(dataset, "ImagePositionPatient") and is_reconstruction(header)):
        return header
    is_static = "STATIC" in text(dataset, "SeriesType")
    return (*(text(dataset, k) for k in _PLACE), is_static or text(dataset, "InstanceNumber"))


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
    faulty: list[tuple[Source, Group, str]] = []
    for source, group in candidates:
        if reason := why_not_tracer(source.facts.get("tracer")):
            _leave(found, group, reason)
            continue
        try:
            whole.append(_series(group, source, found))
        except UnusableError as error:
            faulty.append((source, group, str(error)))
            _leave(found, group, str(error))
    usable = [series for series in whole if series.source.phase]
    unknown = [series for series in whole if not series.source.phase]
    if found.assembled and usable:
        _report_losses(found, usable, faulty, unknown)
        return usable
    phases = {series.source.phase for series in usable}
    for source, _, reason in faulty:
        if not whole or (source.phase and source.phase not in phases):
            raise RefusedError(f"{source.name} {reason}.")
    if unknown and not phases >= {"stress", "rest"}:
        contradictory = any(len(phases_of(series.dataset)) > 1 for series in unknown)
        cause = (
            "is contradictory, saying both rest and" if contradictory else "says neither rest nor"
        )
        names = [series.source.aliases[0] for series in unknown]
        raise unknown_phase(names, f"the header {cause} stress")
    for series in unknown:
        _leave(found, series.headers, "has no clear phase, and both phases have other series")
    return usable


def _report_losses(
    found: Contents,
    usable: Sequence[Series],
    faulty: Sequence[tuple[Source, Group, str]],
    unknown: Sequence[Series],
) -> None:
    for source, group, reason in faulty:
        if not _is_reslice_of(usable, source, group[0].dataset):
            _report_loss(found, f"{source.name} {reason}.")
    for series in unknown:
        _leave(found, series.headers, "has no clear phase")
        is_copy = not phases_of(series.dataset) and any(map(series.has_pixels_of, usable))
        if not (is_copy or _is_reslice_of(usable, series.source, series.dataset, series)):
            message = f"{series.source.name} has no clear phase. Label it as rest or stress"
            _report_loss(found, f"{message} and send it again.")


def _series(group: Group, source: Source, found: Contents) -> Series:
    """With no caller to tell, damaged pixels are found now, so that the rest can be read."""
    if not found.assembled:
        return Series.of(group, source)
    try:
        series = Series.of(group, source)
        series.voxels()
    except (RefusedError, TooLargeError) as error:
        raise UnusableError(f"cannot be read: {str(error).rstrip('.')}") from None
    return series


def _is_reslice_of(
    usable: Sequence[Series], source: Source, dataset: Dataset, whole: Series | None = None
) -> bool:
    resliced = is_resliced(dataset) or (whole and not whole.lies_transaxial)
    return bool(resliced) and any(
        source.phase in (None, series.source.phase)
        and (not acquired(dataset)[1] or acquired(dataset) == acquired(series.dataset))
        for series in usable
    )


def _report_loss(found: Contents, cause: str) -> None:
    message = f"A series was left out, and may show a defect. {cause}"
    found.findings.append(Finding(code=FindingCode.SERIES_LEFT_OUT, message=message))
