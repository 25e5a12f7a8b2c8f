"""Throughput by the number of workers, and whether small studies wait behind large ones."""

import time

import httpx

from benchmarks.speed.commands import SAMPLES
from benchmarks.speed.load import distinct_studies
from benchmarks.speed.service import CLIENTS, Target, clustered

_VOLUMES = {path.name: path.read_bytes() for path in (SAMPLES / "dicom").iterdir()}


def _queue_volumes(target: Target, count: int) -> None:
    with _client(target) as client:
        for _ in range(count):
            files = [("files", file) for file in _VOLUMES.items()]
            client.post("/classify", files=files).raise_for_status()


def _unfinished(target: Target) -> bool:
    with _client(target) as client:
        pages = (client.get(f"/studies?limit=1&status={s}").json() for s in ("queued", "running"))
        return any(page["items"] for page in pages)


def _client(target: Target) -> httpx.Client:
    return httpx.Client(base_url=target.deployment.url, headers=target.headers, verify=False)


def _volumes_per_s(target: Target, count: int) -> float:
    started = time.perf_counter()
    _queue_volumes(target, count)
    while _unfinished(target):
        time.sleep(0.1)
    return count / (time.perf_counter() - started)


def main() -> None:
    """Print a line for each number of workers."""
    for workers in (1, 2, 3):
        with clustered(workers) as target:
            target.post(distinct_studies(300, seed=1), CLIENTS)
            _volumes_per_s(target, 4 * workers)
            maps = target.post(distinct_studies(3000, seed=2), CLIENTS)
            pairs_per_s = _volumes_per_s(target, 40)
            print(f"workers={workers}: {maps.per_s:.0f} map studies/s, {pairs_per_s:.1f} pairs/s")
            if workers == 1:
                _queue_volumes(target, 100)
                behind = target.post(distinct_studies(100, seed=3), clients=1)
                if not _unfinished(target):
                    raise RuntimeError("the volumes ended before the small studies did")
                print(f"  a map study behind 100 DICOM pairs: median {behind.median_ms:.1f} ms")


if __name__ == "__main__":
    main()
