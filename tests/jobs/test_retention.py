from datetime import timedelta

from myopolar.jobs.retention import erase_expired
from myopolar.store import audit, finals, queue, search
from myopolar.store.columns import now
from myopolar.store.tables import revisions
from tests.signing import FIRST, NORMAL
from tests.store.test_queue import DONE, add, do


def test_only_studies_that_ended_long_ago_are_erased(database):
    old, recent, signed = add(database, 3)
    do(database, queue.save, do(database, queue.claim, False, 60), [DONE] * 3)
    [waiting] = add(database)
    with database.write() as connection:
        for study_id, days in ((old, 31), (recent, 29), (waiting, 31), (signed, 31)):
            aged = revisions.update().values(updated_at=now() - timedelta(days))
            connection.execute(aged.where(revisions.c.study_id == study_id))
        finals.add(connection, search.one(connection, signed), 1, FIRST, NORMAL)
    erase_expired(database, 30)
    kept = do(database, search.latest, [old, recent, waiting, signed])
    assert [study is not None for study in kept] == [False, True, True, True]
    with database.read() as connection:
        assert [(e.actor, e.action) for e in audit.trail(connection, old, None)] == [
            ("retention", "erase")
        ]
