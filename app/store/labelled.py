"""Studies that clinicians have recorded something of."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, case, select

from app.domain.read import RecordedRead
from app.store.reads import covers_the_images, recorded
from app.store.tables import reads, revisions


class Labelled(NamedTuple):
    """A study's newest report, unless it was nondiagnostic, and its record, oldest first."""

    id: str
    identity_json: str
    report_json: bytes | None
    reads: list[RecordedRead]


def labelled(connection: Connection) -> Iterator[Labelled]:
    """Every perfusion study with a read or an angiography result.

    The newest revision that has ended is used, since it holds any corrected fit. A read of
    rest alone is no label for the stress that came later, so it is left out.
    """
    newest = (
        select(*revisions.c["identity", "report"])
        .where(revisions.c.study_id == bindparam("study_id"), revisions.c.kind == "perfusion")
        .where(revisions.c.status.in_(("done", "nondiagnostic")))
        .order_by(revisions.c.revision.desc())
        .limit(1)
    )
    current = covers_the_images()
    others = (column for column in reads.c if column is not reads.c.perfusion)
    entries = connection.execute(
        select(*others, case((current, reads.c.perfusion)).label("perfusion"))
        .where(current | reads.c.angiography.is_not(None))
        .order_by(reads.c.study_id, reads.c.id)
    ).all()
    # Reports are large, so they are fetched one at a time.
    for study_id, record in groupby(entries, lambda row: row.study_id):
        if found := connection.execute(newest, {"study_id": study_id}).first():
            yield Labelled(study_id, found.identity, found.report, [*map(recorded, record)])
