"""A 200 MB export through the API until its report is stored, and through `myopolar classify`."""

import os
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

from benchmarks.speed.commands import export
from benchmarks.speed.peers.race import Run, Standing, by_turns, cpu_by_process
from benchmarks.speed.service import embedded
from harness.deployment import PROGRAMS

_MEGABYTES = 200


def race_export() -> tuple[Standing, Standing]:
    """The service is warm, and the command starts afresh as it does for its user."""
    with TemporaryDirectory() as folder, embedded() as target:
        path = Path(folder, "export.zip")
        client = httpx.Client(base_url=target.deployment.url, headers=target.headers, timeout=99)

        def upload() -> Run:
            export(path, _MEGABYTES)  # with new UIDs
            before, started = cpu_by_process(target.processes), time.perf_counter()
            with path.open("rb") as file:
                answer = client.post("/classify?wait=60", files={"files": file})
            seconds, after = time.perf_counter() - started, cpu_by_process(target.processes)
            if answer.json().get("status") != "done":
                raise RuntimeError(answer.text[:500])
            return Run(seconds, {part: after[part] - before[part] for part in after})

        def command() -> Run:
            before, started = sum(os.times()[2:4]), time.perf_counter()
            classify = (PROGRAMS / "myopolar", "classify", path)
            subprocess.run(classify, check=True, stdout=subprocess.DEVNULL)
            return Run(time.perf_counter() - started, {"command": sum(os.times()[2:4]) - before})

        upload()
        uploads, commands = by_turns(upload, command)
    return Standing("myopolar on SQLite", uploads), Standing("`myopolar classify`", commands)
