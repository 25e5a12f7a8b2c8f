"""Which workers are alive."""

from dataclasses import asdict, dataclass
from datetime import timedelta

from sqlalchemy import Connection, select

from myopolar.store.columns import now
from myopolar.store.database import upsert
from myopolar.store.tables import workers


@dataclass(frozen=True, slots=True)
class Heartbeat:
    """What a worker says of itself."""

    name: str
    provider: str
    metrics: str


def beat(connection: Connection, heartbeat: Heartbeat) -> None:
    """Note that a worker is alive, and forget those long gone."""
    facts = asdict(heartbeat) | {"seen_at": now()}
    insert = upsert(connection, workers).values(facts)
    connection.execute(insert.on_conflict_do_update(index_elements=["name"], set_=facts))
    connection.execute(workers.delete().where(workers.c.seen_at < now() - timedelta(days=1)))


def leave(connection: Connection, name: str) -> None:
    """Note that a worker has stopped."""
    connection.execute(workers.delete().where(workers.c.name == name))


def alive(connection: Connection, within_s: float) -> list[Heartbeat]:
    """The workers heard from lately."""
    query = select(*workers.c["name", "provider", "metrics"])
    recent = workers.c.seen_at > now() - timedelta(0, within_s)
    return [Heartbeat(*row) for row in connection.execute(query.where(recent))]
