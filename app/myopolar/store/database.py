"""Connections to SQLite or PostgreSQL, set up so that a commit is on disk."""

import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from sqlalchemy import URL, Connection, Engine, Table, create_engine, event, exc, make_url
from sqlalchemy.dialects import postgresql, sqlite

from myopolar.domain.errors import RefusedError, UnavailableError
from myopolar.settings import Settings
from myopolar.store.schema import upgrade, version_of
from myopolar.store.sqlite_file import SqliteFile, create_file

_WAIT_S = 30
_SCRUB_WAIT_MS = 100
_SQLITE_PRAGMAS = "PRAGMA synchronous=FULL; PRAGMA foreign_keys=ON; PRAGMA secure_delete=ON"
_POSTGRES_OPTIONS = {"connect_timeout": 5, "keepalives_idle": 10, "tcp_user_timeout": 20_000}
_NOT_WRITABLE = (
    "The database or its folder cannot be written. Give both to the user who runs myopolar."
)
# By the driver's own words, which are not shown, since they can quote the URL.
_CAUSES = {
    "authentication failed": "The database refuses the user or password in MYOPOLAR_DATABASE_URL.",
    "FATAL:  database": "The server has no such database. Correct MYOPOLAR_DATABASE_URL.",
    "FATAL:  role": "The server has no such user. Correct MYOPOLAR_DATABASE_URL.",
    "unable to open database": _NOT_WRITABLE,
    "readonly database": _NOT_WRITABLE,
    "image is malformed": "The database's file is damaged or cut short. Restore a backup.",
    "file is not a database": "The file is no SQLite database. Restore a backup.",
}
_DOWN = (
    "The database does not answer, or is out of space. Try again shortly; "
    "if this lasts, the operator should check it and MYOPOLAR_DATABASE_URL."
)


class Database:
    """Opens the database that the settings name, and brings its schema up to date.

    Without `create`, it refuses one that is missing or that has never been used.
    """

    def __init__(self, settings: Settings, migrate: bool = True, create: bool = True) -> None:
        self._url = url = _url(settings)
        self._sqlite = url.get_backend_name() == "sqlite"
        # Named for the database's address, since two databases may share a data folder.
        address = sha256(f"{url.host} {url.port} {url.database}".encode()).hexdigest()[:12]
        self.ledger_file = settings.data_dir.resolve() / "ledger" / f"{address}.jsonl"
        self._file = None
        if self._sqlite:
            path = Path(str(url.database))
            if create:
                create_file(path)
            elif not path.exists():
                raise self._missing()
            with _outages_named():
                self._file = SqliteFile(path, use=migrate)
        # SQLite's writers queue for one connection here, rather than sleep in its busy handler.
        self._writer = _engine(url, pool_size=1 if self._sqlite else 8)
        self._reader = _engine(url, pool_size=8, isolation_level="AUTOCOMMIT")
        if not self._sqlite:
            event.listen(self._reader, "connect", _read_in_binary)
        if migrate:
            with self.write() as connection:
                if not (create or version_of(connection)):
                    raise self._missing()
                upgrade(connection)

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """A connection on which each statement stands alone."""
        with self._connect(self._reader) as connection:
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """A transaction, committed at the end of the block."""
        with self._connect(self._writer) as connection, connection.begin():
            if self._sqlite:
                # A SQLite read that later becomes a write fails at once instead of waiting.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    def write_once(self) -> AbstractContextManager[Connection]:
        """As `write`, for what PostgreSQL does in one statement, which needs no BEGIN or COMMIT."""
        return self.write() if self._sqlite else self._connect(self._reader)

    @contextmanager
    def write_unsynced(self) -> Iterator[Connection]:
        """For one statement that a crash may undo with no harm. PostgreSQL's must itself say so."""
        if not self._sqlite:
            with self.write_once() as connection:
                yield connection
            return
        with self._connect(self._writer) as connection:
            connection.exec_driver_sql("PRAGMA synchronous=NORMAL")
            try:
                yield connection
                connection.commit()
            finally:
                connection.rollback()
                connection.exec_driver_sql("PRAGMA synchronous=FULL")

    def scrub(self) -> bool:
        """Drop erased bytes from SQLite's files. False if a reader still has need of them."""
        if not self._sqlite:
            return True
        with self._connect(self._writer) as connection:
            return _empty_log(connection)

    def sweep(self) -> Iterator[bool]:
        """Drop the stray copies that `scrub` leaves, a short step at a time. See `sqlite_pages`.

        It yields after each step: False if others were in the way, and it will try that one again.
        """
        if not self._file:
            return
        while not self.scrub():
            yield False
        for stretch in self._file.stretches():
            while self._file.gaps(stretch) and not self._zero_gaps(self._file, stretch):
                yield False
            yield True

    def _zero_gaps(self, file: SqliteFile, stretch: int) -> bool:
        with self._connect(self._writer) as connection, connection.begin():
            if not _empty_log(connection):
                return False
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            # A cached page would be written back with its old gap. This connection drops its
            # cache, and all others drop theirs when they find that something has been committed.
            connection.exec_driver_sql("PRAGMA shrink_memory")
            connection.exec_driver_sql("PRAGMA user_version=0")
            return file.zero_gaps(stretch)

    def back_up(self, path: Path) -> None:
        """Copy a SQLite database, consistently even while it is in use, to a new file."""
        if not self._sqlite:
            raise RefusedError(
                "This copies the embedded database. Back up PostgreSQL with pg_dump."
            )
        if path.exists():
            raise RefusedError(f"{path} exists. Name a new file.")
        if not path.parent.is_dir():
            raise RefusedError(f"There is no folder {path.parent}. Make it first.")
        # Made aside, so that a copy that is cut short is never taken for a backup.
        with self.read() as connection, TemporaryDirectory(dir=path.parent) as folder:
            if not version_of(connection):
                raise self._missing()
            (partial := Path(folder, "partial")).touch(mode=0o600)
            try:  # row by row, so that it holds no trace of what was erased
                connection.exec_driver_sql("VACUUM INTO ?", (str(partial.absolute()),))
            except exc.OperationalError as error:
                raise UnavailableError(f"Cannot write {path}: {error.orig}.") from None
            partial.rename(path)

    @contextmanager
    def _connect(self, engine: Engine) -> Iterator[Connection]:
        if self._file:
            self._file.check()
        with _outages_named(), engine.connect() as connection:
            yield connection

    def _missing(self) -> UnavailableError:
        place = self._url.database if self._sqlite else "MYOPOLAR_DATABASE_URL"
        return UnavailableError(
            f"There is no database at {place}. Set MYOPOLAR_DATA_DIR or "
            "MYOPOLAR_DATABASE_URL as the service has it; `myopolar serve` makes a new one."
        )

    def close(self) -> None:
        if self._file:
            self._file.exit_if_overwritten()
        self._writer.dispose()
        self._reader.dispose()


def upsert(connection: Connection, table: Table) -> postgresql.Insert | sqlite.Insert:
    """An insert that offers the `on_conflict_*` clauses."""
    return sqlite.insert(table) if connection.dialect.name == "sqlite" else postgresql.insert(table)


def _empty_log(connection: Connection) -> bool:
    # Writers wait for as long as this waits for readers.
    connection.exec_driver_sql(f"PRAGMA busy_timeout={_SCRUB_WAIT_MS}")
    try:
        return not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one().busy
    finally:
        connection.exec_driver_sql(f"PRAGMA busy_timeout={_WAIT_S * 1000}")


@contextmanager
def _outages_named() -> Iterator[None]:
    try:
        yield
    except (exc.DBAPIError, exc.TimeoutError, sqlite3.Error) as error:
        said = str(getattr(error, "orig", error))
        cause = next((cause for sign, cause in _CAUSES.items() if sign in said), None)
        outages = exc.OperationalError, exc.InterfaceError, exc.TimeoutError, sqlite3.Error
        if cause or isinstance(error, outages):
            raise UnavailableError(cause or _DOWN) from error
        raise


def _url(settings: Settings) -> URL:
    if settings.database_url is None:
        return URL.create("sqlite", database=str(settings.data_dir / "myopolar.db"))
    with suppress(exc.ArgumentError, ValueError):
        url = make_url(settings.database_url.get_secret_value())
        if url.get_backend_name() in ("postgres", "postgresql"):
            return url.set(drivername="postgresql+psycopg")
        if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
            return url
    raise RefusedError("MYOPOLAR_DATABASE_URL must look like postgresql://USER:PASSWORD@HOST/NAME.")


def _engine(url: URL, **options: Any) -> Engine:
    on_sqlite = url.get_backend_name() == "sqlite"
    engine = create_engine(
        url,
        connect_args={"timeout": _WAIT_S} if on_sqlite else _POSTGRES_OPTIONS,
        hide_parameters=True,
        max_overflow=0,
        pool_timeout=_WAIT_S,
        pool_use_lifo=True,
        **options,
    )
    if on_sqlite:
        event.listen(engine, "connect", lambda driver, _: driver.executescript(_SQLITE_PRAGMAS))
    return engine


def _read_in_binary(driver: Any, _: object) -> None:
    """Otherwise PostgreSQL spells out every report and image in hexadecimal."""
    driver.cursor = partial(driver.cursor, binary=True)
