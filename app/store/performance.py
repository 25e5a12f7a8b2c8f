"""Recorded reads beside the opinions that they were recorded against."""

from collections.abc import Iterator
from datetime import date
from typing import NamedTuple

from sqlalchemy import Connection, select

from app.domain.read import RecordedRead
from app.store.reads import is_read, recorded
from app.store.tables import reads, revisions, studies


class Compared(NamedTuple):
    """One entry of a study's record. A revision that was not `done` has no report."""

    study_id: str
    day: date
    identity_json: str
    report_json: bytes | None
    read: RecordedRead


def compared(connection: Connection, only_read_by: str | None) -> Iterator[Compared]:
    """Every entry on a perfusion study, oldest first."""
    query = (
        select(reads, studies.c.day, *revisions.c["identity", "report"])
        .join_from(reads, studies)
        .join(revisions, revisions.c.study_id == reads.c.study_id)
        .where(revisions.c.revision == reads.c.revision, revisions.c.kind == "perfusion")
        .order_by(reads.c.id)
    )
    if only_read_by:
        query = query.where(is_read(only_read_by))
    for row in connection.execute(query):
        yield Compared(row.study_id, row.day, row.identity, row.report, recorded(row))
