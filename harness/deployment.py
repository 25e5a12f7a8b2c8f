"""myopolar as an operator runs it: the real commands, in their own processes."""

import os
import subprocess
import sys
from pathlib import Path
from typing import Self

from harness.processes import Process, free_port, listens

PROGRAMS = Path(sys.executable).parent


class Deployment:
    """The service, with Celery workers if the settings name a broker.

    `settings` are lower-case names of `MYOPOLAR_` variables; the caller's own are ignored.
    """

    def __init__(self, folder: Path, workers: int = 1, **settings: object) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.settings = {"data_dir": folder / "data", **settings}
        self.env = {k: v for k, v in os.environ.items() if not k.startswith("MYOPOLAR_")}
        self.env |= {f"MYOPOLAR_{name.upper()}": str(v) for name, v in self.settings.items()}
        self.port = port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        serve = [str(PROGRAMS / "myopolar"), "serve", "--port", str(port)]
        self.api = Process(serve, folder / "api.log", lambda: listens(port), self.env)
        self.workers = [self._worker(n) for n in range(workers if "broker_url" in settings else 0)]

    def __enter__(self) -> Self:
        self._started: list[Process] = []
        try:
            for process in (self.api, *self.workers):
                self._started.append(process.start(wait=False))
            for process in self._started:
                process.wait_until_up()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for process in self._started:
            process.stop()

    def run(self, *arguments: str | Path) -> str:
        """Run `myopolar` with this deployment's settings, and return what it printed."""
        done = subprocess.run(
            [PROGRAMS / "myopolar", *arguments], env=self.env, capture_output=True, text=True
        )
        if done.returncode:
            raise RuntimeError(done.stderr)
        return done.stdout.strip()

    def logs(self) -> str:
        """All that the service and its workers have written."""
        return "".join(process.log.read_text() for process in (self.api, *self.workers))

    def _worker(self, number: int) -> Process:
        log = self.folder / f"worker-{number}.log"
        command = [str(PROGRAMS / "myopolar"), "worker", "-n", f"worker-{number}"]
        return Process(command, log, lambda: "worker ready" in log.read_text(), self.env)
