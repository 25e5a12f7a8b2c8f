"""New databases that are copies of one that has been migrated, which is most of opening one."""

from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from harness.servers import new_database
from myopolar.settings import Settings
from myopolar.store.database import Database


@cache
def _sqlite():
    with TemporaryDirectory() as folder:
        Database(Settings(data_dir=folder)).close()
        return Path(folder, "myopolar.db").read_bytes()


@cache
def _postgres(server):
    with TemporaryDirectory() as folder:
        Database(Settings(data_dir=folder, database_url=(url := new_database(server)))).close()
    return url.rpartition("/")[2]


def migrated(folder, postgres=None):
    """The URL of a database on the server. With no server it is SQLite's, unless one is there."""
    if postgres:
        return new_database(postgres, _postgres(postgres))
    if not (file := folder / "myopolar.db").exists():
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        file.touch(mode=0o600)
        file.write_bytes(_sqlite())
    return None
