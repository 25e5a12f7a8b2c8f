"""Prometheus metrics. No label holds anything that a caller wrote, but a busy camera's name."""

from collections.abc import Iterator
from datetime import date

from prometheus_client import CollectorRegistry, Histogram, Metric, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.registry import Collector

from myopolar.domain.caller import Caller
from myopolar.jobs.worker_metrics import SECONDS
from myopolar.service.drift import Drift, DriftTable
from myopolar.settings import Settings
from myopolar.store import deliveries, queue, workers
from myopolar.store.columns import now
from myopolar.store.database import Database


class Metrics(Collector):
    """This replica's requests, and what the database knows of the queue and the workers."""

    def __init__(self, settings: Settings, database: Database, drift: Drift) -> None:
        self._drift = drift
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

    def text(self, caller: Caller) -> bytes:
        today = now().date()
        drift = _DriftMetrics(self._drift.recent(caller, today), today)
        return generate_latest(self._registry) + generate_latest(drift)

    def collect(self) -> Iterator[Metric]:
        with self._database.read() as connection:
            waiting, since = queue.backlog(connection)
            imported, _ = queue.backlog(connection, background=True)
            unsent = deliveries.backlog(connection)
            alive = workers.alive(connection, self._lease_s)
        age_s = (now() - since).total_seconds() if since else 0
        yield GaugeMetricFamily("myopolar_queue_depth", "Studies waiting.", waiting)
        yield GaugeMetricFamily("myopolar_queue_age_seconds", "The longest present wait.", age_s)
        yield GaugeMetricFamily("myopolar_import_queue_depth", "Imported ones waiting.", imported)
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


class _DriftMetrics(Collector):
    """`months_ago` repeats `month`, since a rule cannot work out which month is this one."""

    def __init__(self, table: DriftTable, today: date) -> None:
        self._table = table
        self._today = today

    def collect(self) -> Iterator[Metric]:
        def family(name: str, text: str, *more: str) -> GaugeMetricFamily:
            labels = ("origin", "camera", "month", "months_ago", *more)
            return GaugeMetricFamily(f"myopolar_drift_{name}", text, labels=labels)

        studies = family("studies", "Perfusion studies, by the month of acquisition.")
        shares = family("share", "Verdicts, fits, scope and deliveries, from 0 to 1.", "measure")
        sizes = family("sample_size", "How many each share is of.", "measure")
        distances = family("map_distance_percent", "The typical map from the normal limits.")
        changes = family("map_change_percent", "The typical map from the earlier months'.")
        for row in self._table.rows:
            ago = 12 * (self._today.year - row.month.year) + self._today.month - row.month.month
            group = row.origin, row.camera, f"{row.month:%Y-%m}", str(ago)
            studies.add_metric(group, row.studies)
            for measure, share in row.shares.items():
                shares.add_metric((*group, measure), share.fraction)
                sizes.add_metric((*group, measure), share.of)
            for metric, shift in ((distances, row.from_normal), (changes, row.from_earlier)):
                if shift:
                    metric.add_metric(group, shift.distance)
        yield from (studies, shares, sizes, distances, changes)
        yield GaugeMetricFamily(
            "myopolar_drift_uncounted", "Changed studies not yet counted.", self._table.uncounted
        )
