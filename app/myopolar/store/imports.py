"""Imported studies, and what an import asks of one: whether it is here, was seen, or was erased.

A note is kept under a digest of a UID. It outlasts its study, and names no one.
"""

from collections.abc import Collection, Iterable, Sequence
from hashlib import sha256
from typing import NamedTuple

import orjson
from sqlalchemy import Connection, exists, func, select, union

from myopolar.domain.instance import Instance
from myopolar.domain.outcome import Status
from myopolar.store import deliveries, images, search
from myopolar.store.database import upsert
from myopolar.store.tables import images as image_rows
from myopolar.store.tables import import_notes, incoming_studies, revisions, studies, uploads

_ERASED = "erased"

_n, _s = import_notes.c, studies.c


class Note(NamedTuple):
    """What became of a study when its source last listed these contents."""

    listing: str | None
    fate: str


def digest_of(uid: str) -> str:
    """What stands for a UID in the notes and the ledger."""
    return sha256(uid.encode()).hexdigest()[:32]


def note_on(connection: Connection, study_uid: str) -> Note | None:
    """None for a study that no import has looked at and that was never erased."""
    query = select(_n.listing, _n.fate).where(_n.uid_digest == digest_of(study_uid))
    return next((Note(*row) for row in connection.execute(query).all()), None)


def note(connection: Connection, digests: Iterable[str], said: Note) -> None:
    """In place of any earlier note."""
    if rows := [{"uid_digest": digest, **said._asdict()} for digest in sorted(digests)]:
        insert = upsert(connection, import_notes)
        connection.execute(
            insert.on_conflict_do_update(index_elements=["uid_digest"], set_=said._asdict()), rows
        )


def note_erased(connection: Connection, digests: Iterable[str]) -> None:
    """Of the UIDs of studies and series."""
    note(connection, digests, Note(None, _ERASED))


def any_erased(connection: Connection, uids: Collection[str]) -> bool:
    """Whether one of these studies or series was erased here."""
    erased = exists().where(_n.uid_digest.in_(map(digest_of, uids)), _n.fate == _ERASED)
    return bool(connection.scalar(select(erased)))


def forget(connection: Connection, uids: Collection[str]) -> None:
    """For studies and series that are stored again."""
    connection.execute(import_notes.delete().where(_n.uid_digest.in_(map(digest_of, uids))))


def uids_of(connection: Connection, study_ids: Sequence[str]) -> set[str]:
    """Those of the studies and of their reconstructions, by which an archive knows them."""
    found: set[str | None] = set()
    for image in images.of_studies(connection, study_ids):
        if instance := image.instance:
            found |= {instance.study_uid, instance.series_uid if instance.nuclear else None}
    for study in filter(None, search.latest(connection, study_ids)):
        # Of an upload with two studies' images, only its report has a trace of the second.
        series = orjson.loads(study.report_json or b"{}").get("series", ())
        found |= {study.identity.study_uid, *(s.get("series_uid") for s in series if s["used"])}
    return {uid for uid in found if uid}


def filed_under(connection: Connection, study_uid: str) -> dict[str, bool]:
    """Anyone's studies with this Study UID, and whether each was imported."""
    visits = select(incoming_studies.c.study_id).filter_by(study_uid=study_uid)
    ids = union(select(_s.id).where(_s.study_uid == study_uid), visits)
    return dict(connection.execute(select(_s.id, _s.imported).where(_s.id.in_(ids))).all())


def statuses(connection: Connection) -> dict[Status, int]:
    """Of the imported studies that lists show."""
    query = select(revisions.c.status, func.count()).join_from(studies, revisions)
    query = query.where(_s.imported, _s.paired_into.is_(None), revisions.c.revision == _s.revision)
    rows = connection.execute(query.group_by(revisions.c.status).order_by(revisions.c.status))
    return dict(rows.all())


def unassembled(connection: Connection) -> int:
    """How many imported studies are due for assembly."""
    query = select(func.count()).join_from(incoming_studies, studies)
    due = incoming_studies.c.due_at.is_not(None)
    return connection.execute(query.where(due, _s.imported)).scalar_one()


def unmark(connection: Connection, study_id: str) -> None:
    """Make an imported study an ordinary one: to be read, analysed in its turn and delivered."""
    change = studies.update().where(_s.id == study_id, _s.imported).values(imported=False)
    if latest := connection.scalar(change.returning(_s.revision)):
        # This also waits for a worker that is saving one, which would owe nothing.
        connection.execute(revisions.update().filter_by(study_id=study_id), {"background": False})
        deliveries.owe_revision(connection, study_id, latest)


def were_sent(connection: Connection, instances: Sequence[Instance]) -> bool:
    """Whether a study that was not imported has one of these images, under whatever Study UID."""
    i = image_rows.c
    held = select(i.instance).join_from(image_rows, uploads).join(studies).where(~_s.imported)
    scans = {instance.scan for instance in instances} - {None}
    if scans and connection.scalar(held.where(i.scan.in_(scans)).limit(1)):
        return True
    by_uid = {instance.sop_instance_uid: instance for instance in instances}
    for stored in connection.scalars(held.where(i.sop_instance_uid.in_(by_uid))).all():
        # Some anonymizers give one UID to every patient's image.
        old = stored and Instance.model_validate_json(stored)
        if old and not by_uid[old.sop_instance_uid].has_other_pixels_than(old):
            return True
    patients = {instance.patient_id for instance in instances} - {None}
    whole = ~exists().where(incoming_studies.c.study_id == _s.id)
    posted = connection.scalars(select(_s.id).where(_s.patient_id.in_(patients), whole)).all()
    series = {instance.series_uid for instance in instances}
    return bool(posted) and not series.isdisjoint(uids_of(connection, posted))
