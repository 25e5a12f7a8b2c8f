"""Signing in and out."""

import secrets
from datetime import timedelta
from typing import Final

from sqlalchemy import Connection

from myopolar.domain.caller import Caller
from myopolar.domain.errors import BusyError, UnauthenticatedError
from myopolar.service import passwords
from myopolar.service.accounts import Accounts, account_name, actor
from myopolar.service.keys import digest
from myopolar.store import accounts, audit, sessions, sign_in_attempts
from myopolar.store.columns import now
from myopolar.store.database import Database

IDLE_LIMIT: Final = timedelta(minutes=30)
LIFETIME: Final = timedelta(hours=12)
ATTEMPT_WINDOW: Final = timedelta(minutes=15)
# The first limit is the tight one, so that one workstation cannot lock a reader out of the others.
MOST_BY_NAME_AT_ADDRESS: Final = 5
MOST_BY_NAME: Final = 25
MOST_AT_ADDRESS: Final = 100

_ANY = ""
_TOUCH_EVERY = timedelta(minutes=1)
_WRONG = "The name or the password is wrong."


def new_token() -> str:
    """What a browser holds."""
    return secrets.token_urlsafe(32)


def begin(connection: Connection, name: str) -> str:
    """The token of a new session, for one who has proved that the account is theirs."""
    token = new_token()
    sessions.end_all(connection, name, begun_before=now() - LIFETIME)
    sessions.add(connection, digest(token), name)
    audit.record(connection, _entry(name, "sign in"))
    return token


class Sessions:
    """A session lives in the database, so any replica honours it and any replica can end it."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def sign_in(self, name: str, password: str, address: str) -> str:
        """Returns the new session's token."""
        account = self._verified(account_name(name), password, address)
        with self._database.write() as connection:
            if accounts.one(connection, account.name) != account:  # changed during the slow check
                raise UnauthenticatedError(_WRONG)
            return begin(connection, account.name)

    def caller(self, token: str, active: bool = True) -> Caller:
        """Whose session it is. A page that only refreshes itself is not `active`."""
        with self._database.read() as connection:
            session = sessions.one(connection, digest(token))
        moment = now()
        if not session or moment > min(session.seen_at + IDLE_LIMIT, session.created_at + LIFETIME):
            raise UnauthenticatedError("Your session has ended. Sign in again.")
        if active and moment > session.seen_at + _TOUCH_EVERY:
            with self._database.write() as connection:
                sessions.touch(connection, digest(token))
        return Caller(actor(session.account), session.role, session.signs_as)

    def sign_out(self, token: str) -> None:
        with self._database.write() as connection:
            sessions.end(connection, digest(token))

    def change_password(self, caller: Caller, old: str, new: str, address: str) -> str:
        """Ends the caller's sessions, and returns the token of a new one."""
        account = self._verified(caller.name.removeprefix(actor("")), old, address)
        Accounts(self._database).set_password(account.name, new, caller)
        return self.sign_in(account.name, new, address)

    def _verified(self, name: str, password: str, address: str) -> accounts.Account:
        name_digest = digest(name)
        self._count_attempt(name_digest, address)
        with self._database.read() as connection:
            account = accounts.one(connection, name) if name.isprintable() else None
        right = passwords.matches(password, account.password_hash if account else None)
        with self._database.write() as connection:
            if right:
                sign_in_attempts.forget(connection, name_digest, address)
                sign_in_attempts.take_back(connection, name_digest, _ANY)
                sign_in_attempts.take_back(connection, _ANY, address)
            elif account:
                audit.record(connection, _entry(name, "fail to sign in"))
        if not (account and right):
            raise UnauthenticatedError(_WRONG)
        return account

    def _count_attempt(self, name_digest: str, address: str) -> None:
        """Counted before the check, so parallel guesses gain nothing. A refusal rolls back."""
        with self._database.write() as connection:
            sign_in_attempts.expire(connection, now() - ATTEMPT_WINDOW)
        with self._database.write() as connection:
            if (
                sign_in_attempts.count(connection, name_digest, address) > MOST_BY_NAME_AT_ADDRESS
                or sign_in_attempts.count(connection, name_digest, _ANY) > MOST_BY_NAME
                or sign_in_attempts.count(connection, _ANY, address) > MOST_AT_ADDRESS
            ):
                raise BusyError(
                    f"Too many failed attempts. Wait {ATTEMPT_WINDOW.seconds // 60} minutes, "
                    "or ask the operator to reset your password."
                )


def _entry(name: str, action: str) -> audit.Entry:
    return audit.Entry(actor(name), action, actor(name))
