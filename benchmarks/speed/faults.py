"""The fault run: kill and restart every part under load, then account for every study.

`python -m benchmarks.speed.faults [STUDIES]` fails unless each accepted study ended `done` exactly
once, with the report of a run without faults.
"""

import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
from redis import Redis
from sqlalchemy import func, select, text

from benchmarks.speed.load import distinct_studies
from harness import servers
from harness.deployment import Deployment
from harness.processes import Process, eventually
from myopolar.service.keys import Keys
from myopolar.settings import Settings
from myopolar.store.database import Database
from myopolar.store.tables import revisions

RESUME_WITHIN_S = 60
_CLIENTS = 8

Faults = Mapping[str, Callable[[], object]]

# The database itself counts each time a report is written.
_COUNT_SAVES = {
    "sqlite": (
        "CREATE TRIGGER count_saves AFTER UPDATE OF report ON revisions "
        "BEGIN INSERT INTO saves VALUES (NEW.study_id); END",
    ),
    "postgresql": (
        "CREATE FUNCTION count_save() RETURNS trigger LANGUAGE plpgsql AS "
        "'BEGIN INSERT INTO saves VALUES (NEW.study_id); RETURN NEW; END'",
        "CREATE TRIGGER count_saves AFTER UPDATE OF report ON revisions "
        "FOR EACH ROW EXECUTE FUNCTION count_save()",
    ),
}


@dataclass(frozen=True)
class Account:
    """What became of a run's studies."""

    reports: list[bytes | None]  # of the accepted studies, in the order sent; None unless done
    stored: int
    saves: int
    resumed_s: dict[str, float]  # from each fault until all accepted before its end were done
    retried: int  # studies that a fault caught in a worker's hands


def _restart(process: Process, with_signal: int = signal.SIGKILL) -> None:
    process.stop(with_signal)
    process.start()


@contextmanager
def embedded(**settings: object) -> Iterator[tuple[Deployment, Faults]]:
    """The embedded set-up and what can befall it."""
    with TemporaryDirectory() as folder, Deployment(Path(folder), 0, **settings) as service:
        yield service, {f"kill -9, {n} of 3": partial(_restart, service.api) for n in (1, 2, 3)}


@contextmanager
def clustered(**settings: object) -> Iterator[tuple[Deployment, Faults]]:
    """PostgreSQL, Redis and two Celery workers, and what can befall them."""
    with TemporaryDirectory() as folder, servers.postgres() as postgres, servers.redis() as redis:
        urls = {"database_url": servers.new_database(postgres), "broker_url": redis.url}
        with Deployment(Path(folder), 2, **urls, **settings) as service:

            def kill_workers() -> None:
                for worker in service.workers:
                    worker.kill()
                for worker in service.workers:
                    worker.start()

            yield (
                service,
                {
                    "workers killed": kill_workers,
                    "API killed": partial(_restart, service.api),
                    "Redis flushed": Redis.from_url(redis.url).flushall,
                    "Redis killed": partial(_restart, redis.process),
                    "PostgreSQL crashed": partial(_restart, postgres.process, signal.SIGQUIT),
                    "PostgreSQL restarted": partial(_restart, postgres.process, signal.SIGINT),
                },
            )


class _Run:
    def __init__(self, service: Deployment) -> None:
        self.database = Database(Settings.model_validate(service.settings))
        with self.database.write() as connection:
            connection.execute(text("CREATE TABLE saves (study_id TEXT)"))
            for statement in _COUNT_SAVES[connection.dialect.name]:
                connection.execute(text(statement))
        headers = {"Authorization": f"Bearer {Keys(self.database).create('faults', 'submit')}"}
        self.client = httpx.Client(base_url=service.url, headers=headers, trust_env=False)
        self.accepted: dict[int, str] = {}
        self.progress = threading.Semaphore(0)

    def post(self, number: int, body: bytes) -> None:
        """Send as a careful caller does: again, under the same key, until it is accepted."""

        def attempt() -> str | None:
            with suppress(httpx.TransportError):
                key = {"Idempotency-Key": str(number)}
                answer = self.client.post("/classify", content=body, headers=key)
                if answer.status_code != 503:
                    return str(answer.raise_for_status().json()["id"])
            return None

        self.accepted[number] = eventually(attempt, 2 * RESUME_WITHIN_S)
        self.progress.release()

    def unfinished(self) -> int:
        self.database.close()  # the fault may have cut these connections too
        waiting = select(func.count()).where(revisions.c.status.in_(("queued", "running")))
        with self.database.read() as connection:
            return connection.execute(waiting).scalar_one()

    def account(self, resumed_s: dict[str, float]) -> Account:
        with self.database.read() as connection:
            rows = connection.execute(select(revisions)).all()
            saves = connection.execute(text("SELECT count(*) FROM saves")).scalar_one()
        self.database.close()
        done = {row.study_id: row.report for row in rows if row.status == "done"}
        reports = [done.get(study_id) for _, study_id in sorted(self.accepted.items())]
        return Account(reports, len(rows), saves, resumed_s, sum(row.alone for row in rows))


def run(service: Deployment, faults: Faults, bodies: Sequence[bytes]) -> Account:
    """Send the studies in one wave for each fault, which strikes in the middle of its wave."""
    state, resumed_s = _Run(service), {}
    waves = faults or {"no fault": lambda: None}
    with ThreadPoolExecutor(_CLIENTS) as pool:
        for wave, (name, strike) in enumerate(waves.items()):
            numbers = range(wave, len(bodies), len(waves))
            state.progress = threading.Semaphore(0)
            sending = [pool.submit(state.post, number, bodies[number]) for number in numbers]
            for _ in range(len(numbers) // 2):
                state.progress.acquire(timeout=RESUME_WITHIN_S)
            struck = time.monotonic()
            strike()
            for future in sending:
                future.result()
            eventually(lambda: not state.unfinished(), 2 * RESUME_WITHIN_S)
            resumed_s[name] = time.monotonic() - struck
    return state.account(resumed_s)


def faults_found(account: Account, expected: Account) -> list[str]:
    """How a run fell short of one without faults."""
    count = len(expected.reports)
    checks = {
        "some studies are not done": all(account.reports),
        "some reports differ": account.reports == expected.reports,
        f"{account.stored} studies are stored": account.stored == count,
        f"{account.saves} reports were written": account.saves == count,
        "work resumed late": max(account.resumed_s.values()) <= RESUME_WITHIN_S,
    }
    return [fault for fault, passed in checks.items() if not passed]


def main() -> None:
    """Run both set-ups with their default settings."""
    bodies = distinct_studies(int(sys.argv[1]) if sys.argv[1:] else 5000)
    with embedded() as (service, _):
        expected = run(service, {}, bodies)
    for set_up in (clustered, embedded):
        with set_up() as (service, faults):
            account = run(service, faults, bodies)
        for name, seconds in account.resumed_s.items():
            print(f"{set_up.__name__:10} {name:22} all caught up after {seconds:4.1f} s")
        if found := faults_found(account, expected):
            sys.exit("; ".join(found))
        print(f"{account.saves} done once each, {account.retried} of them after a lost batch")


if __name__ == "__main__":
    main()
