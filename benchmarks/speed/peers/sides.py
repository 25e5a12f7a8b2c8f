"""Starting each side of a comparison under a tuning."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import psutil
import psycopg

from benchmarks.speed.load import Timing, post_all
from benchmarks.speed.peers.work import VARIABLE, Tuning
from benchmarks.speed.service import clustered, embedded
from harness import servers
from harness.processes import Process, free_port

ROOT = Path(__file__).parents[3]
_PEERS = "benchmarks.speed.peers"
_TABLE = """CREATE TABLE studies (id uuid PRIMARY KEY, received timestamptz NOT NULL DEFAULT now(),
    request bytea NOT NULL, ended timestamptz, report bytea)"""


@dataclass(frozen=True)
class Side:
    """A running server: how to post bodies from some clients, and all that works for it."""

    post: Callable[[Sequence[bytes], int], Timing]
    processes: Mapping[str, Process]


@contextmanager
def ours(paper: Path | None, celery_workers: int) -> Iterator[Side]:
    """Our service, on PostgreSQL and Redis unless it has no Celery workers."""
    with clustered(celery_workers) if celery_workers else embedded() as target:
        if paper:
            target.deployment.run("models", "use", paper)
        yield Side(target.post, target.processes)


@contextmanager
def usual_stack(workers: int, api_servers: int, prefork: bool) -> Iterator[Side]:
    """The workers are one prefork pool, or else each a Celery worker with no pool."""
    port, module = free_port(), f"{_PEERS}.celery_peer"
    api = ["uvicorn", f"{module}:api", "--port", str(port), "--workers", str(api_servers)]
    worker = ["celery", "-A", f"{module}:tasks", "worker", "--without-mingle", "--without-gossip"]
    worker += ["--without-heartbeat", *(("-c", str(workers)) if prefork else ("-P", "solo"))]
    commands = {f"worker {n + 1}": worker for n in range(1 if prefork else workers)}
    commands |= {"api": [*api, "--no-access-log"]}
    with servers.postgres() as postgres, servers.redis() as redis:
        url = servers.new_database(postgres)
        with psycopg.connect(url) as connection:
            connection.execute(_TABLE)
        env = {"DATABASE_URL": url.replace("://", "+psycopg://"), "BROKER_URL": redis.url}
        with _peer(Path(sys.executable), commands, f"{port}/docs", Tuning(), env) as side:
            stores = {"postgres": postgres.process, "redis": redis.process}
            yield Side(side.post, {**side.processes, **stores})


@contextmanager
def litserve(python: Path, paper: Path | None, **knobs: int) -> Iterator[Side]:
    """`knobs` are fields of a `Tuning`."""
    port = free_port()
    commands = {"LitServe": [f"{_PEERS}.litserve_peer", str(port)]}
    with _peer(python, commands, f"{port}/health", Tuning(paper=paper, **knobs), {}) as side:
        yield side


@contextmanager
def bentoml(python: Path, paper: Path | None, **knobs: int) -> Iterator[Side]:
    """`knobs` are fields of a `Tuning`."""
    port = free_port()
    serve = ["bentoml", "serve", f"{_PEERS}.bentoml_peer:Peer", "--host", "127.0.0.1"]
    commands = {"BentoML": [*serve, "--port", str(port)]}
    with TemporaryDirectory() as home:
        env = {"BENTOML_DO_NOT_TRACK": "true", "BENTOML_HOME": home}
        with _peer(python, commands, f"{port}/readyz", Tuning(paper=paper, **knobs), env) as side:
            yield side


@contextmanager
def _peer(
    python: Path,
    commands: Mapping[str, Sequence[str]],
    port_and_path: str,
    tuning: Tuning,
    settings: Mapping[str, str],
) -> Iterator[Side]:
    health = httpx.URL(f"http://127.0.0.1:{port_and_path}")
    env = {
        **os.environ,
        **settings,
        VARIABLE: tuning.model_dump_json(),
        "PYTHONPATH": os.pathsep.join(map(str, (ROOT, ROOT / "app"))),
        "OPENBLAS_NUM_THREADS": "1",  # as in our own workers
    }

    def ready() -> bool:
        with suppress(httpx.TransportError):
            return httpx.get(health, verify=False).is_success
        return False

    with TemporaryDirectory() as folder, ExitStack() as stack:
        processes = {
            name: Process([python, "-m", *command], Path(folder, name), ready, env)
            for name, command in commands.items()
        }
        for process in processes.values():
            stack.callback(_kill_family, process.start(wait=False))
        for process in processes.values():
            process.wait_until_up()
        url = str(health.join("/predict"))
        yield Side(partial(post_all, url, headers={}, succeeded=_has_an_opinion), processes)


def _kill_family(process: Process) -> None:
    """BentoML's workers are outside its process group."""
    with suppress(psutil.NoSuchProcess):
        for member in process.family():
            member.kill()
    process.kill()


def _has_an_opinion(answer: bytes) -> bool:
    return b'"probability"' in answer
