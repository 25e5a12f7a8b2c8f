"""The analysis process. It answers pickled calls on standard input until that closes."""

import gc
import logging
import os
import pickle
import sys
import threading
import time
from collections.abc import Mapping, Sequence

from pydantic_core import to_json

from myopolar.domain.errors import MyopolarError
from myopolar.domain.outcome import Outcome, Result
from myopolar.domain.submission import Submission
from myopolar.inference.bundle import Bundle
from myopolar.inference.pipeline import Pipeline
from myopolar.logs import configure_logs
from myopolar.settings import Device

log = logging.getLogger("myopolar.jobs.sandbox_process")


class _Commands:
    def __init__(self) -> None:
        self._pipelines: dict[str, Pipeline] = {}

    def load(self, files: Mapping[str, bytes], device: Device) -> str | MyopolarError:
        try:
            bundle = Bundle.from_files(files)
            pipeline = self._pipelines[bundle.manifest.kind] = Pipeline(bundle, device)
        except MyopolarError as error:
            log.error("cannot load the bundle: %s", error)  # the parent would log only its type
            return error
        gc.unfreeze()  # the bundle that this one replaces
        gc.collect()
        gc.freeze()
        return pipeline.provider

    def analyse(self, submissions: Sequence[Submission]) -> list[Result]:
        return [_stored(o) for o in self._pipelines[submissions[0].kind].run(submissions)]


def _stored(outcome: Outcome) -> Result:
    report, display = outcome.report, outcome.display
    return Result(
        status=outcome.status,
        reason=outcome.reason and outcome.reason.replace("\0", ""),
        abnormal=report.abnormal.positive if report else None,
        report=to_json(report) if report else None,
        display=to_json(display) if display else None,
        verdict=report.verdict if report else None,
    )


def _end_with(parent: int) -> None:
    """An analysis that hangs would not notice that its input has closed."""
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(1)


def main() -> None:
    """Serve the parent. Any fault ends the process, which the parent takes as a lost batch."""
    configure_logs()
    threading.Thread(target=_end_with, args=(os.getppid(),), daemon=True).start()
    # Answers get a private descriptor, so that a library that prints cannot corrupt them.
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    calls = _Commands()
    try:
        while True:
            name, arguments = pickle.load(sys.stdin.buffer)
            pickle.dump(getattr(calls, name)(*arguments), answers, pickle.HIGHEST_PROTOCOL)
            answers.flush()
    except (EOFError, BrokenPipeError, pickle.UnpicklingError):
        pass  # the parent has gone, perhaps in the middle of a call
    except Exception:
        log.exception("analysis crashed")
        sys.exit(1)


if __name__ == "__main__":
    main()
