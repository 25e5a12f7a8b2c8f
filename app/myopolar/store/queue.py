"""The work queue: claiming revisions under a lease, and ending or giving back the claim.

    queued ─claim─▶ running ─save─▶ done | nondiagnostic | failed
       ▲               │
       └─── lose ──────┴──▶ failed, after MAX_ATTEMPTS lone attempts

Each move is one statement, conditional on the status that it leaves. Imported studies wait in
the `background`: they are claimed only when nothing else waits.
"""

import secrets
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache

from sqlalchemy import (
    ColumnElement,
    Connection,
    Update,
    and_,
    bindparam,
    case,
    func,
    literal_column,
    select,
    text,
)

from myopolar.domain.outcome import Result
from myopolar.domain.submission import Kind, Submission, Upload
from myopolar.store import bulk, deliveries, drift
from myopolar.store.columns import now
from myopolar.store.database import Database
from myopolar.store.studies import as_submission, uploads_of
from myopolar.store.tables import activations, revisions

MAX_ATTEMPTS = 3
BATCH_SIZE = 64

_r = revisions.c
# A literal, because a bound value would keep the planner from using the partial index.
_QUEUED = _r.status == literal_column("'queued'")
_RUNNING = _r.status == literal_column("'running'")
_LEASED = and_(_r.token == bindparam("held"), _r.held_until > bindparam("now"))
# Not by the index on status, which lists every revision that has run since the last vacuum.
_HELD = and_(_r.status.concat(literal_column("''")) == literal_column("'running'"), _LEASED)
# For this transaction alone: behind a connection pooler, a session's setting would reach others.
_UNSYNCED = text("set_config('synchronous_commit', 'off', true) = 'off'")


@dataclass(frozen=True, slots=True)
class Job:
    """A claimed revision, with the bundle that was active when it was claimed."""

    id: int
    study_id: str
    revision: int
    bundle_sha256: str
    queued_at: datetime
    request: bytes
    kind: Kind
    has_uploads: bool


@dataclass(frozen=True, slots=True)
class Claim:
    """A batch, and the token without which nothing can be saved for it."""

    token: str
    jobs: list[Job]


@cache
def _claiming(dialect: str, alone: bool, but: frozenset[Kind], most: int) -> Update:
    # Materialized, or PostgreSQL may run the limited query again and claim too many.
    oldest = (
        select(_r.id)
        .where(_QUEUED, _r.alone == literal_column(str(alone)), *(_r.kind != kind for kind in but))
        .order_by(_r.background, _r.updated_at)
        .limit(literal_column(str(most)))
        .with_for_update(skip_locked=True)
        .cte()
        .prefix_with("MATERIALIZED")
    )
    active = (
        select(activations.c.sha256)
        .where(activations.c.kind == _r.kind)
        .order_by(activations.c.id.desc())
        .limit(literal_column("1"))
        .scalar_subquery()
    )
    claiming = (
        revisions.update()
        .where(_r.id.in_(select(oldest.c.id)))
        .values(status="running", bundle_sha256=active)
        .returning(*_r["id", "study_id", "revision", "bundle_sha256", "created_at"])
        .returning(_r.request, _r.kind, _has_uploads())
    )
    return claiming.where(_UNSYNCED) if dialect == "postgresql" else claiming


def _has_uploads() -> ColumnElement[bool]:
    return literal_column("EXISTS (SELECT 1 FROM uploads WHERE study_id = revisions.study_id)")


def claim(
    connection: Connection,
    alone: bool,
    lease_s: float,
    but: Collection[Kind] = (),
    most: int = BATCH_SIZE,
) -> Claim:
    """Take the oldest batch of small studies, or the oldest lone one, of any kind `but` these.

    Give it a connection from `write_unsynced`. If a crash undoes it, its token saves nothing.
    """
    token, moment = secrets.token_hex(16), now()
    lease = {"token": token, "updated_at": moment, "held_until": moment + timedelta(0, lease_s)}
    claiming = _claiming(connection.dialect.name, alone, frozenset(but), 1 if alone else most)
    rows = connection.execute(claiming, lease)
    return Claim(token, [Job(*row) for row in rows])


def submissions(database: Database, held: Claim) -> list[Submission]:
    """The claim's inputs. Read them after it is committed, so that a large file holds no lock."""

    def files(job: Job) -> tuple[Upload, ...]:
        if not job.has_uploads:
            return ()
        with database.read() as connection:
            return uploads_of(connection, job.study_id, job.revision)

    return [as_submission(job.request, files(job), job.kind) for job in held.jobs]


def save(connection: Connection, held: Claim, results: Sequence[Result]) -> int:
    """End the jobs that the claim still holds. Returns how many those were.

    It suits `write_once`.
    """
    moment = now()
    rows = [
        {bulk.KEY: job.id, "updated_at": moment}
        | {name: getattr(result, name) for name in Result.__slots__}
        for job, result in zip(held.jobs, results, strict=True)
    ]
    marks = drift.marking([job.study_id for job in held.jobs])
    ended = bulk.Rows(revisions, rows, _HELD, then=deliveries.owing)
    return bulk.write(connection, ended, marks, held=held.token, now=moment)


def renew(connection: Connection, held: Claim, lease_s: float) -> None:
    """Extend a lease that has not run out."""
    change = _unless_busy(_RUNNING, _LEASED).values(held_until=now() + timedelta(0, lease_s))
    connection.execute(change, {"held": held.token, "now": now()})


def release(connection: Connection, held: Claim) -> None:
    """Give back a claim through no fault of its studies."""
    change = revisions.update().where(_RUNNING, _r.token == held.token)
    connection.execute(change.values(status="queued", updated_at=now()))


def lose(connection: Connection, held: Claim) -> None:
    """Give up a claim whose analysis crashed or overran its deadline."""
    _lose(connection, revisions.update().where(_RUNNING, _r.token == held.token))


def recover(connection: Connection) -> int:
    """Give up the claims of workers that have gone quiet. Returns how many studies they held."""
    return _lose(connection, _unless_busy(_RUNNING, _r.held_until <= now()))


def backlog(connection: Connection, background: bool = False) -> tuple[int, datetime | None]:
    """How many revisions are waiting, and since when the oldest has been.

    The background is counted apart, so that an import neither fills the queue nor sets off alerts.
    """
    # Naming both values of `alone` lets the index pass over the other part of the queue.
    which = _QUEUED, _r.alone.in_((False, True)), _r.background == background
    query = select(func.count(), func.min(_r.updated_at)).where(*which)
    count, since = connection.execute(query).one()
    return count, since


def unfinished_background(connection: Connection) -> int:
    """How many revisions of the background are waiting or running."""
    running = select(func.count()).where(_RUNNING, _r.background)
    return backlog(connection, background=True)[0] + connection.execute(running).scalar_one()


def _unless_busy(*which: ColumnElement[bool]) -> Update:
    # Housekeeping locks a batch's rows in another order than `save`, so waiting would deadlock.
    free = select(_r.id).where(*which).with_for_update(skip_locked=True).correlate(None)
    return revisions.update().where(_r.id.in_(free))


def _lose(connection: Connection, which: Update) -> int:
    attempts = _r.attempts + case((_r.alone, 1), else_=0)
    spent = attempts >= MAX_ATTEMPTS
    reason = (
        f"The analysis crashed or ran out of time on each of {MAX_ATTEMPTS} attempts. "
        "The study is kept; give its id to the operator."
    )
    change = which.values(
        status=case((spent, "failed"), else_="queued"),
        reason=case((spent, reason)),
        attempts=attempts,
        alone=True,
        updated_at=now(),
    )
    if lost := connection.execute(change.returning(_r.id, _r.study_id)).all():
        deliveries.owe(connection, [row.id for row in lost])
        drift.mark(connection, [row.study_id for row in lost])
    return len(lost)
