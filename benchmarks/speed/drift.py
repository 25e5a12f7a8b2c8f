"""Drift over a million stored studies: the page, a scrape, and what counting costs a study.

The studies are those of `worklist`. Their entries go through the store as a worker's do, spread
over 48 months and 12 cameras. The newest, which the page compares with their reads, have a report.
"""

import sys
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, closing
from statistics import median

import httpx
import numpy as np
from sqlalchemy import select

from benchmarks.speed.load import distinct_studies
from benchmarks.speed.pages import new_session
from benchmarks.speed.service import CLIENTS, Target, clustered, embedded
from benchmarks.speed.worklist import fill
from myopolar.domain.anatomy import SEGMENTS
from myopolar.domain.drift import Counts, Entry, Group, months_before
from myopolar.jobs.drift import DriftCounter
from myopolar.service.performance import MOST_STUDIES
from myopolar.settings import Settings
from myopolar.store import drift
from myopolar.store.columns import now
from myopolar.store.database import Database
from myopolar.store.queue import BATCH_SIZE
from myopolar.store.tables import reads, revisions, studies

_ANALYSED, _AT_A_TIME = 1024, 10_000
_MONTHS, _CAMERAS = 48, 12
_COUNTS = Counts(studies=1, normal=1, fits=1, deliveries=1)


def measure(set_up: Callable[[], AbstractContextManager[Target]], count: int) -> dict[str, float]:
    """Each time in milliseconds."""
    with set_up() as target:
        deployment = target.deployment
        target.post(distinct_studies(_ANALYSED, seed=1), CLIENTS)
        for process in (deployment.api, *deployment.workers):
            process.stop()
        with closing(Database(Settings.model_validate(deployment.settings))) as database:
            found = _costs(database)
            fill(target, count)
            _count_all(database)
            token = new_session(deployment)
            deployment.api.start()
            asker = {"headers": target.headers, "cookies": {"myopolar_session": token}}
            with httpx.Client(base_url=deployment.url, timeout=60, **asker) as client:  # type: ignore[arg-type]

                def timed(name: str, path: str, times: int = 9) -> None:
                    client.get(path).raise_for_status()
                    cpu_s, seconds = deployment.api.cpu_s(), []
                    for _ in range(times):
                        seconds.append(client.get(path).raise_for_status().elapsed.total_seconds())
                    found[name] = 1000 * median(seconds)
                    found[f"{name}, the API's CPU"] = (
                        1000 * (deployment.api.cpu_s() - cpu_s) / times
                    )

                timed("a scrape", "/metrics")
                timed("the page, four in five read", "/room/performance", 3)
                with database.write() as connection:
                    connection.execute(reads.delete())
                timed("the page, none read", "/room/performance")
        return found


def _costs(database: Database) -> dict[str, float]:
    """This process's CPU for each of the studies that were really analysed."""
    with database.write() as connection:
        ids = connection.scalars(select(studies.c.id)).all()
        started = time.process_time()
        for first in range(0, len(ids), BATCH_SIZE):
            drift.mark(connection, ids[first : first + BATCH_SIZE])
    marked, counter = time.process_time(), DriftCounter(database)
    while counter():
        pass
    spent = {"marking, as it is saved": marked - started, "counting": time.process_time() - marked}
    return {f"CPU a study: {name}": 1000 * seconds / len(ids) for name, seconds in spent.items()}


def _count_all(database: Database) -> None:
    rng, today = np.random.default_rng(1), now().date()
    with database.write() as connection:
        report = connection.scalar(select(revisions.c.report).order_by(revisions.c.id).limit(1))
        filled = select(studies.c.id).where(studies.c.owner != "key:benchmark")
        ids = connection.scalars(filled.order_by(studies.c.id.desc())).all()
        newest = revisions.c.study_id.in_(ids[: 2 * MOST_STUDIES])
        done = revisions.update().where(newest, revisions.c.status == "done")
        connection.execute(done.values(report=report))
    for first in range(0, len(ids), _AT_A_TIME):
        batch, entries = ids[first : first + _AT_A_TIME], {}
        departures = rng.binomial(80, 0.5, (len(batch), SEGMENTS)).astype(np.uint8)
        for n, (study_id, bins) in enumerate(zip(batch, departures, strict=True), first):
            camera, month = f"camera{n % _CAMERAS}", months_before(today, _MONTHS * n // len(ids))
            entries[study_id] = Entry(Group("patient", month, camera), camera, _COUNTS, bytes(bins))
        with database.write() as connection:
            drift.mark(connection, batch)
            drift.record(connection, drift.marks(connection, _AT_A_TIME), entries)


def main() -> None:
    """Print each time in both set-ups."""
    count = int(sys.argv[1]) if sys.argv[1:] else 1_000_000
    sqlite, postgres = measure(embedded, count), measure(clustered, count)
    print(f"{count:,} studies{'SQLite':>38}   PostgreSQL")
    for name in sqlite:
        print(f"{name:43} {sqlite[name]:8.2f} ms  {postgres[name]:8.2f} ms")


if __name__ == "__main__":
    main()
