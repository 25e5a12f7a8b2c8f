"""Clinicians' reads. Entries are only added, so a blinded read survives a change of mind."""

from typing import Any

from sqlalchemy import ColumnElement, Connection, Exists, FromClause, Row, exists, select

from app.domain.read import Angiography, PerfusionRead, RecordedRead
from app.store.exchange_tables import instances
from app.store.tables import reads, studies


def covers_the_images(entries: FromClause = reads) -> ColumnElement[bool]:
    """Whether an entry is a read of the images, and no reconstruction has arrived since."""
    later = exists().where(
        instances.c.study_id == entries.c.study_id,
        instances.c.revision > entries.c.revision,
        instances.c.usable,
    )
    return entries.c.perfusion.is_not(None) & ~later


def is_read(reader: str | None) -> Exists:
    """For a query over studies: whether this reader, or else anyone, has read the images."""
    entries = reads.alias()
    found = exists().where(entries.c.study_id == studies.c.id, covers_the_images(entries))
    return found.where(entries.c.reader == reader) if reader else found


def has_read(connection: Connection, reader: str, study_id: str) -> bool:
    """Whether this reader has committed a read of the study's images."""
    query = select(studies.c.id).where(studies.c.id == study_id, is_read(reader))
    return connection.scalar(query) is not None


def add(connection: Connection, study_id: str, read: RecordedRead) -> None:
    """Append to a study's record."""
    parts = {"perfusion": read.perfusion, "angiography": read.angiography}
    row = dict(read) | {name: part and part.model_dump_json() for name, part in parts.items()}
    connection.execute(reads.insert().values(study_id=study_id, **row))


def of_study(connection: Connection, study_id: str) -> list[RecordedRead]:
    """A study's record, oldest first."""
    query = select(reads).where(reads.c.study_id == study_id).order_by(reads.c.id)
    return [recorded(row) for row in connection.execute(query)]


def recorded(row: Row[*tuple[Any, ...]]) -> RecordedRead:
    """The entry in a row that has the `reads` table's columns."""
    return RecordedRead(
        reader=row.reader,
        revision=row.revision,
        recorded_at=row.recorded_at,
        opinion_shown=row.opinion_shown,
        perfusion=row.perfusion and PerfusionRead.model_validate_json(row.perfusion),
        angiography=row.angiography and Angiography.model_validate_json(row.angiography),
    )
