"""Results owed to destinations.

    pending ─▶ sent | withheld | skipped | failed ─retry─▶ pending

A claim moves `due_at` on by a lease, so that a sender that dies only delays its delivery.
"""

import json
import secrets
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache
from typing import Annotated, Literal

from pydantic import Field
from sqlalchemy import (
    Connection,
    Executable,
    FromClause,
    Insert,
    String,
    bindparam,
    exists,
    func,
    literal_column,
    or_,
    select,
    true,
)
from sqlalchemy.dialects import postgresql, sqlite

from myopolar.domain.fields import Strict, Text
from myopolar.domain.outcome import ENDED
from myopolar.domain.report import Part
from myopolar.store import bulk, drift
from myopolar.store.columns import Instant, now
from myopolar.store.database import upsert
from myopolar.store.tables import deliveries, destinations, revisions, studies

DeliveryStatus = Literal["pending", "sent", "withheld", "skipped", "failed"]
DeliveryId = Annotated[int, Field(ge=1, lt=2**63)]

OUTSIDE_SCOPE = "No opinion was sent, as the study is outside the site's scope."

_d, _r = deliveries.c, revisions.c
_ALL = select(deliveries, _r.study_id, _r.revision).join_from(deliveries, revisions)


class Delivery(Part):
    """One result for one destination. Only `answer` can hold patient details."""

    id: int
    study_id: str
    revision: int
    final_version: int | None = Field(description="Of the signed report. Null for an opinion.")
    destination: str
    status: DeliveryStatus
    attempts: int
    due_at: datetime | None = Field(description="The next attempt.")
    created_at: datetime
    updated_at: datetime
    detail: str | None = Field(description="The last error, or why nothing was sent.")
    withheld: list[str] = Field(description="What was left out because it rests on simulation.")
    answer: str | None = Field(description="The start of the destination's last refusal.")

    @property
    def may_have_arrived(self) -> bool:
        """One that was skipped in the end may have, in an attempt whose answer was lost."""
        return self.status in ("sent", "failed") or self.attempts > 1


class DeliveryFilter(Strict):
    """Which deliveries to list, newest first."""

    status: DeliveryStatus | None = None
    destination: Text | None = None
    before: DeliveryId | None = Field(None, description="The last id of the previous page.")
    limit: int = Field(100, ge=1, le=1000)


@dataclass(frozen=True, slots=True)
class Attempt:
    """A claimed delivery, and the token without which its outcome is not recorded."""

    id: int
    token: str
    number: int
    study_id: str
    revision: int
    final_version: int


def set_destinations(connection: Connection, names: Collection[str]) -> None:
    """Have results from now on owed to exactly these."""
    connection.execute(destinations.delete().where(destinations.c.name.not_in(names)))
    for name in sorted(names):
        connection.execute(
            upsert(connection, destinations).on_conflict_do_nothing(), {"name": name}
        )


def owe(connection: Connection, revision_ids: Sequence[int]) -> None:
    """Add what `owing` says of these revisions."""
    connection.execute(_owing(connection.dialect.name), bulk.listed(revision_ids) | {"now": now()})


def owe_revision(connection: Connection, study_id: str, revision: int) -> None:
    """As `owe`, for one revision."""
    owe(
        connection,
        connection.scalars(select(_r.id).filter_by(study_id=study_id, revision=revision)).all(),
    )


def owe_final(connection: Connection, study_id: str, revision: int, version: int) -> None:
    """Add a delivery of a signed version to every destination."""
    signed = select(_r.id).filter_by(study_id=study_id, revision=revision)
    row = {"revision_id": connection.scalar(signed), "final_version": version, "status": "pending"}
    row |= dict.fromkeys(("due_at", "created_at", "updated_at"), now())
    for name in connection.scalars(select(destinations.c.name)).all():
        connection.execute(deliveries.insert(), row | {"destination": name})


def claim(connection: Connection, destination: str, lease_s: float) -> Attempt | None:
    """Take the destination's longest-due delivery. A study's revisions and versions go in order."""
    other, earlier = deliveries.alias(), revisions.alias()
    overtakes = exists().where(
        earlier.c.study_id == _r.study_id,
        earlier.c.revision < _r.revision,
        or_(
            earlier.c.status.not_in(ENDED),
            exists().where(
                other.c.revision_id == earlier.c.id,
                other.c.destination == destination,
                other.c.due_at.is_not(None),
            ),
        ),
    )
    overtakes_its_own = exists().where(
        other.c.revision_id == _d.revision_id,
        other.c.destination == destination,
        other.c.final_version < _d.final_version,
        other.c.due_at.is_not(None),
    )
    due = _ALL.where(_d.destination == destination, _d.due_at <= now())
    due = due.where(~overtakes, ~overtakes_its_own)
    query = due.order_by(_d.due_at).limit(1).with_for_update(skip_locked=True, of=deliveries)
    if (row := connection.execute(query).first()) is None:
        return None
    of = row.study_id, row.revision, row.final_version
    attempt = Attempt(row.id, secrets.token_hex(16), row.attempts + 1, *of)
    lease = {"token": attempt.token, "due_at": now() + timedelta(0, lease_s)}
    change = deliveries.update().where(_d.id == attempt.id)
    connection.execute(change.values(**lease, attempts=attempt.number, updated_at=now()))
    return attempt


def note_observations(connection: Connection, attempt: Attempt, count: int) -> None:
    """Before they are sent, since an attempt that seems to fail may have been taken."""
    change = deliveries.update().where(_d.id == attempt.id, _d.observations < count)
    connection.execute(change.values(observations=count))


def observations(
    connection: Connection, study_id: str, destination: str
) -> dict[tuple[int, int], int]:
    """By revision and signed version: how many sections, in FHIR Observations, may have gone."""
    query = _ALL.where(_r.study_id == study_id, _d.destination == destination)
    return {(r.revision, r.final_version): r.observations for r in connection.execute(query)}


def end(
    connection: Connection,
    attempt: Attempt,
    status: DeliveryStatus,
    detail: str | None = None,
    withheld: Sequence[str] = (),
    again_in_s: float = 0,
    answer: str | None = None,
) -> None:
    """Record how an attempt went, unless a later one has taken over."""
    connection.execute(
        deliveries.update()
        .where(_d.id == attempt.id, _d.token == attempt.token)
        .values(
            status=status,
            detail=detail,
            answer=answer,
            withheld=json.dumps(withheld),
            due_at=now() + timedelta(0, again_in_s) if status == "pending" else None,
            updated_at=now(),
        )
    )
    if status != "pending":
        drift.mark(connection, [attempt.study_id])


def retry(connection: Connection, delivery_id: int) -> Delivery | None:
    """Make a delivery due now, whatever became of it."""
    change = deliveries.update().where(_d.id == delivery_id)
    afresh = {"attempts": 0, "token": None, "answer": None}
    connection.execute(change.values(**afresh, status="pending", due_at=now(), updated_at=now()))
    return next(iter(_read(connection, _ALL.where(_d.id == delivery_id))), None)


def page(connection: Connection, wanted: DeliveryFilter) -> list[Delivery]:
    """Matching deliveries, newest first."""
    query = _ALL.order_by(_d.id.desc()).limit(wanted.limit)
    if wanted.status:
        query = query.where(_d.status == wanted.status)
    if wanted.destination:
        query = query.where(_d.destination == wanted.destination)
    if wanted.before:
        query = query.where(_d.id < wanted.before)
    return _read(connection, query)


def of_study(connection: Connection, study_id: str) -> list[Delivery]:
    """A study's deliveries, newest first."""
    return _read(connection, _ALL.where(_r.study_id == study_id).order_by(_d.id.desc()))


def backlog(connection: Connection) -> dict[tuple[str, DeliveryStatus], int]:
    """How many deliveries to each destination are pending, and how many have failed."""
    unsent: tuple[DeliveryStatus, ...] = ("pending", "failed")
    counts = {(name, s): 0 for name in connection.scalars(select(destinations)) for s in unsent}
    query = select(_d.destination, _d.status, func.count()).where(_d.status.in_(unsent))
    for name, status, count in connection.execute(query.group_by(_d.destination, _d.status)):
        counts[name, status] = count
    return counts


def stopped_by_scope(connection: Connection, among_last: int) -> dict[str, list[str]]:
    """By destination, the details of the recent deliveries that the scope emptied, newest first."""
    recent = select(_d.destination, _d.detail).order_by(_d.id.desc()).limit(among_last)
    found: dict[str, list[str]] = {}
    for name, detail in connection.execute(recent):
        if detail and OUTSIDE_SCOPE in detail:
            found.setdefault(name, []).append(detail.partition(OUTSIDE_SCOPE)[2].strip())
    return found


def _read(connection: Connection, query: Executable) -> list[Delivery]:
    return [
        Delivery.model_validate(
            row._asdict()
            | {"withheld": json.loads(row.withheld), "final_version": row.final_version or None}
        )
        for row in connection.execute(query)
    ]


@cache
def _owing(dialect: str) -> Executable:
    listed = select(*_r["id", "study_id", "status"]).where(bulk.among(dialect, _r.id))
    return owing(dialect, listed.subquery())


def owing(dialect: str, some: FromClause) -> Insert:
    """A delivery to every destination for those of some revisions that have ended, as of `now`.

    Nothing is owed of an imported study.
    """
    moment = bindparam("now", type_=Instant)
    ended = [literal_column(f"'{status}'", String) for status in sorted(ENDED)]
    imported = select(studies.c.imported).where(studies.c.id == some.c.study_id).scalar_subquery()
    owed = (
        select(some.c.id, destinations.c.name, literal_column("'pending'"))
        .add_columns(*(moment.label(name) for name in ("due_at", "created_at", "updated_at")))
        .join_from(destinations, some, true())
        .where(some.c.status.concat(literal_column("''")).in_(ended), ~imported)
    )
    insert = sqlite.insert(deliveries) if dialect == "sqlite" else postgresql.insert(deliveries)
    columns = ["revision_id", "destination", "status", "due_at", "created_at", "updated_at"]
    return insert.from_select(columns, owed).on_conflict_do_nothing()
