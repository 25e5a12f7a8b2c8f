"""What loading a lab's log asks of the database."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime, time, timedelta
from itertools import islice
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, func, select

from myopolar.domain.outcome import Status
from myopolar.domain.patient import StudyIdentity
from myopolar.domain.read import LOG_READER
from myopolar.store.tables import audit, deliveries, reads, revisions, studies

_s, _r = studies.c, revisions.c
_LATEST = studies.join(revisions, (_r.study_id == _s.id) & (_r.revision == _s.revision))
_THE_STUDY = _s.id == bindparam("id")
_AT_ONCE = 500


class Candidate(NamedTuple):
    """A study, or one half of the pair `study_id`."""

    study_id: str
    identity: StudyIdentity


class Present(NamedTuple):
    """A study as it now stands."""

    revision: int
    status: Status
    identity: StudyIdentity


def candidates(connection: Connection, wanted: Callable[[str], bool]) -> Iterator[Candidate]:
    """The perfusion studies that have a `wanted` accession or patient id."""
    every = connection.execute(select(_s.id, _s.accession, _s.other_accession, _s.patient_id))
    ids = iter([id_ for id_, *numbers in every if any(map(wanted, filter(None, numbers)))])
    query = select(func.coalesce(_s.paired_into, _s.id), _r.identity, _s.other_accession)
    query = query.select_from(_LATEST).where(
        _r.kind == "perfusion", _r.status.not_in(("withdrawn", "ignored"))
    )
    while some := list(islice(ids, _AT_ONCE)):
        for study_id, stored, other in connection.execute(query.where(_s.id.in_(some))).all():
            yield Candidate(study_id, identity := StudyIdentity.model_validate_json(stored))
            if other:
                yield Candidate(study_id, identity.model_copy(update={"accession": other}))


_PRESENT = select(_s.revision, _r.status, _r.identity).select_from(_LATEST).where(_THE_STUDY)
_DAY = select(_s.day).where(_THE_STUDY)
_SHOWN = select(audit.c.id).where(
    audit.c.subject == bindparam("id"), audit.c.opinion_shown, audit.c.at <= bindparam("until")
)
_SENT = (
    select(deliveries.c.id)
    .join_from(deliveries, revisions)
    .where(
        _r.study_id == bindparam("id"),
        deliveries.c.status == "sent",
        deliveries.c.created_at <= bindparam("until"),
    )
)
_WAS_OUT = select(_SHOWN.exists() | _SENT.exists())


def present(connection: Connection, study_id: str) -> Present | None:
    """None if it has been erased."""
    row = connection.execute(_PRESENT, {"id": study_id}).first()
    return Present(row[0], row[1], StudyIdentity.model_validate_json(row[2])) if row else None


def opinion_was_out(connection: Connection, study_id: str, within: timedelta) -> bool:
    """Whether the opinion was shown to anyone, or sent anywhere, so soon after the study's day."""
    day = connection.execute(_DAY, {"id": study_id}).scalar_one()
    until = datetime.combine(day, time.max, UTC) + within
    return bool(connection.scalar(_WAS_OUT, {"id": study_id, "until": until}))


def remove_all(connection: Connection) -> list[str]:
    """Delete every entry that came from a log. Returns the study of each."""
    loaded = reads.delete().where(reads.c.reader.startswith(LOG_READER))
    return list(connection.scalars(loaded.returning(reads.c.study_id)))
