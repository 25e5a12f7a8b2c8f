"""Counts of attempts to sign in. They are in the database so that every replica shares them."""

from datetime import datetime

from sqlalchemy import Connection

from myopolar.store.columns import now
from myopolar.store.database import upsert
from myopolar.store.tables import sign_in_attempts

_a = sign_in_attempts.c


def count(connection: Connection, name_digest: str, address: str) -> int:
    """Add an attempt, and return how many there now are."""
    insert = (
        upsert(connection, sign_in_attempts)
        .values(name_digest=name_digest, address=address, attempts=1, since=now())
        .on_conflict_do_update(
            index_elements=[_a.name_digest, _a.address], set_={"attempts": _a.attempts + 1}
        )
    )
    return int(connection.execute(insert.returning(_a.attempts)).scalar_one())


def take_back(connection: Connection, name_digest: str, address: str) -> None:
    """Uncount one attempt."""
    mine = sign_in_attempts.update().where(_a.name_digest == name_digest, _a.address == address)
    connection.execute(mine.values(attempts=_a.attempts - 1))


def forget(connection: Connection, name_digest: str, address: str | None = None) -> None:
    """Drop a name's attempts, from one address or from all."""
    delete = sign_in_attempts.delete().where(_a.name_digest == name_digest)
    connection.execute(delete if address is None else delete.where(_a.address == address))


def expire(connection: Connection, before: datetime) -> None:
    """Drop the counts that began before this."""
    connection.execute(sign_in_attempts.delete().where(_a.since < before))
