"""The embedded database's file: making it, sweeping it, and noticing a backup put in its place.

SQLite applies `myopolar.db-wal` to whatever file has the database's name, which corrupts a backup.
A backup's header says that it has no such log, and that of a database in use says that it has.
"""

import logging
import os
import sqlite3
import threading
import time
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from weakref import WeakValueDictionary, finalize

from myopolar.domain.errors import UnavailableError
from myopolar.store.sqlite_pages import FILE_HEADER, used_gaps

log = logging.getLogger(__name__)

_FORMAT_AT, _WITHOUT_LOG, _WITH_LOG = 18, b"\1", b"\2"  # sqlite.org/fileformat.html, 1.3.3
_SWITCH_TRIES = 300
_STRETCH_BYTES = 2**23  # a multiple of every page size, and swept in a few milliseconds


class _Handle:
    """One for each file, since closing any descriptor drops all of this process's locks on it."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("r+b" if os.access(path, os.W_OK) else "rb", buffering=0)
        finalize(self, self._file.close).atexit = False

    def format(self) -> bytes:
        return self.read(_FORMAT_AT, 1)

    def size(self) -> int:
        return os.fstat(self._file.fileno()).st_size

    def read(self, start: int, length: int) -> bytes:
        with _lock:
            self._file.seek(start)
            return self._file.read(length)

    def zero(self, start: int, end: int) -> None:
        with _lock:
            self._file.seek(start)
            self._file.write(bytes(end - start))


_handles: WeakValueDictionary[tuple[int, int], _Handle] = WeakValueDictionary()
_lock = threading.Lock()


class SqliteFile:
    """A file that exists. With `use`, a restored backup is made ready for concurrent use."""

    def __init__(self, path: Path, use: bool) -> None:
        self._path = path = path.resolve()
        self._stat = stat = path.stat()
        with _lock:
            key = stat.st_dev, stat.st_ino
            self._handle = _handles[key] = _handles.get(key) or _Handle(path)
        with suppress(FileNotFoundError):
            if self._log_size() and self._handle.format() == _WITHOUT_LOG:
                raise UnavailableError(
                    f"{path} is a backup, and {path.name}-wal belongs to the database that it "
                    f"replaced. Stop the service, delete {path.name}* and copy the backup again."
                )
        if use and self._handle.format() == _WITHOUT_LOG:
            _start_log(path)
        self._logged = self._handle.format() == _WITH_LOG

    def check(self) -> None:
        """Refuse work that would go to a file which has been deleted or replaced."""
        self.exit_if_overwritten()
        with suppress(FileNotFoundError):
            if os.path.samestat(self._stat, self._path.stat()):
                return
        log.error(message := "The database was deleted or replaced while in use. Restart myopolar.")
        raise UnavailableError(message)

    def exit_if_overwritten(self) -> None:
        """At once, because a connection that closes would write its log into the backup."""
        if self._logged and self._handle.format() != _WITH_LOG:
            log.critical("the database was overwritten while in use; restore it as documented")
            os._exit(1)

    def stretches(self) -> range:
        """Where each of the parts starts that are swept one at a time."""
        return range(0, self._handle.size(), _STRETCH_BYTES)

    def gaps(self, stretch: int) -> list[tuple[int, int]]:
        """Those that may hold a stray copy of a row. Without the write lock it is only a hint."""
        handle = self._handle
        header, pages = handle.read(0, FILE_HEADER.size), handle.read(stretch, _STRETCH_BYTES)
        return [(stretch + a, stretch + b) for a, b in used_gaps(header, handle.size(), pages)]

    def zero_gaps(self, stretch: int) -> bool:
        """Call it only with SQLite's write lock. False, and nothing done, unless the log is empty.

        The lock keeps the log empty, so no checkpoint has anything to copy into the file, and the
        file is the whole database. Readers use no byte of a gap. Nor does it matter which of the
        zeros a crash lets through, since SQLite already relies on a write sparing other bytes.
        """
        if self._log_size():
            return False
        gaps = self.gaps(stretch)
        self.check()
        for start, end in gaps:
            self._handle.zero(start, end)
        return True

    def _log_size(self) -> int:
        return Path(f"{self._path}-wal").stat().st_size


def create_file(path: Path) -> None:
    """Make an empty database that only this user can read, unless there is one."""
    if path.exists():
        return
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Made aside, so that no other process sees it half made.
        with TemporaryDirectory(dir=path.parent) as folder:
            (fresh := Path(folder, path.name)).touch(mode=0o600)
            _start_log(fresh)
            with suppress(FileExistsError):
                os.link(fresh, path)
    except OSError as error:
        raise UnavailableError(
            f"Cannot create {path}: {error.strerror}. Set MYOPOLAR_DATA_DIR to a writable folder."
        ) from error


def _start_log(path: Path) -> None:
    # Of two processes that switch at once, one is refused without waiting.
    for left in reversed(range(_SWITCH_TRIES)):
        try:
            with closing(sqlite3.connect(path, timeout=0)) as driver:
                driver.execute("PRAGMA journal_mode=WAL")
            return
        except sqlite3.OperationalError as error:
            if not left or error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise
            time.sleep(0.1)
