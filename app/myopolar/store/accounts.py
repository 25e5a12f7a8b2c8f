"""People's accounts."""

from dataclasses import dataclass, field
from datetime import datetime

from sqlalchemy import Connection, select

from myopolar.domain.caller import Role
from myopolar.store.columns import now
from myopolar.store.database import upsert
from myopolar.store.tables import accounts


@dataclass(frozen=True, slots=True)
class Account:
    """One without a password hash is disabled."""

    name: str
    role: Role
    password_hash: str | None = field(repr=False)
    created_at: datetime
    signs_as: str | None


def add(
    connection: Connection, name: str, role: Role, password_hash: str, signs_as: str | None = None
) -> bool:
    """False if the name is taken."""
    insert = upsert(connection, accounts).on_conflict_do_nothing().returning(accounts.c.name)
    row = {"name": name, "role": role, "password_hash": password_hash, "created_at": now()}
    return connection.scalar(insert, row | {"signs_as": signs_as}) is not None


def one(connection: Connection, name: str) -> Account | None:
    """The account, locked against change until the transaction ends."""
    query = select(accounts).where(accounts.c.name == name).with_for_update()
    row = connection.execute(query).first()
    return Account(*row) if row else None


def every(connection: Connection) -> list[Account]:
    """All accounts, by name."""
    return [Account(*row) for row in connection.execute(select(accounts).order_by("name"))]


def change(connection: Connection, name: str, **values: str | None) -> bool:
    """False if there is no such account."""
    update = accounts.update().where(accounts.c.name == name).values(values)
    return bool(connection.execute(update).rowcount)
