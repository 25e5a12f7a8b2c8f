"""`make bench`: one table of our service beside its peers, on equal work."""

import os
import platform
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

import click
import psutil

from benchmarks.speed.peers import sides
from benchmarks.speed.peers.large_export import race_export
from benchmarks.speed.peers.race import ROUNDS, Contender, Standing, best, race
from benchmarks.speed.service import CLIENTS

_CORES = os.cpu_count() or 1
_WORKERS = sorted({max(1, _CORES // 2), _CORES})


@dataclass(frozen=True)
class Row:
    """`target` bounds ours over the peer's: from below for a rate, and from above for a time."""

    work: str
    unit: Literal["studies/s", "ms", "s"]
    target: float
    run: Callable[[], tuple[Standing, Standing]]

    def figure(self, seconds: float) -> float:
        return {"studies/s": 1 / seconds, "ms": 1000 * seconds, "s": seconds}[self.unit]


def _rows(python: Path, paper: Path, search: bool) -> dict[str, Row]:
    def on_sqlite(bundle: Path | None) -> Contender:
        return Contender("myopolar on SQLite", partial(sides.ours, bundle, 0), {})

    def on_postgres(bundle: Path | None) -> Contender:
        knobs = {"celery_workers": _WORKERS}
        return Contender("myopolar on PostgreSQL", partial(sides.ours, bundle), knobs)

    def usual_stack(**knobs: Sequence[int]) -> Contender:
        return Contender("The usual stack", sides.usual_stack, knobs)

    def model_servers(bundle: Path | None, *batch: int) -> list[Contender]:
        knobs = {"workers": _WORKERS[::-1], "batch": batch}
        return [
            Contender("BentoML", partial(sides.bentoml, python, bundle), knobs),
            Contender(
                "LitServe",
                partial(sides.litserve, python, bundle),
                knobs | {"api_servers": _WORKERS},
            ),
        ]

    def tuned(
        ours: list[Contender], peers: list[Contender], clients: int = CLIENTS
    ) -> Callable[[], tuple[Standing, Standing]]:
        return lambda: race(best(ours, clients, search), best(peers, clients, search), clients)

    loaded = usual_stack(
        workers=(_CORES, _WORKERS[0], 2 * _CORES), api_servers=_WORKERS, prefork=(0, 1)
    )
    alone = usual_stack(workers=(1,), api_servers=(1,), prefork=(0, 1))
    return {
        "stack": Row(
            "Our analysis on the usual stack: FastAPI, a committed row and a Celery task for each "
            "study, PostgreSQL",
            "studies/s",
            3,
            tuned([on_postgres(None)], [loaded]),
        ),
        "lone": Row("The same, a lone study", "ms", 1, tuned([on_postgres(None)], [alone], 1)),
        "server": Row(
            "Our analysis behind the faster of LitServe and BentoML, storing nothing",
            "studies/s",
            1.2,
            tuned([on_sqlite(None), on_postgres(None)], model_servers(None, 32, 8, 1)),
        ),
        "paper": Row(
            "The paper-size bundle, against its exported ONNX with occlusion behind the faster",
            "studies/s",
            2,
            tuned([on_sqlite(paper), on_postgres(paper)], model_servers(paper, 8, 2, 1)),
        ),
        "export": Row(
            "A 200 MB export through the API, against `myopolar classify` on it",
            "s",
            1.2,
            race_export,
        ),
    }


def _line(row: Row, ours: Standing, peer: Standing) -> str:
    mine, theirs = row.figure(ours.seconds), row.figure(peer.seconds)
    ratio, is_rate = mine / theirs, row.unit == "studies/s"
    rounds = [
        row.figure(one.seconds) / row.figure(other.seconds)
        for one, other in zip(ours.runs, peer.runs, strict=True)
    ]
    met = ratio >= row.target if is_rate else ratio <= row.target
    figures = (f"{value:.{0 if is_rate else 1}f} {row.unit}" for value in (mine, theirs))
    cells = (
        row.work,
        *figures,
        f"{ratio:.2f}× ({min(rounds):.2f} to {max(rounds):.2f})",
        f"{'at least' if is_rate else 'at most'} {row.target:g}×: {'met' if met else 'missed'}",
    )
    return f"| {' | '.join(cells)} |"


def _cpu(side: Standing) -> str:
    parts = {part: 1000 * cpu_s for part, cpu_s in side.cpu_s.items()}
    each = ", ".join(f"{part} {ms:.2f}" for part, ms in parts.items() if ms >= 0.005)
    return f"{side.name} | {sum(parts.values()):.2f} | {each}"


def _tables(rows: dict[str, Row], found: dict[str, tuple[Standing, Standing]]) -> Iterator[str]:
    processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    yield (
        f"\n{_CORES} cores ({processor[0] if processor else platform.machine()}), "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, Python {platform.python_version()}. "
        f"Rates are with {CLIENTS} clients, which share the cores. Figures are medians of "
        f"{ROUNDS} rounds, run by turns, and the brackets hold the rounds' range.\n"
    )
    yield "| Equal work | Ours | Peer | Ours / peer | Target |\n|---|---|---|---|---|"
    yield from (_line(rows[name], *pair) for name, pair in found.items())
    yield "\n| Row | Side, at its best tuning | CPU ms a study | By process |\n|---|---|---|---|"
    yield from (f"| `{name}` | {_cpu(side)} |" for name, pair in found.items() for side in pair)


@click.command()
@click.argument(
    "names", nargs=-1, type=click.Choice(["stack", "lone", "server", "paper", "export"])
)
@click.option("--python", type=Path, default=".bench/peers/bin/python", help="The model servers'.")
@click.option("--paper", type=Path, default=".bench/paper", help="The paper-size bundle.")
@click.option("--search/--no-search", default=True, help="Try each tuning, or take the likeliest.")
def main(names: Sequence[str], python: Path, paper: Path, search: bool) -> None:
    """Measure the named rows, or all five. Every study is new, and our commits are synced."""
    rows = _rows(python.absolute(), paper.absolute(), search)
    print(*_tables(rows, {name: rows[name].run() for name in names or rows}), sep="\n")


if __name__ == "__main__":
    main()
