"""Studies that clinicians have recorded something of."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from sqlalchemy import Connection, select

from app.domain.read import RecordedRead
from app.store.reads import recorded
from app.store.tables import reads, revisions, studies


class Labelled(NamedTuple):
    """A study's newest report, if it ever had one, and its record, oldest first."""

    id: str
    identity_json: str
    report_json: bytes | None
    reads: list[RecordedRead]


def labelled(connection: Connection) -> Iterator[Labelled]:
    """Every perfusion study with a read or an angiography result.

    The newest revision that has ended is used, since it holds any corrected fit.
    """
    ended = revisions.alias()
    newest = (
        select(ended.c.id)
        .where(ended.c.study_id == studies.c.id, ended.c.status.in_(("done", "nondiagnostic")))
        .order_by(ended.c.revision.desc())
        .limit(1)
        .correlate(studies)
        .scalar_subquery()
    )
    query = (
        select(reads, *revisions.c["identity", "report"])
        .join_from(reads, studies)
        .join(revisions, revisions.c.id == newest)
        .where(revisions.c.kind == "perfusion")
        .order_by(reads.c.study_id, reads.c.id)
    )
    found = connection.execute(query.execution_options(yield_per=500))
    for study_id, group in groupby(found, lambda row: row.study_id):
        rows = list(group)
        yield Labelled(study_id, rows[0].identity, rows[0].report, [*map(recorded, rows)])
