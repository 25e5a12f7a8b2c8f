"""Finding each side's best tuning with short runs, then running the two sides by turns."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import count
from statistics import median

from benchmarks.speed.load import distinct_studies
from benchmarks.speed.peers.sides import Side
from benchmarks.speed.service import CLIENTS
from harness.processes import Process

ROUNDS = 5
_WARM_S, _TRIAL_S, _ROUND_S = 1, 1.5, 2
_seeds = count()  # no study is sent twice, to any side


@dataclass(frozen=True)
class Contender:
    """A server and the values to try for each of its knobs, the likeliest first."""

    name: str
    start: Callable[..., AbstractContextManager[Side]]
    knobs: Mapping[str, Sequence[int]]


@dataclass(frozen=True)
class Entry:
    """A contender under one tuning."""

    contender: Contender
    tuning: Mapping[str, int]

    def __str__(self) -> str:
        knobs = (f"`{knob}={value}`" for knob, value in self.tuning.items())
        return " ".join([self.contender.name, *knobs])

    def start(self) -> AbstractContextManager[Side]:
        return self.contender.start(**self.tuning)


@dataclass(frozen=True)
class Run:
    """Seconds a study, and each process's CPU seconds a study."""

    seconds: float
    cpu_s: Mapping[str, float]


@dataclass(frozen=True)
class Standing:
    """One side's rounds."""

    name: str
    runs: Sequence[Run]

    @property
    def seconds(self) -> float:
        return median(run.seconds for run in self.runs)

    @property
    def cpu_s(self) -> dict[str, float]:
        return {part: median(run.cpu_s[part] for run in self.runs) for part in self.runs[0].cpu_s}


def best(contenders: Sequence[Contender], clients: int, search: bool) -> Entry:
    """Turn one knob at a time, keeping each gain. Without `search`, take the likeliest of all."""
    firsts = [Entry(c, {knob: values[0] for knob, values in c.knobs.items()}) for c in contenders]
    if not search:
        return firsts[0]
    return min((_climb(first, clients) for first in firsts), key=lambda found: found[0])[1]


def _climb(entry: Entry, clients: int) -> tuple[float, Entry]:
    fastest = _trial(entry, clients), entry
    for knob, values in entry.contender.knobs.items():
        for value in values[1:]:
            other = Entry(entry.contender, {**fastest[1].tuning, knob: value})
            fastest = min(fastest, (_trial(other, clients), other), key=lambda found: found[0])
    return fastest


def _trial(entry: Entry, clients: int) -> float:
    with entry.start() as side:
        seconds = _runner(side, clients, _TRIAL_S)().seconds
    print(f"  {entry}, {clients} at once: {1000 * seconds:.2f} ms a study", flush=True)
    return seconds


def race(ours: Entry, peer: Entry, clients: int) -> tuple[Standing, Standing]:
    """Both sides stay up, and one is idle while the other is timed."""
    with ours.start() as one, peer.start() as other:
        runs = by_turns(_runner(one, clients, _ROUND_S), _runner(other, clients, _ROUND_S))
    return Standing(str(ours), runs[0]), Standing(str(peer), runs[1])


def by_turns(*sides: Callable[[], Run]) -> list[list[Run]]:
    """Each round reverses the order of the last, so that a drift of the machine favours neither."""
    turns: list[tuple[Callable[[], Run], list[Run]]] = [(side, []) for side in sides]
    for number in range(ROUNDS):
        for side, runs in turns[:: (-1) ** number]:
            runs.append(side())
    return [runs for _, runs in turns]


def _runner(side: Side, clients: int, about_s: float) -> Callable[[], Run]:
    """Warm a side up. A lone study's time is the median, and otherwise the run's over its size."""

    def run(studies: int, clients: int) -> Run:
        bodies = distinct_studies(studies, next(_seeds))
        before = cpu_by_process(side.processes)
        timing = side.post(bodies, clients)
        after = cpu_by_process(side.processes)
        seconds = timing.median_ms / 1000 if clients == 1 else 1 / timing.per_s
        return Run(seconds, {part: (after[part] - before[part]) / studies for part in after})

    run(2 * CLIENTS, CLIENTS)  # which waits for the models to load
    warm_until, usual_s = time.monotonic() + _WARM_S, 1.0
    while time.monotonic() < warm_until:
        usual_s = run(max(20, 3 * clients), clients).seconds
    return lambda: run(max(4 * clients, round(about_s / usual_s)), clients)


def cpu_by_process(processes: Mapping[str, Process]) -> dict[str, float]:
    """CPU seconds so far. A process's descendants are summed, and this one is the clients."""
    spent = {"clients": time.process_time()}
    for name, process in processes.items():
        own = sum(process.family()[0].cpu_times()[:2])
        spent |= {name: own, f"{name}'s children": process.cpu_s() - own}
    return spent
