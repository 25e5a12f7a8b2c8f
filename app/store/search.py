"""Finding stored studies."""

from collections.abc import Sequence

from sqlalchemy import Connection, bindparam, select

from app.domain.display import Display
from app.domain.stored import Page, StoredStudy, StudyFilter
from app.store.filters import conditions
from app.store.reads import is_read
from app.store.tables import revisions, studies

_LATEST = revisions.c.revision == studies.c.revision
_SUMMARY = select(
    studies.c.id,
    revisions.c.kind,
    studies.c.owner,
    revisions.c.revision,
    studies.c.revision.label("latest_revision"),
    *revisions.c["status", "reason", "abnormal"],
    studies.c.created_at,
    *revisions.c["updated_at", "identity"],
).join_from(studies, revisions)
_WHOLE = _SUMMARY.add_columns(revisions.c.report)
_BY_IDS = _WHOLE.where(studies.c.id.in_(bindparam("ids", expanding=True)), _LATEST)


def latest(connection: Connection, study_ids: Sequence[str]) -> list[StoredStudy | None]:
    """The latest revision of each study."""
    found = {row.id: StoredStudy(*row) for row in connection.execute(_BY_IDS, {"ids": study_ids})}
    return [found.get(study_id) for study_id in study_ids]


def one(connection: Connection, study_id: str, revision: int | None = None) -> StoredStudy | None:
    """One revision of a study, by default the latest."""
    if revision is None:
        return latest(connection, [study_id])[0]
    query = _WHOLE.where(studies.c.id == study_id, revisions.c.revision == revision)
    row = connection.execute(query).first()
    return StoredStudy(*row) if row else None


def display(connection: Connection, study_id: str, revision: int) -> Display | None:
    """The images kept beside a revision's report."""
    stored = connection.scalar(
        select(revisions.c.display).where(
            revisions.c.study_id == study_id, revisions.c.revision == revision
        )
    )
    return Display.model_validate_json(stored) if stored else None


def page(
    connection: Connection, wanted: StudyFilter, owner: str | None, blinded_reader: str | None
) -> Page:
    """Matching studies without their reports.

    For a blinded reader, "read" means read by them, and a finding matches only what they read.
    """
    read = is_read(blinded_reader)
    query = _SUMMARY.add_columns(read).where(_LATEST, *conditions(connection, wanted))
    if owner:
        query = query.where(studies.c.owner == owner)
    if wanted.unread:
        query = query.where(~read)
    if wanted.finding and blinded_reader:
        query = query.where(read)
    # Ordering by the filtered table's own copy of the id lets its index give the order.
    study_id = revisions.c.study_id if wanted.status or wanted.finding else studies.c.id
    rows = connection.execute(query.order_by(study_id.desc()).limit(wanted.limit + 1)).all()
    items = [StoredStudy(*row[:-1], read=row[-1]) for row in rows[: wanted.limit]]  # type: ignore[misc]
    return Page(items, items[-1].id if len(rows) > wanted.limit else None)
