"""Starting, killing and waiting for server processes."""

import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self, TypeVar

import psutil

T = TypeVar("T")


def free_port() -> int:
    """A loopback port that nothing listens on."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port: int = probe.getsockname()[1]
    return port


def listens(port: int) -> bool:
    """Whether a loopback port accepts connections."""
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def eventually(condition: Callable[[], T | None], timeout_s: float = 90) -> T:
    """The first true value of `condition`."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"{condition} stayed false for {timeout_s} s")
        time.sleep(0.05)
    return value


class Process:
    """A server that can be stopped, killed and started again, with its output in `log`."""

    def __init__(
        self,
        command: Sequence[str | Path],
        log: Path,
        ready: Callable[[], object],
        env: Mapping[str, str] | None = None,
        user: str | None = None,
        stop_signal: int = signal.SIGTERM,
    ) -> None:
        self.log = log
        self.command = command
        self._ready, self._env = ready, env
        self._user, self._stop_signal = user, stop_signal

    def start(self, wait: bool = True) -> Self:
        with self.log.open("ab") as log:
            self._popen = subprocess.Popen(
                self.command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.log.parent,
                env=self._env,
                user=self._user,
                start_new_session=True,
            )
        self.pid = self._popen.pid
        if wait:
            self.wait_until_up()
        return self

    def wait_until_up(self) -> None:
        eventually(self._is_up)

    def stop(self, with_signal: int | None = None) -> None:
        self._popen.send_signal(with_signal or self._stop_signal)
        with suppress(subprocess.TimeoutExpired):
            self._popen.wait(20)
        self.kill()

    def kill(self) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        self._popen.wait()

    def family(self) -> list[psutil.Process]:
        """The process and all its descendants."""
        parent = psutil.Process(self.pid)
        return [parent, *parent.children(recursive=True)]

    def cpu_s(self) -> float:
        """CPU time so far, with that of its descendants."""
        return sum(sum(member.cpu_times()[:4]) for member in self.family())

    def _is_up(self) -> object:
        if self._popen.poll() is not None:
            raise RuntimeError(f"{self.command} ended:\n{self.log.read_text()[-4000:]}")
        return self._ready()
