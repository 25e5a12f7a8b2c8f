"""Erasing studies that have outlived the retention period, and seeing that erasures last."""

import threading
from datetime import timedelta

from myopolar.store import erasure, ledger
from myopolar.store.columns import now
from myopolar.store.database import Database
from myopolar.store.restoring import catch_up, keep_ledger

_AT_A_TIME = 200  # keeps each transaction short, so that new studies do not wait for it
_BETWEEN_STEPS_S, _BEFORE_RETRYING_S = 0.2, 2  # leave the disk and the write lock to others


def erase_expired(database: Database, retention_days: int) -> None:
    """Erase some of the studies last analysed and signed more than this many days ago."""
    with ledger.recording(database) as (connection, changes):
        expired = erasure.expired(connection, now() - timedelta(retention_days), _AT_A_TIME)
        for study_id in expired:
            changes += ledger.erasures("retention", erasure.erase(connection, study_id))


class LedgerKeeper:
    """Finishes what an erasure in any process could not: the ledger's file, and the scrubbing."""

    def __init__(self, database: Database) -> None:
        self._database = database
        with database.read() as connection:  # whatever opened the database has caught up
            self._caught_up = ledger.length(connection)
        self._copied: int | None = None  # the ledger's length when each was last done
        self._scrubbed: int | None = None

    def __call__(self) -> None:
        database = self._database
        with database.read() as connection:
            length = ledger.length(connection)
        if length != self._caught_up:
            catch_up(database)
            self._caught_up = length
        if length != self._scrubbed and database.scrub():
            self._scrubbed = length
        if length != self._copied and keep_ledger(database):
            self._copied = length


class Sweeper:
    """Sweeps the database after erasures, and on starting, since a stop may have cut that short."""

    def __init__(self, database: Database, stopping: threading.Event) -> None:
        self._database = database
        self._stopping = stopping
        self._swept = 0  # the ledger's length when the last whole sweep began

    def __call__(self) -> None:
        with self._database.read() as connection:
            length = ledger.length(connection)
        if length != self._swept:
            for done in self._database.sweep():
                if self._stopping.wait(_BETWEEN_STEPS_S if done else _BEFORE_RETRYING_S):
                    return
            self._swept = length
