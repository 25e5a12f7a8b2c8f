"""A worker's metrics. They travel with its heartbeat, so only the service needs scraping."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Literal

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest

from myopolar.domain.outcome import Result
from myopolar.store.columns import now
from myopolar.store.queue import Job

SECONDS = (0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300)


class WorkerMetrics:
    """Counts and times, labelled with the worker's name."""

    def __init__(self, worker: str) -> None:
        self._worker = worker
        self._registry = registry = CollectorRegistry()
        self._stages = Histogram(
            "myopolar_stage_seconds",
            "Time in each stage: queue and total for a study, analysis and save for a batch.",
            ("worker", "stage"),
            buckets=SECONDS,
            registry=registry,
        )
        self._outcomes = Counter(
            "myopolar_outcomes", "Analyses saved.", ("worker", "kind", "status"), registry=registry
        )
        self._lost = Counter(
            "myopolar_lost_batches", "Crashes and timeouts.", ("worker",), registry=registry
        ).labels(worker)

    def timing(self, stage: Literal["analysis", "save"]) -> AbstractContextManager[object]:
        return self._stages.labels(self._worker, stage).time()

    def started(self, jobs: Sequence[Job]) -> None:
        self._ages("queue", jobs)

    def ended(self, jobs: Sequence[Job], results: Sequence[Result]) -> None:
        self._ages("total", jobs)
        for job, result in zip(jobs, results, strict=True):
            self._outcomes.labels(self._worker, job.kind, result.status).inc()

    def lost(self) -> None:
        self._lost.inc()

    def text(self) -> str:
        return generate_latest(self._registry).decode()

    def _ages(self, stage: str, jobs: Sequence[Job]) -> None:
        histogram, moment = self._stages.labels(self._worker, stage), now()
        for job in jobs:
            histogram.observe((moment - job.queued_at).total_seconds())
