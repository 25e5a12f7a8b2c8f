"""The trail of who saw or changed what. It holds our own ids and no patient details."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from sqlalchemy import Connection, exists, select

from myopolar.domain.stored import StoredStudy
from myopolar.store import bulk
from myopolar.store.columns import now
from myopolar.store.tables import audit

_PAGE = 1000


@dataclass(frozen=True)
class Entry:
    """One act by one caller."""

    actor: str
    action: str
    subject: str
    revision: int | None = None
    opinion_shown: bool = False
    at: datetime = field(default_factory=now)


def sighting(actor: str, action: str, study: StoredStudy) -> Entry:
    """The entry for showing a revision, which says whether its opinion was shown too."""
    return Entry(actor, action, study.id, study.revision, study.abnormal is not None)


def record(connection: Connection, *entries: Entry) -> None:
    """Add to the trail."""
    bulk.write(connection, rows(entries))


def rows(entries: Sequence[Entry]) -> bulk.Rows:
    """For adding to the trail in the statement that does what they record."""
    return bulk.Rows(audit, [vars(entry) for entry in entries])


def unrecorded(connection: Connection, actor: str, entries: Sequence[Entry]) -> list[Entry]:
    """Those of one actor's entries that differ from all earlier ones in more than their time."""
    known = select(*audit.c["action", "subject", "revision", "opinion_shown"]).where(
        audit.c.subject.in_([entry.subject for entry in entries]), audit.c.actor == actor
    )
    seen = set(map(tuple, connection.execute(known)))
    return [e for e in entries if (e.action, e.subject, e.revision, e.opinion_shown) not in seen]


def saw_opinion(connection: Connection, actor: str, study_id: str) -> bool:
    """Whether any route has shown this caller the model's opinion of the study."""
    shown = exists().where(
        audit.c.subject == study_id, audit.c.actor == actor, audit.c.opinion_shown
    )
    return bool(connection.scalar(select(shown)))


def acts(connection: Connection, actor: str, subject: str) -> list[Entry]:
    """What one caller has done to one subject."""
    query = select(*audit.c["actor", "action", "subject", "revision", "opinion_shown", "at"])
    return [
        Entry(*row) for row in connection.execute(query.filter_by(subject=subject, actor=actor))
    ]


def carry_sightings(connection: Connection, from_id: str, to_id: str) -> None:
    """Note that whoever saw the opinion on one study has seen one on images that the other has."""
    query = select(audit.c.actor).where(audit.c.subject == from_id, audit.c.opinion_shown)
    viewers = [
        v
        for v in connection.scalars(query.distinct()).all()
        if not saw_opinion(connection, v, to_id)
    ]
    record(
        connection, *(Entry(v, "view before pairing", to_id, opinion_shown=True) for v in viewers)
    )


def actions_since(connection: Connection, subject: str, moment: datetime) -> set[str]:
    """What has been done to the subject after this moment."""
    query = select(audit.c.action).where(audit.c.subject == subject, audit.c.at > moment)
    return set(connection.scalars(query.distinct()))


def trail(connection: Connection, subject: str | None, actor: str | None) -> Iterator[Entry]:
    """Entries, oldest first, for one subject or actor if given.

    No query is open between entries, since SQLite keeps erased bytes for as long as one is.
    """
    query = select(*audit.c["id", "actor", "action", "subject", "revision", "opinion_shown", "at"])
    if subject:
        query = query.where(audit.c.subject == subject)
    if actor:
        query = query.where(audit.c.actor == actor)
    query, last = query.order_by(audit.c.id).limit(_PAGE), 0
    while rows := connection.execute(query.where(audit.c.id > last)).all():
        yield from (Entry(*row[1:]) for row in rows)
        last = rows[-1].id
