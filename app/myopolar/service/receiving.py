"""Accepting DICOM an instance at a time, from C-STORE and STOW-RS alike."""

import re
from dataclasses import replace
from datetime import date, timedelta
from hashlib import sha256

from sqlalchemy import Connection

from myopolar.domain.caller import Caller
from myopolar.domain.errors import ConflictError, RefusedError
from myopolar.domain.instance import Arrival, Instance
from myopolar.domain.study_age import day_of, is_old
from myopolar.domain.submission import Submission, Upload
from myopolar.intake import limits
from myopolar.intake.dicom.header import Header, header_of, text
from myopolar.intake.dicom.instance import describe_instance
from myopolar.intake.dicom.perfusion import needs_pixels
from myopolar.intake.versions import visit_of
from myopolar.jobs.assembly.revisions import NO_HEART
from myopolar.reports.dicom.dicom_header import MAKER
from myopolar.service.access import authorize
from myopolar.service.core import Service
from myopolar.store import audit, images, imports, incoming_studies, studies
from myopolar.store.columns import now
from myopolar.store.images import StoredImage
from myopolar.store.studies import Draft, NewStudy, new_study_id

# A camera may send the stress and the PACS the rest, or both the same image.
DICOM_OWNER = "dicom"


def check_instance(data: bytes) -> Arrival:
    """Refuse, while the sender can still hear it, a file that would spoil its whole study."""
    return check_header(header_of(Upload("The instance", data)))


def check_header(header: Header) -> Arrival:
    """The same, for a file whose header has been read."""
    name, data = header.member.name, header.member.read(limits.FILE_BYTES)
    instance = describe_instance(header)
    if not instance.study_uid:
        raise RefusedError(f"{name} has no Study Instance UID. Export it again.")
    # Assembly decodes a compressed image once, to know it in any encoding.
    whole = instance.role == "perfusion" or instance.to_decode or needs_pixels(header)
    kept = data if whole else data[: header.size_without_pixels]
    makers = {text(header.dataset, key) for key in ("Manufacturer", "ManufacturerModelName")}
    is_our_result = not instance.nuclear and makers == {MAKER}
    return Arrival(instance, kept, len(data), sha256(data).hexdigest(), is_our_result)


def receive(
    service: Service, caller: Caller, arrival: Arrival, owner: str | None = None
) -> str | None:
    """Commit a checked instance and return its visit's study id, or None for a result of our own.

    Instances are assembled only with those of the same `owner`, which is by default the caller.
    """
    authorize(caller, "submit")
    if arrival.is_our_result:
        return None
    with service.database.write() as connection:
        incoming_studies.lock(connection)
        return keep(service, connection, caller, owner or caller.name, arrival)


def keep(
    service: Service,
    connection: Connection,
    caller: Caller,
    owner: str,
    arrival: Arrival,
    imported: bool = False,
) -> str:
    """For this layer only: `receive`, in a transaction that holds `incoming_studies.lock`."""
    instance = arrival.instance
    earlier = _earlier_versions(connection, owner, instance)
    if earlier and earlier[-1].digest == arrival.digest:
        study_id = earlier[-1].study_id
    else:
        study_id = _study_for(service, connection, caller, owner, instance, imported)
        count, size = images.count_and_size(connection, study_id)
        limits.FILES.check(count + 1, "The study")
        limits.UNZIPPED_BYTES.check(size + arrival.size, "The study")
        name = re.sub(r"^\.|[^\w.]", "-", instance.sop_instance_uid) + ".dcm"
        image_id = images.add(connection, study_id, name, arrival)
        # Assembly has the last word on versions. This ties the studies together until then.
        images.set_replaced(connection, {image.id: image_id for image in earlier})
        touched = {study_id, *(image.study_id for image in earlier)}
        incoming_studies.update(connection, [study_id], arrived_at=now())
        quiet_at = now() + timedelta(0, service.settings.quiet_s)
        incoming_studies.assemble_at(connection, touched, quiet_at)
    if not imported and instance.role == "perfusion" and _is_recent(service, instance):
        _unmark(connection, caller, {study_id, *(image.study_id for image in earlier)})
    return study_id


def _is_recent(service: Service, instance: Instance) -> bool:
    return not is_old(_day(instance), now(), service.settings.old_after_days)


def _day(instance: Instance) -> date:
    return day_of([instance.acquired_on], instance.identity.study_date, now())


def _unmark(connection: Connection, caller: Caller, study_ids: set[str]) -> None:
    """An import that got to one of today's patients first must not keep them from being read."""
    for study in incoming_studies.some(connection, study_ids):
        if study.imported:
            audit.record(connection, audit.Entry(caller.name, "send after import", study.id))
            for study_id in filter(None, (study.id, study.paired_into)):
                imports.unmark(connection, study_id)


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
    service: Service,
    connection: Connection,
    caller: Caller,
    owner: str,
    instance: Instance,
    imported: bool,
) -> str:
    """A new study is `receiving`, and so in the worklist, from its first image of a heart."""
    draft = Draft(Submission(), instance.identity, alone=True, status="receiving")
    if instance.role == "other":
        draft = replace(draft, status="ignored", reason=NO_HEART)
    found = incoming_studies.of_visit(connection, owner, visit_of(instance))
    if found is None:
        # Lists go by id, and an archive must not push today's patients down them.
        study_id = new_study_id(_day(instance) if imported else None)
        studies.add(connection, [NewStudy(owner, draft, id=study_id, imported=imported)])
        incoming_studies.begin(connection, study_id, visit_of(instance))
    else:
        study_id = found.id
        if found.never_analysed and (found.status, draft.status) == ("ignored", "receiving"):
            studies.fill_in(connection, study_id, 1, draft)
            incoming_studies.update(connection, [study_id], fingerprint=None)
    if not (found and found.quiet_at):
        if not imported:
            service.submissions.admit(connection, 1)
        action = "import" if imported else "send"
        audit.record(connection, audit.Entry(caller.name, action, study_id))
    return study_id
