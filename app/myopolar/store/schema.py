"""Bringing a database's schema up to this release."""

from pathlib import Path

from sqlalchemy import Connection, inspect, text

from myopolar.domain.errors import UnavailableError

VERSION = "0014"  # the last migration; knowing it spares most commands the import of Alembic
_IN_WHEEL = Path(__file__).parents[2] / "myopolar_migrations"
MIGRATIONS = _IN_WHEEL if _IN_WHEEL.is_dir() else Path(__file__).parents[3] / "migrations"

_LOCK = 0x6D796F70


def version_of(connection: Connection) -> str:
    """The last migration that was run, or "" in an empty database."""
    if not inspect(connection).has_table("alembic_version"):
        return ""
    return connection.scalar(text("SELECT version_num FROM alembic_version")) or ""


def upgrade(connection: Connection) -> None:
    """Run the missing migrations. Any number of processes may try at once."""
    if connection.dialect.name == "postgresql":
        connection.execute(text("SELECT pg_advisory_xact_lock(:lock)"), {"lock": _LOCK})
    found = version_of(connection)
    if found > VERSION:
        raise UnavailableError(
            f"The database has schema {found}, from a later myopolar. Upgrade this installation."
        )
    if found < VERSION:
        from alembic import command
        from alembic.config import Config

        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
        command.upgrade(config, "head")
