"""The ledger: changes that a restore must not undo, each as one line of JSON.

A line is committed with its change, and then added to a file, which a restore leaves alone.
So a line that only the file has is a change that the database has lost.
"""

import logging
import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from pydantic import AwareDatetime, BaseModel, Field
from sqlalchemy import Connection, func, select

from myopolar.domain.caller import Role
from myopolar.domain.directory import Identity
from myopolar.store import audit
from myopolar.store.columns import now
from myopolar.store.database import Database, upsert
from myopolar.store.tables import ledger, ledger_files

log = logging.getLogger(__name__)

Action = Literal[
    "erase",
    "revoke key",
    "disable account",
    "enable account",
    "set password",
    "set role",
    "set signer",
]


class Change(BaseModel):
    """It holds our own ids and the names of callers: no patient details and no password."""

    at: AwareDatetime = Field(default_factory=now)
    actor: str
    action: Action
    subject: str  # as in the audit trail
    # These tell a key or an account from another of the same name.
    key_digest: str | None = None
    account_made: AwareDatetime | None = None
    identity: Identity | None = None
    role: Role | None = None
    signs_as: str | None = None
    uid_digests: list[str] | None = None  # of an erased study, which no import is to bring back

    @property
    def line(self) -> str:
        return self.model_dump_json(exclude_none=True)

    @property
    def entry(self) -> audit.Entry:
        to = (self.signs_as or "none") if self.action == "set signer" else self.role
        action = f"{self.action} {to}" if to else self.action
        return audit.Entry(self.actor, action, self.subject, at=self.at)


def erasures(actor: str, erased: Mapping[str, list[str]]) -> list[Change]:
    """For what `erasure.erase` returns."""
    return [
        Change(actor=actor, action="erase", subject=study_id, uid_digests=digests or None)
        for study_id, digests in erased.items()
    ]


@contextmanager
def recording(database: Database) -> Iterator[tuple[Connection, list[Change]]]:
    """A transaction, and a list for its changes, which go in the audit trail and the ledger."""
    changes: list[Change] = []
    with database.write() as connection:
        yield connection, changes
        audit.record(connection, *(change.entry for change in changes))
        for change in changes:
            add(connection, change.line)
    if changes:
        append(database.ledger_file, [change.line for change in changes])
    if any(change.action == "erase" for change in changes):
        database.scrub()


def add(connection: Connection, line: str) -> bool:
    """False if the database has it already."""
    insert = upsert(connection, ledger).on_conflict_do_nothing().returning(ledger.c.line)
    return connection.scalar(insert, {"line": line}) is not None


def lines(connection: Connection) -> list[str]:
    """The database's own, oldest first, since each starts with its time."""
    return list(connection.scalars(select(ledger.c.line).order_by(ledger.c.line)).all())


def length(connection: Connection) -> int:
    """How many lines the database has."""
    return connection.execute(select(func.count()).select_from(ledger)).scalar_one()


def files(connection: Connection) -> list[Path]:
    """Every file that this database has kept its ledger in, on any machine."""
    return [Path(path) for path in connection.scalars(select(ledger_files.c.path))]


def add_file(connection: Connection, file: Path) -> None:
    """Have backups remember where their ledger is."""
    insert = upsert(connection, ledger_files).on_conflict_do_nothing()
    connection.execute(insert, {"path": str(file)})


def read(file: Path) -> set[str]:
    """A file's lines, damaged ones included."""
    return set(file.read_text("utf-8-sig", errors="replace").splitlines())


def append(file: Path, more: Collection[str]) -> bool:
    """False if it cannot. The change stands even so, and a worker copies its line later."""
    try:
        for folder in (file.parent.parent, file.parent):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        file.touch(mode=0o600)
        with file.open("a+b") as opened:
            opened.seek(max(opened.tell() - 1, 0))
            start = "" if opened.read(1) in (b"", b"\n") else "\n"  # a crash cut the last line
            opened.write((start + "".join(f"{line}\n" for line in more)).encode())
            opened.flush()
            os.fsync(opened.fileno())
    except OSError:
        log.exception(
            "cannot write the ledger, so a restore would undo erasures and revocations: "
            "set MYOPOLAR_DATA_DIR to a writable folder"
        )
        return False
    return True
