import pytest

from tests.sites import Site


def test_a_worker_that_cannot_start_fails_with_the_cause(tmp_path, postgres, redis):
    site = Site(tmp_path, database_url=f"{postgres.url}/misspelt", broker_url=redis.url)
    with pytest.raises(RuntimeError, match="no such database"):
        site.run("worker")


def test_a_worker_makes_no_database_of_its_own(tmp_path, redis):
    [worker] = Site(tmp_path, broker_url=redis.url).workers
    with pytest.raises(RuntimeError, match=r"no database.*MYOPOLAR_DATABASE_URL"):
        worker.start().stop()
