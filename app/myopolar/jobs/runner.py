"""A worker's engine: assembly, analysis, delivery, drift and retention.

There are two analysis loops, so that small studies never wait behind large ones.
"""

import logging
import os
import socket
import threading
from collections.abc import Callable

from myopolar.inference.runtime import CPU
from myopolar.jobs.analysis_loop import AnalysisLoop, Announce
from myopolar.jobs.assembly.reconciling import assemble_next
from myopolar.jobs.chores import Chores, delivery_chores
from myopolar.jobs.drift import DriftCounter
from myopolar.jobs.retention import LedgerKeeper, Sweeper, erase_expired
from myopolar.jobs.worker_metrics import WorkerMetrics
from myopolar.settings import Settings
from myopolar.store import bundles, queue, workers
from myopolar.store.bundles import install_starters
from myopolar.store.database import Database
from myopolar.store.workers import Heartbeat

log = logging.getLogger(__name__)


class Runner:
    """Works through the queue on its own timer. `wake` only makes it look sooner."""

    def __init__(self, settings: Settings, database: Database, announce: Announce) -> None:
        self._settings = settings
        self._database = database
        self._chores = Chores()
        self._name = f"{socket.gethostname()}:{os.getpid()}"
        self._tick_s = min(settings.lease_s, settings.deadline_s) / 5
        self._stopping = threading.Event()
        self._metrics = WorkerMetrics(self._name)
        self._loops = {
            alone: AnalysisLoop(alone, settings, database, announce, self._metrics)
            for alone in (False, True)
        }

    def start(self) -> None:
        """Load the active bundle, so that a wrong device fails now, and begin."""
        keeper = LedgerKeeper(self._database)
        keeper()
        install_starters(self._database)
        with self._database.read() as connection:
            active = bundles.active(connection)
        batch_loop = self._loops[False]
        try:
            batch_loop.prepare("perfusion", active["perfusion"].sha256)
            if batch_loop.sandbox.provider != CPU:  # MRI needs kernels that maps do not
                self._loops[True].prepare("mde", active["mde"].sha256)
        except Exception:
            for loop in self._loops.values():
                loop.sandbox.close()
            raise
        self._keep_house()
        for loop in self._loops.values():
            loop.start()
        # Apart, because a database that hangs must not put off a deadline.
        erasing = self._apply_retention, keeper, Sweeper(self._database, self._stopping)
        for chore in (self._keep_house, self._enforce_deadlines, *erasing):
            threading.Thread(target=self._repeat, args=(chore,), daemon=True).start()
        deliveries = delivery_chores(self._settings, self._database)
        self._chores.start([self._assemble, *deliveries, DriftCounter(self._database)])
        log.info("worker ready", extra={"facts": {"provider": batch_loop.sandbox.provider}})

    def wake(self, alone: bool) -> None:
        self._loops[alone].bell.set()

    def readiness(self) -> dict[str, bool]:
        return {}

    def stop(self) -> None:
        self._stopping.set()
        self._chores.stop()
        for loop in self._loops.values():
            loop.stop()
        try:
            with self._database.write() as connection:
                workers.leave(connection, self._name)
        except Exception:
            log.exception("could not sign off")

    def _repeat(self, chore: Callable[[], None]) -> None:
        while not self._stopping.wait(self._tick_s):
            try:
                chore()
            except Exception:
                log.exception("housekeeping failed")

    def _assemble(self) -> bool:
        if found := assemble_next(self._settings, self._database):
            self.wake(True)
        return found

    def _enforce_deadlines(self) -> None:
        for loop in self._loops.values():
            loop.sandbox.enforce_deadline()

    def _apply_retention(self) -> None:
        if self._settings.retention_days:
            erase_expired(self._database, self._settings.retention_days)

    def _keep_house(self) -> None:
        for loop in self._loops.values():
            loop.renew_lease()
        batch_loop = self._loops[False]
        with self._database.write() as connection:
            recovered = queue.recover(connection)
            if not any(loop.unloaded for loop in self._loops.values()):
                heartbeat = Heartbeat(self._name, batch_loop.sandbox.provider, self._metrics.text())
                workers.beat(connection, heartbeat)
        if recovered:
            log.warning("took back expired leases", extra={"facts": {"studies": recovered}})
