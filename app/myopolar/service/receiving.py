"""Accepting DICOM an instance at a time, from C-STORE and STOW-RS alike."""

import re
from dataclasses import replace
from datetime import timedelta

from sqlalchemy import Connection

from myopolar.domain.caller import Caller
from myopolar.domain.errors import ConflictError, RefusedError
from myopolar.domain.instance import Instance
from myopolar.domain.submission import Submission, Upload
from myopolar.intake import limits
from myopolar.intake.archives import as_member
from myopolar.intake.dicom.header import read_header, text
from myopolar.intake.dicom.instance import describe_instance
from myopolar.intake.versions import visit_of
from myopolar.jobs.assembly.revisions import NO_HEART
from myopolar.reports.dicom.dicom_header import MAKER
from myopolar.service.access import authorize
from myopolar.service.core import Service
from myopolar.store import audit, images, incoming_studies, studies
from myopolar.store.columns import now
from myopolar.store.images import StoredImage
from myopolar.store.studies import Draft, NewStudy

_SUBJECT = "The instance"


def check_instance(data: bytes) -> Instance:
    """Refuse, while the sender can still hear it, a file that would spoil its whole study."""
    limits.FILE_BYTES.check(len(data), _SUBJECT)
    instance = describe_instance(data, _SUBJECT)
    if not instance.study_uid:
        raise RefusedError("The instance has no Study Instance UID. Export it again.")
    return instance


def receive(
    service: Service, caller: Caller, instance: Instance, data: bytes, owner: str | None = None
) -> str | None:
    """Commit a checked instance and return its visit's study id, or None for a result of our own.

    Instances are assembled only with those of the same `owner`, which is by default the caller.
    """
    authorize(caller, "submit")
    if _is_our_result(instance, data):
        return None
    owner = owner or caller.name
    file = Upload(re.sub(r"^\.|[^\w.]", "-", instance.sop_instance_uid) + ".dcm", data)
    digest = images.digest_of(file)
    with service.database.write() as connection:
        incoming_studies.lock(connection)
        earlier = _earlier_versions(connection, owner, instance)
        if earlier and earlier[-1].digest == digest:
            return earlier[-1].study_id
        study_id = _study_for(service, connection, caller, owner, instance)
        count, size = images.count_and_size(connection, study_id)
        limits.FILES.check(count + 1, "The study")
        limits.UNZIPPED_BYTES.check(size + len(data), "The study")
        image_id = images.add(connection, study_id, instance, file, digest)
        # Assembly has the last word on versions. This ties the studies together until then.
        images.set_replaced(connection, {image.id: image_id for image in earlier})
        touched = {study_id, *(image.study_id for image in earlier)}
        incoming_studies.update(connection, [study_id], arrived_at=now())
        quiet_at = now() + timedelta(0, service.settings.quiet_s)
        incoming_studies.assemble_at(connection, touched, quiet_at)
    return study_id


def _is_our_result(instance: Instance, data: bytes) -> bool:
    if instance.nuclear:
        return False
    dataset = read_header(as_member(Upload(_SUBJECT, data))).dataset
    return text(dataset, "Manufacturer") == text(dataset, "ManufacturerModelName") == MAKER


def _earlier_versions(connection: Connection, owner: str, instance: Instance) -> list[StoredImage]:
    """A correction changes the pixels or the labels. A file that changes both is another image."""
    versions = []
    for image in images.with_uid(connection, owner, instance.sop_instance_uid):
        old = image.instance
        if (
            old is None
            or visit_of(old) == visit_of(instance)
            or not instance.has_other_pixels_than(old)
        ):
            versions.append(image)
    if versions and (old := versions[-1].instance) and "other" not in (old.role, instance.role):
        relabelled = len({old.phase, instance.phase} - {None}) > 1
        if instance.has_other_pixels_than(old) and (
            relabelled or old.series_uid != instance.series_uid
        ):
            raise ConflictError(
                "Another image has this SOP Instance UID. Export it with a new one."
            )
    return versions


def _study_for(
    service: Service, connection: Connection, caller: Caller, owner: str, instance: Instance
) -> str:
    """A new study is `receiving`, and so in the worklist, from its first image of a heart."""
    draft = Draft(Submission(), instance.identity, alone=True, status="receiving")
    if instance.role == "other":
        draft = replace(draft, status="ignored", reason=NO_HEART)
    found = incoming_studies.of_visit(connection, owner, visit_of(instance))
    if found is None:
        [new] = studies.add(connection, [NewStudy(owner, draft)])
        incoming_studies.begin(connection, study_id := new.id, visit_of(instance))
    else:
        study_id = found.id
        if found.never_analysed and (found.status, draft.status) == ("ignored", "receiving"):
            studies.fill_in(connection, study_id, 1, draft)
            incoming_studies.update(connection, [study_id], fingerprint=None)
    if not (found and found.quiet_at):
        service.submissions.admit(connection, 1)
        audit.record(connection, audit.Entry(caller.name, "send", study_id))
    return study_id
