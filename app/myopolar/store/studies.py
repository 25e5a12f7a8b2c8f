"""Adding and revising studies."""

import secrets
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from functools import cache
from typing import Any
from uuid import UUID

from sqlalchemy import Connection, Executable, select
from sqlalchemy.dialects import postgresql, sqlite

from myopolar.domain.outcome import CLOSED, ENDED, Status
from myopolar.domain.patient import StudyIdentity
from myopolar.domain.revision import Cause
from myopolar.domain.stored import StoredStudy
from myopolar.domain.submission import Kind, Submission, Upload
from myopolar.store import bulk, drift, finals, images, search_terms
from myopolar.store.columns import now
from myopolar.store.images import Held
from myopolar.store.tables import revisions, studies, uploads

_IDENTITY_FIELDS = set(StudyIdentity.model_fields)


def new_study_id(as_of: date | None = None) -> str:
    """A UUID (version 8) that sorts by time, now or as of an earlier day, and cannot be guessed."""
    earlier_s = max((now().date() - as_of).days, 0) * 86_400 if as_of else 0
    high, low = divmod(max(time.time_ns() // 1000 - earlier_s * 10**6, 0), 1 << 12)
    return str(UUID(int=high << 80 | 8 << 76 | low << 64 | 2 << 62 | secrets.randbits(62)))


@dataclass(frozen=True, slots=True)
class Draft:
    """A revision to be stored. Its uploads are those that earlier revisions do not hold."""

    submission: Submission
    identity: StudyIdentity
    alone: bool
    status: Status = "queued"
    reason: str | None = None
    images: Held = field(default_factory=dict)
    background: bool = False
    # Of any revision but the first:
    made_by: str | None = None
    cause: Cause | None = None
    note: str | None = None

    @property
    def identity_json(self) -> str:
        return self.identity.model_dump_json(include=_IDENTITY_FIELDS)


@dataclass(frozen=True, slots=True)
class NewStudy:
    """A study to be stored."""

    owner: str
    draft: Draft
    idempotency_key: str | None = None
    content_digest: str | None = None
    id: str = field(default_factory=new_study_id)
    created_at: datetime = field(default_factory=now)
    imported: bool = False

    def as_stored(self) -> StoredStudy:
        """The study as it stands once `add` has committed it."""
        return StoredStudy(
            id=self.id,
            kind=self.draft.submission.kind,
            owner=self.owner,
            revision=1,
            latest_revision=1,
            status=self.draft.status,
            reason=None,
            abnormal=None,
            created_at=self.created_at,
            updated_at=self.created_at,
            identity_json=self.draft.identity_json,
        )


def add(connection: Connection, news: Sequence[NewStudy], *also: bulk.Rows) -> list[NewStudy]:
    """Store the studies, and return them less those whose idempotency key was already taken.

    With no key, upload or image among them, it suits `write_once`, with the rows `also` given.
    """
    rows = [
        {
            "id": new.id,
            "owner": new.owner,
            "revision": 1,
            "created_at": new.created_at,
            "idempotency_key": new.idempotency_key,
            "content_digest": new.content_digest,
            "day": new.created_at.date(),
            "imported": new.imported,
            **searchable(new.draft.identity),
        }
        # Replicas that take keys in one order cannot deadlock.
        for new in sorted(news, key=lambda new: (new.idempotency_key or "", new.owner))
    ]
    added, first = list(news), [bulk.Rows(studies, rows)]
    if any(new.idempotency_key for new in news):
        ids = set(connection.scalars(_insert_unless_keyed(connection.dialect.name), rows))
        added, first = [new for new in news if new.id in ids], []
    terms = search_terms.rows({new.id: new.draft.identity for new in added})
    _add_revisions(connection, [(new.id, 1, new.draft) for new in added], *first, terms, *also)
    return added


def keyed(connection: Connection, owner: str, idempotency_key: str) -> tuple[str, str] | None:
    """The id and content digest of the study that holds this key."""
    query = select(*studies.c["id", "content_digest"]).where(
        studies.c.idempotency_key == idempotency_key, studies.c.owner == owner
    )
    row = connection.execute(query).first()
    return (row.id, row.content_digest) if row else None


def hold_key(connection: Connection, owner: str, idempotency_key: str) -> str | None:
    """The id of the study that holds this key. If none does, none can during this transaction."""
    moment, study_id = now(), new_study_id()
    row = {"id": study_id, "owner": owner, "idempotency_key": idempotency_key, "revision": 1}
    # The unique index makes rivals wait for this row's transaction, even once the row is gone.
    connection.execute(
        _insert_unless_keyed(connection.dialect.name),
        row | {"created_at": moment, "day": moment.date()},
    ).all()
    take_back(connection, study_id)
    found = keyed(connection, owner, idempotency_key)
    return found[0] if found else None


def take_back(connection: Connection, study_id: str) -> None:
    """Delete a study that was never analysed and holds nothing that is wanted. It is no erasure."""
    connection.execute(studies.delete().where(studies.c.id == study_id))


def revise(connection: Connection, study_id: str, after: int, draft: Draft) -> bool:
    """Add the revision that follows `after`. False if `after` is no longer the latest."""
    change = (
        studies.update()
        .where(studies.c.id == study_id, studies.c.revision == after)
        .values(revision=after + 1, **searchable(draft.identity))
    )
    if not connection.execute(change).rowcount:
        return False
    _add_revisions(connection, [(study_id, after + 1, draft)])
    search_terms.renew(connection, study_id)
    patient = None if draft.status in ("withdrawn", "ignored") else draft.identity.patient
    finals.withdraw_unless_of(connection, study_id, patient, after + 1)
    return True


def fill_in(connection: Connection, study_id: str, revision: int, draft: Draft) -> None:
    """Put the draft in place of a latest revision that was never analysed or delivered."""
    which = revisions.c.study_id == study_id, revisions.c.revision == revision
    connection.execute(revisions.delete().where(*which))
    update(connection, study_id, **searchable(draft.identity))
    _add_revisions(connection, [(study_id, revision, draft)])
    search_terms.renew(connection, study_id)


def set_other_accession(connection: Connection, study_id: str, accession: str | None) -> None:
    """That of a pair's other half, which finds the study too."""
    update(connection, study_id, other_accession=accession)
    search_terms.renew(connection, study_id)


def update(connection: Connection, study_id: str, **values: Any) -> None:
    """Set columns of `studies`."""
    connection.execute(studies.update().where(studies.c.id == study_id), values)


def recall(connection: Connection, study_id: str, standing: Collection[int], by: int) -> None:
    """Mark the earlier analyses, other than those that still stand, as recalled by a revision."""
    r = revisions.c
    analysed = r.status.not_in(sorted(CLOSED)) | r.bundle_sha256.is_not(None)  # or erased since
    earlier = revisions.update().where(r.study_id == study_id, r.revision < by, analysed)
    fallen = earlier.where(
        r.recalled_in.is_(None), r.revision.not_in(standing), r.status != "failed"
    )
    connection.execute(fallen.values(recalled_in=by))


def recalls(connection: Connection, study_id: str) -> dict[int, int]:
    """Each revision that has been recalled, and the one that recalled it."""
    query = select(*revisions.c["revision", "recalled_in"]).filter_by(study_id=study_id)
    found = connection.execute(query.where(revisions.c.recalled_in.is_not(None)))
    return {row.revision: row.recalled_in for row in found}


def uploads_of(connection: Connection, study_id: str, revision: int) -> tuple[Upload, ...]:
    """The images that a revision names, or else the files that its study was posted with."""
    if named := images.files(connection, images.named_by(study_id, revision)):
        return named
    query = select(*uploads.c["name", "data", "phase"]).where(uploads.c.study_id == study_id)
    return tuple(Upload(*row) for row in connection.execute(query.order_by(uploads.c.id)))


def request_of(connection: Connection, study_id: str, revision: int) -> bytes | None:
    """A revision's JSON, as it was sent."""
    which = revisions.c.study_id == study_id, revisions.c.revision == revision
    request: bytes | None = connection.scalar(select(revisions.c.request).where(*which))
    return request


def last_request(connection: Connection, study_id: str) -> bytes | None:
    """That of the last revision that had something to analyse."""
    r = revisions.c
    query = select(r.request).where(r.study_id == study_id, r.status.not_in(sorted(CLOSED)))
    request: bytes | None = connection.scalar(query.order_by(r.revision.desc()).limit(1))
    return request


def as_submission(request: bytes, files: tuple[Upload, ...], kind: Kind) -> Submission:
    """A revision's inputs."""
    return Submission(request, files, kind, assembled=any(file.arrival for file in files))


def hold(connection: Connection, study_id: str) -> None:
    """Keep a study from being revised or erased until the transaction ends."""
    connection.execute(select(studies.c.id).where(studies.c.id == study_id).with_for_update())


@cache
def _insert_unless_keyed(dialect: str) -> Executable:
    insert = sqlite.insert(studies) if dialect == "sqlite" else postgresql.insert(studies)
    return insert.on_conflict_do_nothing().returning(studies.c.id)


def searchable(identity: StudyIdentity) -> dict[str, Any]:
    """The columns of `studies` that copy an identity."""
    patient = identity.patient
    columns = {
        "patient_id": patient.id,
        "patient_issuer": patient.issuer,
        "accession": identity.accession,
        "study_uid": identity.study_uid,
    }
    return columns | {"day": identity.study_date} if identity.study_date else dict(columns)


def _add_revisions(
    connection: Connection, drafts: Sequence[tuple[str, int, Draft]], *before: bulk.Rows
) -> None:
    moment = now()
    rows = [
        {
            "study_id": study_id,
            "revision": revision,
            "kind": draft.submission.kind,
            "status": draft.status,
            "reason": draft.reason,
            "created_at": moment,
            "updated_at": moment,
            "alone": draft.alone,
            "background": draft.background,
            "identity": draft.identity_json,
            "request": draft.submission.request,
            "made_by": draft.made_by,
            "cause": draft.cause,
            "note": draft.note,
        }
        for study_id, revision, draft in drafts
    ]
    marks = drift.marking([study_id for study_id, _, draft in drafts if draft.status in ENDED])
    bulk.write(connection, *before, bulk.Rows(revisions, rows), marks)
    for study_id, revision, draft in drafts:
        own = {"study_id": study_id, "revision": revision}
        if files := draft.submission.uploads:
            sent = [own | {"name": f.name, "phase": f.phase, "data": f.data} for f in files]
            connection.execute(uploads.insert(), sent)
        images.name(connection, study_id, revision, draft.images)
