"""Erasing a study whole: its rows, its other half, and whatever was made from its images."""

from datetime import datetime

from sqlalchemy import Connection, exists, or_, select, tuple_

from myopolar.domain.outcome import ENDED
from myopolar.intake.versions import versions_of
from myopolar.store import drift, images, imports, incoming_studies
from myopolar.store.columns import now
from myopolar.store.tables import (
    deliveries,
    drafts,
    finals,
    revision_images,
    revisions,
    studies,
    uploads,
)
from myopolar.store.tables import incoming_studies as incoming

_s, _r = studies.c, revisions.c
_IMAGES_ERASED = "The images of this revision were erased with another study."


def erase(connection: Connection, study_id: str) -> dict[str, list[str]]:
    """Returns the studies that went: none, this one, or both halves of its pair.

    Each comes with the digests of its UIDs, which stay so that no import brings it back.
    """
    incoming_studies.lock(connection)
    paired_into = connection.scalar(select(_s.paired_into).where(_s.id == study_id))
    whole = paired_into or study_id
    erased = list(
        connection.scalars(select(_s.id).where(or_(_s.id == whole, _s.paired_into == whole)))
    )
    digests = {
        one: sorted(map(imports.digest_of, imports.uids_of(connection, [one]))) for one in erased
    }
    imports.note_erased(connection, {digest for own in digests.values() for digest in own})
    others = {s.id for s in incoming_studies.related(connection, study_id, hold=True)} - {*erased}
    if others:
        _erase_traces(connection, erased, others)
        incoming_studies.assemble_at(connection, others, now())
    drift.forget(connection, erased)
    connection.execute(studies.delete().where(_s.id.in_(erased)))
    return digests


def erase_alone(connection: Connection, study_id: str) -> dict[str, list[str]]:
    """Spares the other half: a restored database may hold a pair that has since been parted."""
    incoming_studies.lock(connection)
    linked = studies.update().where(or_(_s.id == study_id, _s.paired_into == study_id))
    connection.execute(linked.values(paired_into=None))
    return erase(connection, study_id)


def expired(connection: Connection, before: datetime, most: int) -> list[str]:
    """Studies last analysed and signed before this moment, locked against a change."""
    incoming_studies.lock(connection)
    arriving = exists().where(incoming.c.study_id == _s.id, incoming.c.due_at.is_not(None))
    signed = exists().where(finals.c.study_id == _s.id, finals.c.signed_at >= before)
    query = (
        select(_s.id)
        .join(revisions)
        .where(_r.revision == _s.revision, _r.updated_at < before, _r.status.in_(sorted(ENDED)))
        .where(_s.paired_into.is_(None), ~arriving, ~signed)
        .limit(most)
        .with_for_update(skip_locked=True, of=studies)
    )
    return list(connection.scalars(query))


def _erase_traces(connection: Connection, erased: list[str], others: set[str]) -> None:
    """Other studies may hold older versions of the images, or reports from a former pairing."""
    own = select(uploads.c.id).where(uploads.c.study_id.in_(erased)).correlate(None)
    older = _older_versions(connection, erased, others)
    named = revision_images.c
    resting = select(named.study_id, named.revision).where(
        named.image_id.in_(own) | named.image_id.in_(older)
    )
    spoilt = connection.execute(resting.where(named.study_id.not_in(erased)).distinct()).all()
    if spoilt:
        drift.forget(connection, changed := {study_id for study_id, _ in spoilt})
        drift.mark(connection, changed)
        latest = revisions.alias()
        identity = select(latest.c.identity).where(latest.c.study_id == _r.study_id)
        blank = revisions.update().where(tuple_(_r.study_id, _r.revision).in_(spoilt))
        connection.execute(
            blank.values(status="withdrawn", reason=_IMAGES_ERASED, abnormal=None, report=None)
            .values(identity=identity.order_by(latest.c.revision.desc()).limit(1).scalar_subquery())
            .values(display=None, verdict=None, note=None)
        )
        connection.execute(
            drafts.delete().where(tuple_(drafts.c.study_id, drafts.c.revision).in_(spoilt))
        )
        blanked = select(_r.id).where(tuple_(_r.study_id, _r.revision).in_(spoilt))
        quoting = deliveries.update().where(deliveries.c.revision_id.in_(blanked))
        connection.execute(quoting.values(answer=None))
        signed = finals.update().where(tuple_(finals.c.study_id, finals.c.revision).in_(spoilt))
        connection.execute(signed.values(verdict=None, perfusion=None, impression=None))
        # Without its images it cannot be taken for a revision that still stands.
        connection.execute(
            revision_images.delete().where(tuple_(named.study_id, named.revision).in_(spoilt))
        )
        current = select(_s.id).where(tuple_(_s.id, _s.revision).in_(spoilt))
        incoming_studies.update(connection, connection.scalars(current).all(), fingerprint=None)
    connection.execute(uploads.delete().where(uploads.c.id.in_(older)))


def _older_versions(connection: Connection, erased: list[str], others: set[str]) -> list[int]:
    """Worked out afresh, since a correction may have come that is not yet assembled."""
    stored = images.of_studies(connection, [*erased, *others])
    own = {image.id for image in stored if image.study_id in erased}
    replaced = versions_of({i.id: instance for i in stored if (instance := i.instance)}).replaced
    return [i.id for i in stored if i.id not in own and replaced.get(i.id, i.replaced_by) in own]
