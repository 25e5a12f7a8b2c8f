"""Who made each revision of a study, when and why."""

from sqlalchemy import Connection, case, func, select

from myopolar.domain.revision import RevisionRecord
from myopolar.store.tables import revisions, studies

_r = revisions.c
_FIRST = _r.revision == 1
_RECORDS = select(
    _r.revision,
    _r.status,
    _r.created_at.label("made_at"),
    case((_FIRST, studies.c.owner), else_=_r.made_by).label("made_by"),
    case((_FIRST, "received"), else_=func.coalesce(_r.cause, "unknown")).label("cause"),
    _r.note,
).join_from(studies, revisions)


def of_study(connection: Connection, study_id: str) -> list[RevisionRecord]:
    """Oldest first."""
    rows = connection.execute(_RECORDS.where(studies.c.id == study_id).order_by(_r.revision))
    return [RevisionRecord(**row._mapping) for row in rows]
