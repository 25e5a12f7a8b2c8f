"""Managing the accounts with which people sign in."""

import unicodedata
from typing import Any

from sqlalchemy import Connection

from myopolar.domain.caller import OPERATOR, Caller, Role
from myopolar.domain.errors import ConflictError, NotFoundError, RefusedError
from myopolar.service import passwords
from myopolar.service.access import checked_signer
from myopolar.service.keys import check_name, digest
from myopolar.store import accounts, audit, ledger, sessions, sign_in_attempts
from myopolar.store.database import Database


def account_name(typed: str) -> str:
    """A name as it is stored, however it was capitalised or composed."""
    return unicodedata.normalize("NFKC", typed).strip().casefold()


def actor(name: str) -> str:
    """An account as reads and the audit trail name it."""
    return f"user:{name}"


class Accounts:
    """An account is disabled, never deleted, so that no newcomer inherits its reads."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def create(self, name: str, role: Role, password: str, signs_as: str | None = None) -> None:
        check_name(name := account_name(name))
        signs_as, password_hash = checked_signer(role, signs_as), passwords.hashed(password)
        with self._database.write() as connection:
            if not accounts.add(connection, name, role, password_hash, signs_as):
                raise ConflictError(f"{name} exists. `myopolar users password` resets a password.")
            action = f"create account for signer {signs_as}" if signs_as else "create account"
            audit.record(connection, audit.Entry(OPERATOR.name, action, actor(name)))

    def every(self) -> list[accounts.Account]:
        with self._database.read() as connection:
            return accounts.every(connection)

    def set_password(self, name: str, password: str, by: Caller = OPERATOR) -> None:
        """Also signs the account out everywhere, enables it, and forgives failed attempts."""
        name, password_hash = account_name(name), passwords.hashed(password)
        with ledger.recording(self._database) as (connection, changes):
            changes.append(
                _change(connection, by, "set password", name, password_hash=password_hash)
            )
            sessions.end_all(connection, name)
            sign_in_attempts.forget(connection, digest(name))

    def set_role(self, name: str, role: Role) -> None:
        with ledger.recording(self._database) as (connection, changes):
            changes.append(_change(connection, OPERATOR, "set role", account_name(name), role=role))

    def set_signer(self, name: str, signs_as: str | None) -> None:
        """Give the right to sign, or with None take it. What has been signed keeps its signer."""
        name = account_name(name)
        with ledger.recording(self._database) as (connection, changes):
            signs_as = checked_signer(_existing(connection, name).role, signs_as)
            changes.append(_change(connection, OPERATOR, "set signer", name, signs_as=signs_as))

    def disable(self, name: str) -> None:
        """Takes effect with the next request, on every replica."""
        name = account_name(name)
        with ledger.recording(self._database) as (connection, changes):
            bar = {"barred": "disabled"} if _existing(connection, name).identity else {}
            changes.append(
                _change(connection, OPERATOR, "disable account", name, password_hash=None, **bar)
            )
            sessions.end_all(connection, name)

    def enable(self, name: str) -> None:
        """Let a person of the directory sign in again, if their groups allow it."""
        name = account_name(name)
        with ledger.recording(self._database) as (connection, changes):
            if not _existing(connection, name).identity:
                raise RefusedError("`myopolar users password` enables a local account.")
            changes.append(_change(connection, OPERATOR, "enable account", name, barred=None))

    def is_local(self, caller: Caller) -> bool:
        with self._database.read() as connection:
            return not _existing(connection, caller.name.removeprefix(actor(""))).identity


def _existing(connection: Connection, name: str) -> accounts.Account:
    if (account := accounts.one(connection, name)) is None:
        raise NotFoundError("No such account. `myopolar users list` shows them.")
    return account


def _change(
    connection: Connection, by: Caller, action: ledger.Action, name: str, **values: Any
) -> ledger.Change:
    account = _existing(connection, name)
    if account.identity and "barred" not in values:
        raise RefusedError(
            f"The directory decides the password, role and right to sign of {name}. "
            "Here you can only disable and enable the account."
        )
    accounts.change(connection, name, **values)
    return ledger.Change(
        actor=by.name,
        action=action,
        subject=actor(name),
        account_made=account.created_at,
        identity=account.identity,
        role=values.get("role"),
        signs_as=values.get("signs_as"),
    )
