"""Alembic's entry point, for `schema.upgrade` and for the `alembic` command alike."""

from contextlib import closing

from alembic import context
from sqlalchemy import Connection

from myopolar.settings import load_settings
from myopolar.store.database import Database
from myopolar.store.tables import metadata


def _migrate(connection: Connection) -> None:
    context.configure(connection=connection, target_metadata=metadata, transactional_ddl=True)
    with context.begin_transaction():
        context.run_migrations()


if given := context.config.attributes.get("connection"):
    _migrate(given)
else:
    with closing(Database(load_settings(), migrate=False)) as database, database.write() as opened:
        _migrate(opened)
