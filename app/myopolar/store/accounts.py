"""People's accounts."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from sqlalchemy import Connection, select

from myopolar.domain.caller import Role
from myopolar.domain.directory import Identity
from myopolar.store.columns import now
from myopolar.store.database import upsert
from myopolar.store.tables import accounts

Bar = Literal["disabled", "no mapped group"]


@dataclass(frozen=True, slots=True)
class Account:
    """A local one is disabled by taking its password. One of the directory never has any."""

    name: str
    role: Role
    password_hash: str | None = field(repr=False)
    created_at: datetime
    signs_as: str | None
    issuer: str | None
    subject: str | None
    barred: Bar | None

    @property
    def identity(self) -> Identity | None:
        return Identity(self.issuer, self.subject) if self.issuer and self.subject else None

    @property
    def state(self) -> Bar | Literal["enabled"]:
        return self.barred or ("enabled" if self.password_hash or self.identity else "disabled")


def add(
    connection: Connection, name: str, role: Role, password_hash: str, signs_as: str | None = None
) -> bool:
    """False if the name is taken."""
    insert = upsert(connection, accounts).on_conflict_do_nothing().returning(accounts.c.name)
    row = {"name": name, "role": role, "password_hash": password_hash, "created_at": now()}
    return connection.scalar(insert, row | {"signs_as": signs_as}) is not None


def add_identity(connection: Connection, name: str, role: Role, identity: Identity) -> Account:
    """The identity's account. If the name is someone else's, a number follows it."""
    insert = upsert(connection, accounts).on_conflict_do_nothing()
    row, number = {"role": role, "created_at": now(), **identity._asdict()}, 0
    while not (account := of_identity(connection, identity)):
        number += 1
        connection.execute(insert, row | {"name": name if number == 1 else f"{name}/{number}"})
    return account


def of_identity(connection: Connection, identity: Identity) -> Account | None:
    """Locked, as by `one`."""
    query = select(accounts).filter_by(**identity._asdict()).with_for_update()
    row = connection.execute(query).first()
    return Account(*row) if row else None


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
