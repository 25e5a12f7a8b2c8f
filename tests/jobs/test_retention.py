from datetime import timedelta

from myopolar.jobs.retention import erase_expired
from myopolar.store import audit, queue, search
from myopolar.store.columns import now
from myopolar.store.tables import revisions
from tests.store.test_queue import DONE, add, do


def test_only_studies_that_ended_long_ago_are_erased(database):
    old, recent = add(database, 2)
    do(database, queue.save, do(database, queue.claim, False, 60), [DONE, DONE])
    [waiting] = add(database)
    with database.write() as connection:
        for study_id, days in ((old, 31), (recent, 29), (waiting, 31)):
            aged = revisions.update().values(updated_at=now() - timedelta(days))
            connection.execute(aged.where(revisions.c.study_id == study_id))
    erase_expired(database, 30)
    kept = do(database, search.latest, [old, recent, waiting])
    assert [study is not None for study in kept] == [False, True, True]
    with database.read() as connection:
        assert [(e.actor, e.action) for e in audit.trail(connection, old, None)] == [
            ("retention", "erase")
        ]
