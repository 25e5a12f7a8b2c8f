"""Cancelling an upload by its idempotency key, whether it has yet to arrive or is being stored.

An upload takes its key and then looks for a cancellation; a cancellation waits for whoever holds
the key. So exactly one of them wins, on any replica.
"""

from collections.abc import Sequence

from sqlalchemy import Connection, select

from myopolar.store import audit, studies, tables
from myopolar.store.studies import NewStudy

_ACTION = "cancel upload"


def cancel(connection: Connection, owner: str, idempotency_key: str) -> str | None:
    """Keep any study from being stored under this key, or return the id of the one that was."""
    if study_id := studies.hold_key(connection, owner, idempotency_key):
        return study_id
    audit.record(connection, audit.Entry(owner, _ACTION, idempotency_key))
    return None


def undo_cancelled(connection: Connection, added: Sequence[NewStudy]) -> list[NewStudy]:
    """Take back those just added whose key was cancelled, and return the others."""
    if not (keys := [new.idempotency_key for new in added if new.idempotency_key]):
        return list(added)
    trail = tables.audit.c
    query = select(trail.actor, trail.subject).where(
        trail.subject.in_(keys), trail.action == _ACTION
    )
    cancelled = set(map(tuple, connection.execute(query)))
    kept = []
    for new in added:
        if (new.owner, new.idempotency_key) in cancelled:
            studies.take_back(connection, new.id)
        else:
            kept.append(new)
    return kept
