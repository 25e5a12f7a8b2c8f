"""A closed-loop HTTP load, light enough to share two cores with the server it measures."""

import asyncio
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import aiohttp
import numpy as np
import orjson

from myopolar.imaging.segments import segments_to_grid

_UPTAKE = np.array([75, 72, 69, 67, 75, 77, 87, 87, 84, 79, 85, 89, 85, 88, 82, 87, 84.0])


@dataclass(frozen=True)
class Timing:
    """How a run of requests went."""

    per_s: float
    median_ms: float
    p99_ms: float


def distinct_studies(count: int, seed: int = 0) -> list[bytes]:
    """Rest and stress requests as 23 by 20 grids. About half have a stress defect."""
    rng = np.random.default_rng(seed)
    segments = _UPTAKE + rng.normal(0, 2, (count, 2, 17))
    segments[::2, 0, [6, 7, 12, 13, 16]] *= rng.uniform(0.4, 0.8, (len(segments[::2]), 1))
    grids = (segments_to_grid(segments) + rng.normal(0, 0.5, (count, 2, 23, 20))).round(1)
    return [
        orjson.dumps(
            {
                "patient": {"id": f"LOAD-{seed}-{n}", "sex": "FM"[n % 2]},
                "origin": "simulated",
                "maps": [{"phase": "stress", "values": stress}, {"phase": "rest", "values": rest}],
            },
            option=orjson.OPT_SERIALIZE_NUMPY,
        )
        for n, (stress, rest) in enumerate(grids)
    ]


def post_all(
    url: str,
    bodies: Sequence[bytes],
    clients: int,
    headers: Mapping[str, str],
    succeeded: Callable[[bytes], bool],
) -> Timing:
    """Post each body once. Every answer must be a 200 that passes `succeeded`."""
    latencies: list[float] = []

    async def client(session: aiohttp.ClientSession, remaining: Iterator[bytes]) -> None:
        for body in remaining:
            sent = time.perf_counter()
            async with session.post(url, data=body) as response:
                answer = await response.read()
            latencies.append(time.perf_counter() - sent)
            if response.status != 200 or not succeeded(answer):
                raise RuntimeError(f"{response.status}: {answer[:500]!r}")

    async def run() -> None:
        remaining = iter(bodies)
        # No server is to spend its time compressing for loopback.
        plain = {"Content-Type": "application/json", "Accept-Encoding": "identity"}
        async with aiohttp.ClientSession(headers={**plain, **headers}) as session:
            await asyncio.gather(*(client(session, remaining) for _ in range(clients)))

    started = time.perf_counter()
    asyncio.run(run())
    median_ms, p99_ms = 1000 * np.percentile(latencies, (50, 99))
    return Timing(len(bodies) / (time.perf_counter() - started), median_ms, p99_ms)
