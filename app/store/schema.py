"""Bringing a database's schema up to this release."""

from pathlib import Path

from sqlalchemy import Connection, inspect, text

from app.domain.errors import UnavailableError

VERSION = "0001"  # the last migration; knowing it spares most commands the import of Alembic
MIGRATIONS = Path(__file__).with_name("migrations")

_LOCK = 0x6D796F70


def upgrade(connection: Connection) -> None:
    """Run the missing migrations. Any number of processes may try at once."""
    if connection.dialect.name == "postgresql":
        connection.execute(text("SELECT pg_advisory_xact_lock(:lock)"), {"lock": _LOCK})
    found = ""
    if inspect(connection).has_table("alembic_version"):
        found = connection.scalar(text("SELECT version_num FROM alembic_version")) or ""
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
