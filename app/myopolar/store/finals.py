"""Signed reports. Versions are only added, and what one says is never changed."""

from collections.abc import Sequence

from sqlalchemy import (
    ColumnElement,
    Connection,
    Select,
    and_,
    bindparam,
    exists,
    func,
    select,
    tuple_,
)

from myopolar.domain.caller import Caller
from myopolar.domain.final import Final, FinalSummary, Signing
from myopolar.domain.patient import Patient, StudyIdentity
from myopolar.domain.read import RecordedPerfusion
from myopolar.domain.stored import StoredStudy
from myopolar.store import audit
from myopolar.store.columns import now
from myopolar.store.tables import (
    finals,
    images,
    reads,
    revision_images,
    revisions,
    studies,
    uploads,
)

_f = finals.c
# A signature is a read, so it is of the present images exactly when that read is.
_BACK_AGAIN = exists().where(
    reads.c.study_id == _f.study_id, reads.c.revision == _f.revision, reads.c.restored
)
_NEW_IMAGES = ((_f.revision < studies.c.images_revision) & ~_BACK_AGAIN).label("new_images")
_later = finals.alias().c
_IS_LAST = ~exists().where(_later.study_id == _f.study_id, _later.version > _f.version)
# For a query that joins finals to studies: the version whose verdict is the study's last word.
IN_FORCE = and_(_f.verdict.is_not(None), _f.withdrawn_in.is_(None), ~_NEW_IMAGES, _IS_LAST)
_SUMMARIES = (
    select(*_f["study_id", "version", "revision", "signer", "signed_at", "verdict", "withdrawn_in"])
    .add_columns(_NEW_IMAGES)
    .join_from(finals, studies)
    .where(_f.study_id.in_(bindparam("ids", expanding=True)))
    .order_by(_f.version)
)


def add(
    connection: Connection, study: StoredStudy, version: int, by: Caller, signing: Signing
) -> None:
    """The study must be held."""
    connection.execute(
        finals.insert().values(
            study_id=study.id,
            version=version,
            revision=study.revision,
            signer=by.signs_as,
            signed_by=by.name,
            signed_at=now(),
            verdict=signing.verdict,
            perfusion=signing.read.model_dump_json(),
            impression=signing.impression,
        )
    )


def note_new_images(connection: Connection, study_id: str, revision: int) -> None:
    """From this revision on, earlier reads and signatures were of other images."""
    own = studies.update().where(studies.c.id == study_id)
    connection.execute(own.values(images_revision=revision))
    connection.execute(finals.update().where(_f.study_id == study_id).values(changed_in=revision))


def images_revision(connection: Connection, study_id: str) -> int:
    """The last revision in which the study's images changed."""
    query = select(studies.c.images_revision).where(studies.c.id == study_id)
    return int(connection.execute(query).scalar_one())


def latest(connection: Connection, study_ids: Sequence[str]) -> dict[str, FinalSummary]:
    """The last version of each of these studies that has one."""
    rows = connection.execute(_SUMMARIES, {"ids": study_ids})
    return {row.study_id: FinalSummary(**row._mapping) for row in rows}


def outdated() -> Select[str]:
    """The studies whose last version has been withdrawn, or does not cover their images.

    A pair stands for a half that was signed alone.
    """
    s = studies.c
    follows = exists().where(_later.study_id == s.paired_into, _later.signed_at > _f.signed_at)
    listed = select(func.coalesce(s.paired_into, s.id)).join_from(finals, studies)
    lapsed = _f.withdrawn_in.is_not(None) | _NEW_IMAGES
    return listed.where(_f.changed_in.is_not(None), lapsed, _IS_LAST, ~follows).correlate(None)


def signed_half(connection: Connection, pair_id: str) -> str | None:
    """The study that was signed alone before it was paired into this one."""
    halves = select(studies.c.id).where(studies.c.paired_into == pair_id)
    half: str | None = connection.scalar(select(_f.study_id).where(_f.study_id.in_(halves)))
    return half


def of_study(connection: Connection, study_id: str) -> list[Final]:
    """Every version, oldest first. One that follows a withdrawal amends nothing."""
    query = _SUMMARIES.add_columns(*_f["signed_by", "perfusion", "impression"])
    rows = connection.execute(query, {"ids": [study_id]}).all()
    found = []
    for row in rows:
        same = {one.version: one for one in rows if one.withdrawn_in == row.withdrawn_in}
        derived = {
            "perfusion": row.perfusion and RecordedPerfusion.model_validate_json(row.perfusion),
            "first_signed_at": same[min(same)].signed_at,
            "amends": row.version - 1 if row.version - 1 in same else None,
            "superseded_by": row.version + 1 if row.version + 1 in same else None,
        }
        found.append(Final.model_validate(row._asdict() | derived))
    return found


def sharing_images(connection: Connection, study_id: str, revision: int) -> list[Final]:
    """The versions of other studies that rest on any image that this revision uses."""
    named = revision_images.alias().c
    sharing = select(named.study_id, named.revision).where(
        named.image_id.in_(_used(study_id, revision)),
        named.study_id != study_id,
        named.used_as.is_not(None),
    )
    return [
        final
        for other_id, number in sorted(connection.execute(sharing.distinct()).all())
        for final in of_study(connection, other_id)
        if final.revision == number
    ]


def filed_with(connection: Connection, study: StoredStudy) -> list[Final]:
    """The versions of other studies with this patient's Study UID, as when it is posted again."""
    uid, patient = study.identity.study_uid, study.identity.patient
    others = select(studies.c.id).where(studies.c.study_uid == uid, studies.c.id != study.id)
    found = connection.scalars(others.filter_by(patient_id=patient.id)).all() if uid else ()
    return [final for other_id in found for final in of_study(connection, other_id)]


def withdraw_unless_of(
    connection: Connection, study_id: str, patient: Patient | None, revision: int
) -> None:
    """For a new revision, which is this patient's or, having lost its images, no one's."""
    signed = (
        select(revisions.c.identity)
        .join_from(finals, revisions, (revisions.c.study_id == _f.study_id))
        .where(revisions.c.revision == _f.revision, *_standing(study_id))
    )
    for identity in connection.scalars(signed).all():
        if patient is None or patient.is_not(StudyIdentity.model_validate_json(identity).patient):
            _withdraw(connection, study_id, revision)
            return


def withdraw_if_misfiled(connection: Connection, study_id: str) -> None:
    """If the latest revision left out a signed image because it has become another patient's."""
    study = connection.execute(select(studies).where(studies.c.id == study_id)).first()
    if study is None or study.patient_id is None:
        return
    signed = select(_f.study_id, _f.revision).where(*_standing(study_id)).correlate(None)
    named = revision_images.c
    strayed = (
        select(images.c.id)
        .join_from(revision_images, images)
        .join(uploads, uploads.c.id == images.c.replaced_by)
        .join(studies, studies.c.id == uploads.c.study_id)
        .where(tuple_(named.study_id, named.revision).in_(signed), named.used_as.is_not(None))
        .where(studies.c.patient_id != study.patient_id)
    )
    if connection.scalar(strayed.limit(1)):
        _withdraw(connection, study_id, study.revision)


def _standing(study_id: str) -> tuple[ColumnElement[bool], ...]:
    return _f.study_id == study_id, _f.withdrawn_in.is_(None)


def _withdraw(connection: Connection, study_id: str, revision: int) -> None:
    standing = finals.update().where(*_standing(study_id))
    connection.execute(standing.values(withdrawn_in=revision, changed_in=revision))
    audit.record(connection, audit.Entry("correction", "withdraw final", study_id, revision))


def _used(study_id: str, revision: int) -> Select[int]:
    used = select(revision_images.c.image_id).filter_by(study_id=study_id, revision=revision)
    return used.where(revision_images.c.used_as.is_not(None))
