"""API keys, of which only digests are kept."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache

from sqlalchemy import Connection, Executable, select

from myopolar.domain.caller import Caller, Role
from myopolar.store import bulk
from myopolar.store.columns import now
from myopolar.store.tables import api_keys

_LIVE = api_keys.c.revoked_at.is_(None)


@dataclass(frozen=True, slots=True)
class KeyRecord:
    """What can be shown of a key."""

    id: int
    name: str
    role: Role
    created_at: datetime
    revoked_at: datetime | None
    signs_as: str | None


def add(connection: Connection, name: str, role: Role, digest: str, signs_as: str | None) -> None:
    """Keep a new key's digest."""
    connection.execute(
        api_keys.insert().values(
            name=name, role=role, digest=digest, created_at=now(), signs_as=signs_as
        )
    )


def callers(connection: Connection, digests: Sequence[str]) -> list[Caller | None]:
    """The holder of each key, or None where it is unknown or revoked."""
    rows = connection.execute(_callers(connection.dialect.name), bulk.listed(set(digests)))
    found = {row.digest: Caller(f"key:{row.name}", row.role, row.signs_as) for row in rows}
    return [found.get(digest) for digest in digests]


@cache
def _callers(dialect: str) -> Executable:
    query = select(*api_keys.c["digest", "name", "role", "signs_as"])
    return query.where(bulk.among(dialect, api_keys.c.digest), _LIVE)


def every(connection: Connection) -> list[KeyRecord]:
    """All keys, oldest first."""
    query = select(*api_keys.c["id", "name", "role", "created_at", "revoked_at", "signs_as"])
    return [KeyRecord(*row) for row in connection.execute(query.order_by("id"))]


def revoke(connection: Connection, name: str, key_id: int | None) -> list[str]:
    """Revoke the live keys with this name, or one of them. Returns their digests."""
    change = api_keys.update().where(api_keys.c.name == name, _LIVE).values(revoked_at=now())
    if key_id is not None:
        change = change.where(api_keys.c.id == key_id)
    return list(connection.scalars(change.returning(api_keys.c.digest)))


def revoke_again(connection: Connection, digest: str | None, at: datetime) -> bool:
    """Revoke a key that a restore has brought back. False if there is no such live key."""
    change = api_keys.update().where(api_keys.c.digest == digest, _LIVE).values(revoked_at=at)
    return bool(connection.execute(change).rowcount)
