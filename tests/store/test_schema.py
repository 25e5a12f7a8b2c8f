import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import text

from harness.deployment import PROGRAMS
from harness.processes import free_port
from harness.servers import new_database
from myopolar.domain.errors import RefusedError, UnavailableError
from myopolar.settings import Settings
from myopolar.store import schema
from myopolar.store.database import Database
from myopolar.store.tables import metadata


def test_migrations_build_the_declared_tables(database):
    with database.write() as connection:  # as migrations do
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_the_alembic_command_migrates_from_a_clone(tmp_path, monkeypatch):
    monkeypatch.setenv("MYOPOLAR_DATA_DIR", str(tmp_path))
    alembic = [PROGRAMS / "alembic"]
    subprocess.run([*alembic, "upgrade", "head"], cwd=schema.MIGRATIONS.parent, check=True)
    current = subprocess.check_output([*alembic, "current"], cwd=schema.MIGRATIONS.parent)
    assert current.decode().strip() == f"{schema.VERSION} (head)"


def test_version_names_the_last_migration():
    assert ScriptDirectory(str(schema.MIGRATIONS)).get_current_head() == schema.VERSION


@pytest.mark.parametrize("on_postgres", [False, True])
def test_many_may_open_a_new_database_at_once(tmp_path, postgres, on_postgres):
    url = new_database(postgres) if on_postgres else None
    settings = Settings(data_dir=tmp_path / "new", database_url=url)
    with ThreadPoolExecutor(4) as pool:
        opened = list(pool.map(Database, [settings] * 4))
    for database in opened:
        with database.read() as connection:
            assert connection.scalar(text("SELECT count(*) FROM alembic_version")) == 1
        database.close()


def test_sqlite_is_private_and_synced(tmp_path):
    database = Database(Settings(data_dir=tmp_path / "data"))
    with database.write() as connection:
        assert connection.scalar(text("PRAGMA synchronous")) == 2
        assert connection.scalar(text("PRAGMA journal_mode")) == "wal"
    assert all(file.stat().st_mode & 0o077 == 0 for file in tmp_path.rglob("*"))
    database.close()


def test_a_later_schema_is_refused(database):
    with database.write() as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))
        with pytest.raises(UnavailableError, match="later myopolar"):
            schema.upgrade(connection)


def test_a_bad_url_is_named_without_its_password():
    with pytest.raises(RefusedError, match="postgresql://USER"):
        Database(Settings(database_url="mysql://u:hunter2@127.0.0.1/x"))
    with pytest.raises(UnavailableError) as caught:
        Database(Settings(database_url=f"postgresql://u:hunter2@127.0.0.1:{free_port()}/x"))
    assert "hunter2" not in str(caught.value)
