"""The DICOM files of a submission: grouped into series, each then used or left with a reason."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from myopolar.domain.acquisition import Phase
from myopolar.domain.errors import RefusedError
from myopolar.domain.patient import Patient, StudyIdentity
from myopolar.intake import limits
from myopolar.intake.archives import Member
from myopolar.intake.contents import Contents
from myopolar.intake.dicom.choice import choose, report_loss
from myopolar.intake.dicom.conditions import phases_of
from myopolar.intake.dicom.grouping import Group, grouped
from myopolar.intake.dicom.header import Header, damaged, read_headers, text
from myopolar.intake.dicom.patient import identity_of
from myopolar.intake.dicom.perfusion import (
    CAPTURE_CLASSES,
    NUCLEAR_CLASSES,
    is_reconstruction,
    label_of,
    needs_pixels,
    why_not_perfusion,
    why_not_tracer,
)
from myopolar.intake.dicom.series import Candidate, acquired, name_of
from myopolar.intake.dicom.views import add_volumes
from myopolar.intake.identity import Witness, check_one_patient
from myopolar.intake.labels import position_in, view_in
from myopolar.intake.statements import Source, Statements

_DAMAGED = "is damaged or truncated. Export it again"


@dataclass(frozen=True, slots=True)
class Export:
    """What DICOM files hold besides volumes."""

    witnesses: list[Witness]
    captures: list[tuple[Source, Member]]


def survey_export(members: Sequence[Member], found: Contents, statements: Statements) -> Export:
    """Add the volumes that will be used, and note every other series."""
    # Sorted, so that nothing depends on the order in which the files were sent.
    headers = _sound(sorted(members, key=lambda member: member.name), found)
    groups = grouped(headers)
    copies = set(headers).difference(*groups)
    found.needed_bytes |= {h.member: h.size_without_pixels for h in copies if not needs_pixels(h)}
    witnesses = _witnesses(groups)
    if not found.assembled:
        check_one_patient(witnesses)
    candidates: list[Candidate] = []
    captures: list[tuple[Source, Member]] = []
    for group in groups:
        if group[0].sop_class in CAPTURE_CLASSES and not is_reconstruction(group[0]):
            captures += map(_capture, group)
        elif reason := why_not_perfusion(group[0]):
            _leave(found, group, reason)
            if not needs_pixels(group[0]):
                found.needed_bytes |= {h.member: h.size_without_pixels for h in group}
        else:
            candidates.append(Candidate.described(group))
    limits.ENTRIES.check(len(candidates), "The study")
    _use_times(candidates, groups)
    statements.apply([candidate.source for candidate in candidates])
    perfusion = []
    for candidate in candidates:
        if reason := why_not_tracer(candidate.source.facts.get("tracer")):
            _leave(found, candidate.headers, reason)
        else:
            perfusion.append(candidate)
    add_volumes(found, choose(perfusion, found))
    return Export(witnesses, captures)


def _sound(members: Sequence[Member], found: Contents) -> list[Header]:
    """A broken file counts as a loss if it might have been a reconstruction."""
    headers = []
    for header in read_headers(members):
        might_be_nuclear = any(kind.startswith(header.sop_class) for kind in NUCLEAR_CLASSES)
        # With no caller to refuse, a broken file is judged with its series.
        is_placed = text(header.dataset, "SeriesInstanceUID") and (
            found.assembled or not is_reconstruction(header)
        )
        if header.reaches_pixels or is_placed or not might_be_nuclear:
            headers.append(header)
        elif found.assembled:
            _leave(found, [header], _DAMAGED)
            report_loss(found, f"{name_of([header])} {_DAMAGED}.")
        else:
            raise RefusedError(damaged(header.member.name))
    return headers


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


def _use_times(candidates: Sequence[Candidate], groups: Sequence[Group]) -> None:
    """A reconstruction has the phase of what was acquired in the same second."""
    phases: dict[tuple[str, int | None], set[Phase]] = defaultdict(set)
    for group in groups:
        if group[0].sop_class in NUCLEAR_CLASSES:
            phases[acquired(group)] |= phases_of(group[0].dataset)
    for candidate in candidates:
        shared = phases[candidate.date, candidate.second]
        if len(shared) > 1:  # anonymizers give every series the same time, which proves nothing
            candidate.second = None
        elif shared and candidate.second and sum(bool(second) for _, second in phases) > 1:
            candidate.source.facts.setdefault("phase", *shared)
            if candidate.labelled_resliced and not position_in(label_of(candidate.dataset)):
                _take_position(candidate, candidates)


def _take_position(reslice: Candidate, candidates: Sequence[Candidate]) -> None:
    """A workstation's name for a reslice seldom repeats that the patient lay prone."""
    positions = {
        other.source.facts.get("position")
        for other in candidates
        if (other.date, other.second) == (reslice.date, reslice.second)
        and not other.labelled_resliced
    }
    if len(positions) == 1 and (position := positions.pop()):
        reslice.source.facts["position"] = position
