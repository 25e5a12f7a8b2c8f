"""The Celery application, which `myopolar worker` runs."""

import logging
from typing import Any

from celery import bootsteps, signals

from myopolar.domain.errors import MyopolarError
from myopolar.jobs.broker import WAKE_TASK, Broker
from myopolar.jobs.runner import Runner
from myopolar.logs import configure_logs
from myopolar.settings import load_settings
from myopolar.store.database import Database
from myopolar.store.restoring import catch_up

_settings = load_settings()
_broker = Broker(_settings)
app = _broker.celery


class RunnerStep(bootsteps.StartStopStep):  # type: ignore[misc]
    """Runs the analysis loops for as long as the worker lives, whether or not the broker does."""

    runner: Runner | None = None

    def start(self, _worker: object) -> None:
        try:
            # Otherwise a forgotten URL would leave it ready, on an empty database of its own.
            database = Database(_settings, create=_settings.database_url is not None)
            catch_up(database)
            runner = Runner(_settings, database, _broker.announce)
            runner.start()
        except MyopolarError as error:
            logging.getLogger(__name__).critical("cannot start: %s", error)
            raise SystemExit(1) from None
        RunnerStep.runner = runner

    def stop(self, _worker: object) -> None:
        if runner := RunnerStep.runner:
            RunnerStep.runner = None
            runner.stop()

    terminate = stop


def wake(alone: bool) -> None:
    """Make an analysis loop look at the queue now."""
    if runner := RunnerStep.runner:
        runner.wake(alone)


def _use_our_logs(**_: Any) -> None:
    configure_logs()


def _keep_tasks_beside_the_runner(sender: Any, **_: Any) -> None:
    # In a forked pool, `wake` would ring a bell that no loop hears.
    sender.pool_cls = "solo"


app.task(name=WAKE_TASK)(wake)
app.steps["worker"].add(RunnerStep)
signals.setup_logging.connect(_use_our_logs)
signals.worker_init.connect(_keep_tasks_beside_the_runner)
