"""The embedded database's file: making it, and noticing a backup that was put in its place.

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

log = logging.getLogger(__name__)

_FORMAT_AT, _WITHOUT_LOG, _WITH_LOG = 18, b"\1", b"\2"  # sqlite.org/fileformat.html, 1.3.3
_SWITCH_TRIES = 300


class _Header:
    """One for each file, since closing any descriptor drops all of this process's locks on it."""

    def __init__(self, path: Path) -> None:
        self.descriptor = os.open(path, os.O_RDONLY)
        finalize(self, os.close, self.descriptor).atexit = False

    def format(self) -> bytes:
        with _lock:
            os.lseek(self.descriptor, _FORMAT_AT, os.SEEK_SET)
            return os.read(self.descriptor, 1)


_headers: WeakValueDictionary[tuple[int, int], _Header] = WeakValueDictionary()
_lock = threading.Lock()


class SqliteFile:
    """A file that exists. With `use`, a restored backup is made ready for concurrent use."""

    def __init__(self, path: Path, use: bool) -> None:
        self._path = path = path.resolve()
        self._stat = stat = path.stat()
        with _lock:
            key = stat.st_dev, stat.st_ino
            self._header = _headers[key] = _headers.get(key) or _Header(path)
        with suppress(FileNotFoundError):
            if Path(f"{path}-wal").stat().st_size and self._header.format() == _WITHOUT_LOG:
                raise UnavailableError(
                    f"{path} is a backup, and {path.name}-wal belongs to the database that it "
                    f"replaced. Stop the service, delete {path.name}* and copy the backup again."
                )
        if use and self._header.format() == _WITHOUT_LOG:
            _start_log(path)
        self._logged = self._header.format() == _WITH_LOG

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
        if self._logged and self._header.format() != _WITH_LOG:
            log.critical("the database was overwritten while in use; restore it as documented")
            os._exit(1)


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
