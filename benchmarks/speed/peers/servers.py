"""Starting a peer, and finding its best tuning."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

import httpx

from benchmarks.speed.load import Timing, distinct_studies, post_all
from benchmarks.speed.peers.work import VARIABLE, Engine, Tuning
from benchmarks.speed.service import CLIENTS
from harness.processes import Process, free_port

Server = Literal["LitServe", "BentoML"]

_WORKERS, _BATCHES = (1, 2), (1, 4, 16)
_LONE_STUDIES = 60
_LOAD_S = 5


@dataclass(frozen=True)
class Measured:
    """A peer under one tuning."""

    server: Server
    tuning: Tuning
    per_s: float
    lone_ms: float
    cpu_ms: float

    def __str__(self) -> str:
        return (
            f"{self.server} with {self.tuning.engine}, {self.tuning.workers} workers, "
            f"batches of {self.tuning.batch}: {self.per_s:.0f} studies/s, "
            f"lone median {self.lone_ms:.1f} ms, CPU {self.cpu_ms:.2f} ms a study"
        )


def every_tuning(python: Path, server: Server, engine: Engine, bundle: Path) -> list[Measured]:
    """Measure a peer with each number of workers, with and without batching."""
    found = []
    for workers, batch in product(_WORKERS, _BATCHES):
        tuning = Tuning(engine=engine, paper_bundle=bundle, workers=workers, batch=batch)
        found.append(_measure(python, server, tuning))
        print(" ", found[-1], flush=True)
    return found


def _measure(python: Path, server: Server, tuning: Tuning) -> Measured:
    with _running(python, server, tuning) as (process, url):

        def post(bodies: Sequence[bytes], clients: int) -> Timing:
            if server == "BentoML":
                bodies = [b'{"studies": [%b]}' % body for body in bodies]
            return post_all(url, bodies, clients, {}, lambda answer: b"probability" in answer)

        warm = post(distinct_studies(2 * CLIENTS, seed=1), CLIENTS)
        lone = post(distinct_studies(_LONE_STUDIES, seed=2), 1)
        bodies = distinct_studies(max(4 * CLIENTS, round(_LOAD_S * warm.per_s)), seed=3)
        before_s = process.cpu_s()
        loaded = post(bodies, CLIENTS)
        cpu_ms = 1000 * (process.cpu_s() - before_s) / len(bodies)
    return Measured(server, tuning, loaded.per_s, lone.median_ms, cpu_ms)


@contextmanager
def _running(python: Path, server: Server, tuning: Tuning) -> Iterator[tuple[Process, str]]:
    port = str(free_port())
    url = f"http://127.0.0.1:{port}"
    if server == "LitServe":
        arguments, health = ["benchmarks.speed.peers.litserve_peer", port], "health"
    else:
        arguments, health = (
            ["bentoml", "serve", "benchmarks.speed.peers.bentoml_peer:Peer"],
            "readyz",
        )
        arguments += ["--host", "127.0.0.1", "--port", port]

    def ready() -> bool:
        with suppress(httpx.TransportError):
            return httpx.get(f"{url}/{health}", verify=False).is_success
        return False

    with TemporaryDirectory() as folder:
        env = os.environ | {
            VARIABLE: tuning.model_dump_json(),
            "PYTHONPATH": str(Path(__file__).parents[3]),
            "OPENBLAS_NUM_THREADS": "1",  # as in our own workers
            "BENTOML_DO_NOT_TRACK": "true",
            "BENTOML_HOME": folder,
        }
        process = Process([python, "-m", *arguments], Path(folder, "log"), ready, env).start()
        try:
            yield process, f"{url}/predict"
        finally:
            process.stop()
