"""Prometheus metrics. No label holds anything that a caller wrote."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Histogram, Metric, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.registry import Collector

from myopolar.jobs.worker_metrics import SECONDS
from myopolar.settings import Settings
from myopolar.store import deliveries, queue, workers
from myopolar.store.columns import now
from myopolar.store.database import Database


class Metrics(Collector):
    """This replica's requests, and what the database knows of the queue and the workers."""

    def __init__(self, settings: Settings, database: Database) -> None:
        self._lease_s = settings.lease_s
        self._database = database
        self._registry = CollectorRegistry()
        self._registry.register(self)
        self._requests = Histogram(
            "myopolar_request_seconds",
            "Time to answer a request, with any wait that it asked for.",
            ("method", "route", "status"),
            buckets=SECONDS,
            registry=self._registry,
        )

    def answered(self, method: str, route: str, status: int, seconds: float) -> None:
        self._requests.labels(method, route, status).observe(seconds)

    def text(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        with self._database.read() as connection:
            waiting, since = queue.backlog(connection)
            unsent = deliveries.backlog(connection)
            alive = workers.alive(connection, self._lease_s)
        age_s = (now() - since).total_seconds() if since else 0
        yield GaugeMetricFamily("myopolar_queue_depth", "Studies waiting.", waiting)
        yield GaugeMetricFamily("myopolar_queue_age_seconds", "The longest present wait.", age_s)
        owed = GaugeMetricFamily(
            "myopolar_deliveries", "Results not yet sent.", labels=("destination", "status")
        )
        for labels, count in unsent.items():
            owed.add_metric(labels, count)
        yield owed
        up = GaugeMetricFamily("myopolar_worker", "Live workers.", labels=("worker", "provider"))
        families: dict[str, Metric] = {}
        for worker in alive:
            up.add_metric((worker.name, worker.provider), 1)
            for family in text_string_to_metric_families(worker.metrics):
                if (first := families.setdefault(family.name, family)) is not family:
                    first.samples += family.samples
        yield up
        yield from families.values()
