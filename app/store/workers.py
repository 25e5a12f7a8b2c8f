"""Which workers are alive."""

from datetime import timedelta

from sqlalchemy import Connection, select

from app.store.columns import now
from app.store.database import upsert
from app.store.tables import workers


def beat(connection: Connection, name: str, provider: str) -> None:
    """Note that a worker is alive, and forget those long gone."""
    facts = {"provider": provider, "seen_at": now()}
    insert = upsert(connection, workers).values(name=name, **facts)
    connection.execute(insert.on_conflict_do_update(index_elements=["name"], set_=facts))
    connection.execute(workers.delete().where(workers.c.seen_at < now() - timedelta(days=1)))


def leave(connection: Connection, name: str) -> None:
    """Note that a worker has stopped."""
    connection.execute(workers.delete().where(workers.c.name == name))


def providers(connection: Connection, within_s: float) -> list[str]:
    """The ONNX Runtime provider of each worker heard from lately."""
    recent = workers.c.seen_at > now() - timedelta(0, within_s)
    return list(connection.scalars(select(workers.c.provider).where(recent)))
