"""Accepting DICOM an instance at a time, from C-STORE and STOW-RS alike."""

import hashlib
import re
from collections.abc import Iterable
from datetime import timedelta

from sqlalchemy import Connection

from myopolar.domain.caller import Caller
from myopolar.domain.errors import ConflictError, RefusedError
from myopolar.domain.patient import Patient
from myopolar.domain.submission import Submission, Upload
from myopolar.intake import limits
from myopolar.intake.archives import as_member
from myopolar.intake.dicom.header import read_header, text
from myopolar.intake.dicom.instance import Instance, describe_instance
from myopolar.intake.dicom.pixels import read_whole
from myopolar.intake.identity import difference
from myopolar.reports.dicom.dicom_header import MAKER
from myopolar.service.access import authorize
from myopolar.service.core import Service
from myopolar.store import audit, incoming_studies, search, studies
from myopolar.store.columns import now
from myopolar.store.incoming_studies import Arrival, IncomingStudy
from myopolar.store.studies import Draft, NewStudy

_SUBJECT = "The instance"


def one_person(patients: Iterable[Patient], others: Iterable[Patient]) -> bool:
    """Whether they all have the same id, or none, and nothing shows two people."""
    others = list(others)
    return all(a.id == b.id and not difference(a, b) for a in patients for b in others)


def check_instance(data: bytes) -> Instance:
    """Refuse, while the sender can still hear it, a file that would spoil its whole study."""
    limits.FILE_BYTES.check(len(data), _SUBJECT)
    instance = describe_instance(data, _SUBJECT)
    if not instance.study_uid:
        raise RefusedError("The instance has no Study Instance UID. Export it again.")
    if instance.usable:
        read_whole(as_member(Upload(_SUBJECT, data)))
    return instance


def receive(
    service: Service, caller: Caller, instance: Instance, data: bytes, owner: str | None = None
) -> str | None:
    """Commit a checked instance and return its study's id, or None for a result of our own.

    Instances gather only with those of the same `owner`, which is by default the caller.
    """
    authorize(caller, "submit")
    if _is_our_result(instance, data):
        return None
    owner, patient = owner or caller.name, instance.identity.patient
    arrival, file = _arrival(instance, data), Upload(_file_name(instance), data)
    with service.database.write() as connection:
        incoming_studies.lock(connection, patient.id)
        holding = incoming_studies.with_study_uid(connection, owner, instance.study_uid)
        found = next((g for g in holding if one_person(g.patients, [patient])), None)
        if found and _is_resent(connection, found, arrival, file):
            return found.study_id
        if found:
            limits.FILES.check(found.files + 1, "The study")
            limits.UNZIPPED_BYTES.check(found.size + arrival.size, "The study")
        # A radiologist's key images or a late CT cannot change a report. They are kept for the
        # next revision and open none, so nothing that a PACS derives from ours can start a loop.
        matters = not found or instance.usable or found.status in ("receiving", "failed")
        study_id = found.study_id if found else _open(connection, owner, instance)
        revision = found.open_revision if found else 1
        if matters and not (found and found.receiving):
            service.submissions.admit(connection, 1)
            if found:
                _reopen(connection, found)
            audit.record(connection, audit.Entry(caller.name, "send", study_id, revision))
        incoming_studies.add(connection, study_id, revision, arrival, file)
        if matters:
            quiet_at = now() + timedelta(0, service.settings.quiet_s)
            incoming_studies.update(connection, study_id, arrived_at=now(), due_at=quiet_at)
    return study_id


def _is_our_result(instance: Instance, data: bytes) -> bool:
    if instance.usable:
        return False
    dataset = read_header(as_member(Upload(_SUBJECT, data))).dataset
    return text(dataset, "Manufacturer") == text(dataset, "ManufacturerModelName") == MAKER


def _file_name(instance: Instance) -> str:
    return re.sub(r"^\.|[^\w.]", "-", instance.sop_instance_uid) + ".dcm"


def _arrival(instance: Instance, data: bytes) -> Arrival:
    return Arrival(
        study_uid=instance.study_uid,
        series_uid=instance.series_uid,
        sop_instance_uid=instance.sop_instance_uid,
        usable=instance.usable,
        phase=instance.phase,
        study_date=instance.identity.study_date,
        patient=instance.identity.patient.model_dump_json(exclude_defaults=True),
        size=len(data),
        digest=hashlib.sha256(data).hexdigest(),
    )


def _is_resent(
    connection: Connection, found: IncomingStudy, arrival: Arrival, file: Upload
) -> bool:
    """A copy that differs, as after correcting a label, replaces one that gave no report."""
    earlier = incoming_studies.earlier(connection, found.study_id, arrival.sop_instance_uid)
    if earlier is None or earlier.digest == arrival.digest:
        return earlier is not None
    other_phase = len({earlier.phase, arrival.phase} - {None}) > 1
    if other_phase or earlier.series_uid != arrival.series_uid:
        raise ConflictError("Another image has this SOP Instance UID. Export it with a new one.")
    return not incoming_studies.withdraw(
        connection, found.study_id, arrival.sop_instance_uid, file.name
    )


def _open(connection: Connection, owner: str, instance: Instance) -> str:
    new = NewStudy(owner, Draft(Submission(), instance.identity, alone=True, status="receiving"))
    studies.add(connection, [new])
    incoming_studies.begin(connection, new.id)
    return new.id


def _reopen(connection: Connection, found: IncomingStudy) -> None:
    latest = search.one(connection, found.study_id)
    assert latest  # its row is locked
    submission = Submission(incoming_studies.request_of(connection, found))
    draft = Draft(submission, latest.identity, alone=True, status="receiving")
    studies.revise(connection, found.study_id, found.revision, draft)
