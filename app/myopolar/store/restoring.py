"""Repeating, in a restored database, what the ledger says was done after its backup."""

import logging
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError
from sqlalchemy import Connection

from myopolar.store import accounts, audit, erasure, imports, keys, ledger, sessions
from myopolar.store.database import Database
from myopolar.store.ledger import Change

log = logging.getLogger(__name__)

_AT_A_TIME = 200  # keeps each transaction short


def catch_up(database: Database) -> None:
    """Repeat what the database has lost. Whatever opens it does this before anything else."""
    with database.read() as connection:
        known = ledger.files(connection)
    found = _ledgers(database.ledger_file, known)
    if known and not found:
        log.warning(
            "found no ledger in MYOPOLAR_DATA_DIR: if this database was restored, "
            "give a copy to `myopolar ledger --repeat`, or repeat erasures and revocations by hand"
        )
    repeat(database, set().union(*found))


def keep_ledger(database: Database) -> bool:
    """After `catch_up`, give the file what other machines did. False if it cannot be written."""
    file = database.ledger_file
    with database.write() as connection:
        ledger.add_file(connection, file)
    with database.read() as connection:
        lines = ledger.lines(connection)
    copied = ledger.read(file) if file in _files_in(file.parent) else set()
    return ledger.append(file, [line for line in lines if line not in copied])


def repeat(database: Database, lines: Iterable[str]) -> tuple[int, int]:
    """Returns how many changes were made again, and how many lines could not be read."""
    with database.read() as connection:
        lost = sorted(set(filter(None, lines)).difference(ledger.lines(connection)))
    changes = []
    for line in lost:
        with suppress(ValidationError):
            changes.append((line, Change.model_validate_json(line)))
    repeated = 0
    for start in range(0, len(changes), _AT_A_TIME):
        with database.write() as connection:
            for line, change in changes[start : start + _AT_A_TIME]:
                # Of several processes that start together, the others wait at this insert.
                if ledger.add(connection, line) and _make(connection, change):
                    audit.record(connection, change.entry)
                    repeated += 1
    facts = {"repeated": repeated, "damaged": len(lost) - len(changes)}
    if repeated:
        database.scrub()
        log.warning("repeated changes that a restore had undone", extra={"facts": facts})
    if facts["damaged"]:
        log.warning("the ledger has lines that cannot be read", extra={"facts": facts})
    return repeated, facts["damaged"]


def _ledgers(own: Path, known: list[Path]) -> list[set[str]]:
    """A database in a new place may be a restored one, and reads every ledger that it can find.

    In its usual place it reads only its own, so that erasing from a copy of it leaves it whole.
    """
    found = [ledger.read(file) for file in _files_in(own.parent) if file == own or own not in known]
    if own not in known:
        for file in known:
            with suppress(OSError):  # lost, or on another machine
                found.append(ledger.read(file))
    return found


def _files_in(folder: Path) -> list[Path]:
    """A ledger that is there and cannot be read stops the start. A home out of reach does not."""
    there = os.access(folder, os.F_OK)
    return [file for file in folder.iterdir() if file.suffix == ".jsonl"] if there else []


def _make(connection: Connection, change: Change) -> bool:
    """False if the database never had the subject, or has had a later word on it."""
    if change.action == "erase":
        imports.note_erased(connection, change.uid_digests or ())  # the backup may be older than it
        return bool(erasure.erase_alone(connection, change.subject))
    if change.action == "revoke key":
        return keys.revoke_again(connection, change.key_digest, change.at)
    if change.identity:
        return _bar_again(connection, change)
    account = accounts.one(connection, change.subject.partition(":")[2])
    if account is None or account.created_at != change.account_made:
        return False
    later = audit.actions_since(connection, change.subject, change.at)
    if change.action in ("set role", "set signer"):
        overruled = any(action.startswith(change.action) for action in later)
        values = {"role": change.role} if change.role else {"signs_as": change.signs_as}
        return not overruled and accounts.change(connection, account.name, **values)
    if "set password" in later:
        return False
    # The ledger lacks the new password, and the old one may have been changed for a reason.
    accounts.change(connection, account.name, password_hash=None)
    sessions.end_all(connection, account.name)
    return True


def _bar_again(connection: Connection, change: Change) -> bool:
    """The account is made if the backup lacks it, or the person's next sign-in would make it."""
    assert change.identity
    name = change.subject.partition(":")[2]
    account = accounts.add_identity(connection, name, "submit", change.identity)
    change.subject = f"user:{account.name}"  # it differs if another person has the name by now
    later = audit.actions_since(connection, change.subject, change.at)
    if later & {"disable account", "enable account"}:
        return False
    sessions.end_all(connection, account.name)
    barred = "disabled" if change.action == "disable account" else None
    return accounts.change(connection, account.name, barred=barred)
