"""Clinicians' reads. Entries are only added, so a blinded read survives a change of mind."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import date
from typing import Any, NamedTuple

import orjson
from sqlalchemy import (
    ColumnElement,
    Connection,
    Exists,
    FromClause,
    Row,
    bindparam,
    exists,
    func,
    select,
)

from myopolar.domain.read import Angiography, Logged, RecordedPerfusion, RecordedRead
from myopolar.domain.report import Verdict
from myopolar.store.tables import audit, reads, revisions, studies

FROM_THE_MODEL = "start from the model's scores"  # an action in the audit trail
_FEW = 3000


def _covers_the_images(entries: FromClause = reads) -> ColumnElement[bool]:
    """For a query over studies: whether an entry is a read of the images as they now are."""
    current = (entries.c.revision >= studies.c.images_revision) | entries.c.restored
    # What could not be read may be readable after a corrected fit or another analysis.
    tried_again = entries.c.unreadable & (entries.c.revision < studies.c.revision)
    return entries.c.perfusion.is_not(None) & current & ~tried_again


_LAPSED = reads.c.perfusion.is_not(None) & ~_covers_the_images()
_ENTRIES = select(reads, _LAPSED.label("lapsed")).join_from(reads, studies)
_OF_STUDY = _ENTRIES.where(reads.c.study_id == bindparam("study_id")).order_by(reads.c.id)


def is_read(reader: str | None) -> Exists:
    """For a query over studies: whether this reader, or else anyone, has read the images."""
    entries = reads.alias()
    found = exists().where(entries.c.study_id == studies.c.id, _covers_the_images(entries))
    return found.where(entries.c.reader == reader) if reader else found


def few_studies_of(connection: Connection, reader: str) -> Sequence[str] | None:
    """Where this reader has any entry, or None if that is a great many studies.

    To test `is_read` on study after study takes a second a million, if the reader is new.
    """
    own = select(reads.c.study_id).where(reads.c.reader == reader)
    found = connection.scalars(own.order_by(reads.c.study_id.desc()).limit(_FEW)).all()
    return found if len(found) < _FEW else None


def unblinded(connection: Connection, reader: str, study_id: str) -> bool:
    """Whether this reader has read the study's images, or began to sign from the model's scores."""
    lifted = exists().where(
        audit.c.subject == studies.c.id,
        audit.c.actor == reader,
        audit.c.action == FROM_THE_MODEL,
        audit.c.revision >= studies.c.images_revision,
    )
    query = select(studies.c.id).where(studies.c.id == study_id, is_read(reader) | lifted)
    return connection.scalar(query) is not None


def add(connection: Connection, study_id: str, read: RecordedRead) -> None:
    """Append to a study's record."""
    parts = {"perfusion": read.perfusion, "angiography": read.angiography}
    row = read.model_dump(exclude={"lapsed", "logged", "from_log", *parts})
    row |= {name: part and part.model_dump_json() for name, part in parts.items()}
    if read.perfusion and read.logged:  # it is kept with the read, and so lapses with it
        both = {**read.perfusion.model_dump(), "logged": read.logged.model_dump()}
        row["perfusion"] = orjson.dumps(both).decode()
    row["unreadable"] = bool(read.perfusion and read.perfusion.call == "unreadable")
    connection.execute(reads.insert(), {"study_id": study_id, **row})


def restore(connection: Connection, study_id: str, same: Collection[int]) -> None:
    """Note which earlier revisions showed the images that the study now has."""
    own = reads.update().where(reads.c.study_id == study_id)
    connection.execute(own.values(restored=reads.c.revision.in_(same)))


def copy_angiography(connection: Connection, from_id: str, to_id: str) -> None:
    """What angiography showed of the patient holds for both halves of a pair."""
    revision = connection.scalar(select(studies.c.revision).where(studies.c.id == to_id))
    known = {(r.reader, r.recorded_at) for r in of_study(connection, to_id)}
    for read in of_study(connection, from_id):
        if read.angiography and (read.reader, read.recorded_at) not in known:
            add(
                connection, to_id, read.model_copy(update={"perfusion": None, "revision": revision})
            )


def of_study(connection: Connection, study_id: str) -> list[RecordedRead]:
    """A study's record, oldest first."""
    return [recorded(row) for row in connection.execute(_OF_STUDY, {"study_id": study_id})]


def recorded(row: Row[*tuple[Any, ...]]) -> RecordedRead:
    """The entry in a row that has the `reads` table's columns."""
    perfusion = row.perfusion and orjson.loads(row.perfusion)
    logged = perfusion and perfusion.pop("logged", None)
    return RecordedRead(
        reader=row.reader,
        revision=row.revision,
        recorded_at=row.recorded_at,
        opinion_shown=row.opinion_shown,
        perfusion=perfusion and RecordedPerfusion.model_validate(perfusion),
        angiography=row.angiography and Angiography.model_validate_json(row.angiography),
        lapsed=row.lapsed,
        logged=logged and Logged.model_validate(logged),
    )


def standing(
    connection: Connection, only_read_by: str | None = None, most: int | None = None
) -> dict[str, list[RecordedRead]]:
    """Each study's reads of its present images and its angiography results, oldest first."""
    query = _ENTRIES.where(_covers_the_images() | reads.c.angiography.is_not(None))
    if only_read_by:
        query = query.where(is_read(only_read_by))
        if (few := few_studies_of(connection, only_read_by)) is not None:
            query = query.where(reads.c.study_id.in_(few))
    if most:  # studies, the newest
        ids = query.with_only_columns(reads.c.study_id).distinct().order_by(reads.c.study_id.desc())
        first = connection.scalar(ids.offset(most - 1).limit(1))
        query = query.where(reads.c.study_id >= (first or ""))
    records = defaultdict(list)
    for row in connection.execute(query.order_by(reads.c.study_id, reads.c.id)):
        records[row.study_id].append(recorded(row))
    return records


class Reported(NamedTuple):
    """A revision that readers are compared with. One that was nondiagnostic has no report."""

    revision: int
    day: date
    identity_json: str
    report_json: bytes | None
    verdict: Verdict | None


_REPORTED = (
    select(revisions.c.revision, studies.c.day, *revisions.c["identity", "report", "verdict"])
    .join_from(revisions, studies)
    .where(revisions.c.revision >= studies.c.images_revision, studies.c.paired_into.is_(None))
    .where(revisions.c.kind == "perfusion")
)
_analysed = revisions.alias().c
_LAST_ANALYSED = select(func.max(_analysed.revision)).where(
    _analysed.study_id == studies.c.id,
    (_analysed.status == "done") | (_analysed.status == "nondiagnostic"),
)
_NEWEST = _REPORTED.add_columns(studies.c.id).where(
    studies.c.id.in_(bindparam("ids", expanding=True)),
    revisions.c.revision == _LAST_ANALYSED.scalar_subquery(),
)


def newest_reports(connection: Connection, study_ids: Sequence[str]) -> dict[str, Reported]:
    """The last analysis of each perfusion study's present images, which holds any corrected fit."""
    rows = connection.execute(_NEWEST, {"ids": study_ids})
    return {study_id: Reported(*row) for *row, study_id in rows}


def newest_report_as_of(connection: Connection, study_id: str, revision: int) -> Reported | None:
    """The last report on the present images by the bundle that made this revision."""
    then = revisions.alias()
    bundle = select(then.c.bundle_sha256).where(
        then.c.study_id == study_id, then.c.revision == revision
    )
    query = _REPORTED.where(studies.c.id == study_id, revisions.c.status == "done")
    query = query.where(revisions.c.bundle_sha256 == bundle.scalar_subquery())
    row = connection.execute(query.order_by(revisions.c.revision.desc()).limit(1)).first()
    return Reported(*row) if row else None


def more_studies_than(connection: Connection, count: int) -> bool:
    """Whether more than so many studies have a record."""
    return bool(connection.scalar(select(reads.c.study_id).distinct().offset(count).limit(1)))
