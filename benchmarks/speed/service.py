"""Latency, throughput and CPU time through HTTP, in both set-ups, with every result stored."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.speed.load import Timing, distinct_studies, post_all
from harness import servers
from harness.deployment import Deployment
from harness.processes import Process

LONE_STUDIES = 300
LOADED_STUDIES = 4000
CLIENTS = 32


@dataclass(frozen=True)
class Target:
    """A running service, and every process that works for it."""

    deployment: Deployment
    headers: Mapping[str, str]
    processes: Mapping[str, Process]

    def post(self, bodies: Sequence[bytes], clients: int) -> Timing:
        url = f"{self.deployment.url}/classify?wait=60"
        return post_all(url, bodies, clients, self.headers, lambda a: b'"status":"done"' in a)


@contextmanager
def embedded() -> Iterator[Target]:
    """The service with no settings."""
    with TemporaryDirectory() as folder, Deployment(Path(folder)) as service:
        yield _target(service, {})


@contextmanager
def clustered(workers: int = 1) -> Iterator[Target]:
    """The service on PostgreSQL, Redis and Celery."""
    with TemporaryDirectory() as folder, servers.postgres() as postgres, servers.redis() as redis:
        urls = {"database_url": servers.new_database(postgres), "broker_url": redis.url}
        with Deployment(Path(folder), workers, **urls) as service:
            others = {f"worker {n}": worker for n, worker in enumerate(service.workers, 1)}
            yield _target(service, others | {"postgres": postgres.process, "redis": redis.process})


def _target(service: Deployment, others: Mapping[str, Process]) -> Target:
    key = service.run("keys", "create", "benchmark", "--role", "submit")
    return Target(service, {"Authorization": f"Bearer {key}"}, {"api": service.api, **others})


@dataclass(frozen=True)
class Run:
    """A timing, and the CPU time a study of all the service's processes."""

    timing: Timing
    cpu_ms: float


def measure(name: str, target: Target) -> tuple[Run, Run]:
    """Measure and print lone studies, then many clients."""

    def run(clients: int, count: int) -> Run:
        bodies = distinct_studies(count, seed=2 + clients)
        before = {part: process.cpu_s() for part, process in target.processes.items()}
        timing = target.post(bodies, clients)
        cpu_ms = {p: 1000 * (target.processes[p].cpu_s() - s) / count for p, s in before.items()}
        print(
            f"{name:10} {clients:2} clients {timing.per_s:5.0f} studies/s  "
            f"median {timing.median_ms:5.1f} ms  p99 {timing.p99_ms:5.1f} ms  "
            f"CPU {sum(cpu_ms.values()):.2f} ms a study "
            f"({', '.join(f'{part} {ms:.2f}' for part, ms in cpu_ms.items())})",
            flush=True,
        )
        return Run(timing, sum(cpu_ms.values()))

    target.post(distinct_studies(200, seed=1), CLIENTS)
    return run(1, LONE_STUDIES), run(CLIENTS, LOADED_STUDIES)


def main() -> None:
    """Measure both set-ups."""
    with embedded() as target:
        measure("embedded", target)
    with clustered() as target:
        measure("celery", target)


if __name__ == "__main__":
    main()
