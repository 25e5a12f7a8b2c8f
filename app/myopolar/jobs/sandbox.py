"""The parent's handle on an analysis process, which may crash or be killed at any time.

`multiprocessing` would start it within reach of Ctrl-C and importing from the working folder, and
would copy each upload on both sides of its pipe. A pickle that is streamed copies none.
"""

import os
import pickle
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from myopolar.domain.errors import MyopolarError
from myopolar.domain.outcome import Result
from myopolar.domain.submission import Kind, Submission
from myopolar.inference.bundle import Bundle
from myopolar.settings import Settings

_LOAD_DEADLINE_S = 300
# Workers scale by processes; threads inside each would only fight over the cores.
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


class AnalysisLostError(Exception):
    """The process died before it answered."""


class Sandbox:
    """Starts its process on first use, and again after each death."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._process: subprocess.Popen[bytes] | None = None
        self._loaded: dict[Kind, str] = {}
        self._deadline = float("inf")
        self.provider = ""

    def prepare(self, kind: Kind, sha256: str, fetch: Callable[[str], Bundle]) -> None:
        """Have a live process that holds this bundle."""
        if self._process is None or self._process.poll() is not None:
            self.close()
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "myopolar.jobs.sandbox_process"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=_ONE_THREAD | dict(os.environ),
                start_new_session=True,  # Ctrl-C is the parent's to handle
            )
        if self._loaded.get(kind) != sha256:
            files = dict(fetch(sha256).files)
            answer = self._call("load", (files, self._settings.device), _LOAD_DEADLINE_S)
            if isinstance(answer, MyopolarError):
                raise answer
            self._loaded[kind], self.provider = sha256, answer

    def analyse(self, submissions: Sequence[Submission]) -> list[Result]:
        """Analyse submissions of one kind with the bundle last prepared for it."""
        results: list[Result] = self._call("analyse", (submissions,), self._settings.deadline_s)
        return results

    def enforce_deadline(self) -> None:
        """Kill a call that has overrun. Another thread calls this on a timer."""
        if time.monotonic() > self._deadline:
            self.kill()

    def kill(self) -> None:
        """Make the present call, if any, fail."""
        if process := self._process:
            process.kill()

    def close(self) -> None:
        self._loaded.clear()
        if process := self._process:
            self._process = None
            with suppress(BrokenPipeError), process:
                process.kill()

    def _call(self, name: str, arguments: tuple[object, ...], deadline_s: float) -> Any:
        process = self._process
        assert process
        assert process.stdin
        assert process.stdout
        self._deadline = time.monotonic() + deadline_s
        try:
            pickle.dump((name, arguments), process.stdin, pickle.HIGHEST_PROTOCOL)
            process.stdin.flush()
            return pickle.load(process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError) as error:
            self.close()
            raise AnalysisLostError from error
        finally:
            self._deadline = float("inf")
