from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

import pytest
from sqlalchemy import event, select

from myopolar.domain.outcome import Result
from myopolar.domain.patient import StudyIdentity
from myopolar.domain.submission import Submission, Upload
from myopolar.store import audit, deliveries, drift, erasure, queue, search, studies
from myopolar.store.columns import now
from myopolar.store.deliveries import DeliveryFilter
from myopolar.store.tables import revisions

DONE = Result("done", None, True, b"{}", None)


def add(database, count=1, alone=False, uploads=()):
    draft = studies.Draft(Submission(b"[]", uploads), StudyIdentity(), alone)
    with database.write() as connection:
        news = studies.add(connection, [studies.NewStudy("key:a", draft) for _ in range(count)])
    return [new.id for new in news]


def do(database, move, *arguments):
    with database.write() as connection:
        return move(connection, *arguments)


def status(database, study_id):
    return do(database, search.one, study_id).status


def test_each_study_is_claimed_by_exactly_one_worker(database):
    ids = add(database, 5 * queue.BATCH_SIZE)
    with ThreadPoolExecutor(6) as pool:
        claims = list(pool.map(lambda _: do(database, queue.claim, False, 60), range(12)))
    assert sorted(job.study_id for claim in claims for job in claim.jobs) == sorted(ids)
    assert max(len(claim.jobs) for claim in claims) == queue.BATCH_SIZE


def test_a_claim_brings_the_inputs_as_sent(database):
    files = (Upload("a", b"\x00\xff", "rest"), Upload("b", b"", None))
    add(database, alone=True, uploads=files)
    assert do(database, queue.claim, False, 60).jobs == []
    claim = do(database, queue.claim, True, 60)
    assert queue.submissions(database, claim) == [Submission(b"[]", files)]


def test_a_worker_that_outlives_its_lease_saves_nothing(database):
    [study_id] = add(database)
    late = do(database, queue.claim, False, -1)
    do(database, queue.renew, late, 60)
    assert do(database, queue.save, late, [DONE]) == 0
    assert do(database, queue.recover) == 1
    prompt = do(database, queue.claim, True, 60)
    assert do(database, queue.save, late, [DONE]) == 0
    assert do(database, queue.save, prompt, [DONE]) == 1
    assert do(database, queue.save, prompt, [DONE]) == 0
    assert status(database, study_id) == "done"


def test_only_lone_attempts_count_against_a_study(database):
    poison, innocent = sorted(add(database, 2))
    do(database, queue.lose, do(database, queue.claim, False, 60))
    attempts = 0
    while (claim := do(database, queue.claim, True, 60)).jobs:
        [job] = claim.jobs
        if job.study_id == poison:
            attempts += 1
            do(database, queue.lose, claim)
        else:
            do(database, queue.save, claim, [DONE])
    assert attempts == queue.MAX_ATTEMPTS
    assert (status(database, poison), status(database, innocent)) == ("failed", "done")


def test_a_released_claim_costs_no_attempt(database):
    [study_id] = add(database, alone=True)
    for _ in range(2 * queue.MAX_ATTEMPTS):
        do(database, queue.release, do(database, queue.claim, True, 60))
    assert status(database, study_id) == "queued"


def test_a_job_on_an_erased_study_saves_nothing(database):
    [erased] = add(database)
    claim = do(database, queue.claim, False, 60)
    do(database, erasure.erase, erased)
    [later] = add(database)
    assert do(database, queue.save, claim, [DONE]) == 0
    assert status(database, later) == "queued"


@pytest.mark.parametrize("database", ["postgresql"], indirect=True)
def test_housekeeping_never_waits_for_a_batch_that_is_being_saved(database):
    add(database, 4)
    claim = do(database, queue.claim, False, 60)
    with database.write() as saving, database.write() as housekeeping:
        queue.save(saving, replace(claim, jobs=claim.jobs[2:]), [DONE] * 2)
        housekeeping.exec_driver_sql("SET LOCAL lock_timeout = 200")
        queue.renew(housekeeping, claim, -1)
        assert queue.recover(housekeeping) == 2


@pytest.mark.parametrize("database", ["postgresql"], indirect=True)
def test_retention_spares_a_study_that_is_getting_a_revision(database):
    revised, old = add(database, 2)
    do(database, queue.save, do(database, queue.claim, False, 60), [DONE] * 2)
    with database.write() as connection:
        studies.revise(connection, revised, 1, studies.Draft(Submission(), StudyIdentity(), True))
        assert do(database, erasure.expired, now(), 10) == [old]


@pytest.mark.parametrize("database", ["postgresql"], indirect=True)
def test_what_is_written_without_a_transaction_is_one_statement(database):
    sent = []
    new = studies.NewStudy(
        "key:a", studies.Draft(Submission(), StudyIdentity(accession="A"), False)
    )
    with database.write() as connection:
        deliveries.set_destinations(connection, ["ehr"])
    with database.write_once() as connection:
        event.listen(connection, "before_cursor_execute", lambda *details: sent.append(details))
        studies.add(connection, [new], audit.rows([audit.Entry("key:a", "submit", new.id)]))
        assert queue.save(connection, queue.claim(connection, False, 60), [DONE]) == 1
    assert len(sent) == 3
    assert len(do(database, audit.acts, "key:a", new.id)) == 1
    assert [one.study_id for one in do(database, deliveries.page, DeliveryFilter())] == [new.id]
    assert [mark.study_id for mark in do(database, drift.marks, 9)] == [new.id]


def test_commits_after_a_claim_are_synced(database):
    add(database)
    with database.write_unsynced() as connection:
        assert queue.claim(connection, False, 60).jobs
    with suppress(ZeroDivisionError), database.write_unsynced():
        raise ZeroDivisionError
    with database.write_once() as connection:
        sqlite = connection.dialect.name == "sqlite"
        asked = "PRAGMA synchronous" if sqlite else "SHOW synchronous_commit"
        assert connection.exec_driver_sql(asked).scalar_one() == (2 if sqlite else "on")


def test_a_batch_keeps_each_result_apart_byte_for_byte(database):
    results = [
        Result("done", None, False, b"\x00\xff\\x", b"", "normal"),
        Result("failed", '"É" \\ \n \U0001f493', None, None, None),
        Result("done", None, True, bytes(range(256)) * 99, b"{}", "abnormal"),
    ]
    add(database, len(results))
    claim = do(database, queue.claim, False, 60)
    assert do(database, queue.save, claim, results) == len(results)
    with database.read() as connection:
        stored = select(*revisions.c[Result.__slots__])
        for job, result in zip(claim.jobs, results, strict=True):
            assert Result(*connection.execute(stored.filter_by(id=job.id)).one()) == result
