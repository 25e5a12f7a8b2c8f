"""Signed-in browsers, of whose tokens only digests are kept."""

from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection, select

from myopolar.domain.caller import Role
from myopolar.store.columns import now
from myopolar.store.tables import accounts, sessions


class Session(NamedTuple):
    """With its account's present role and right to sign."""

    account: str
    role: Role
    signs_as: str | None
    created_at: datetime
    seen_at: datetime


def add(connection: Connection, digest: str, account: str) -> None:
    """Begin a session."""
    row = {"digest": digest, "account": account, "created_at": now(), "seen_at": now()}
    connection.execute(sessions.insert(), row)


def one(connection: Connection, digest: str) -> Session | None:
    """A session, however old."""
    query = (
        select(sessions.c.account, *accounts.c["role", "signs_as"])
        .add_columns(*sessions.c["created_at", "seen_at"])
        .join_from(sessions, accounts)
        .where(sessions.c.digest == digest)
    )
    row = connection.execute(query).first()
    return Session(*row) if row else None


def touch(connection: Connection, digest: str) -> None:
    """Note that the person is still there."""
    connection.execute(sessions.update().where(sessions.c.digest == digest).values(seen_at=now()))


def end(connection: Connection, digest: str) -> None:
    """End one session."""
    connection.execute(sessions.delete().where(sessions.c.digest == digest))


def end_all(connection: Connection, account: str, begun_before: datetime | None = None) -> None:
    """End an account's sessions."""
    delete = sessions.delete().where(sessions.c.account == account)
    if begun_before:
        delete = delete.where(sessions.c.created_at < begun_before)
    connection.execute(delete)
