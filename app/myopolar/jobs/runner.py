"""A worker's engine: assembly, analysis, delivery, drift and retention.

Small studies have analysis loops of their own, so that they never wait behind large ones.
"""

import logging
import os
import socket
import threading
from collections.abc import Callable

from myopolar.inference.runtime import CPU
from myopolar.jobs.analysis_loop import POLL_S, AnalysisLoops, Announce
from myopolar.jobs.assembly.reconciling import assemble_next
from myopolar.jobs.capacity import analysis_processes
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
        count = analysis_processes(settings)
        self._kinds = {
            alone: AnalysisLoops(alone, count, settings, database, announce, self._metrics)
            for alone in (False, True)
        }
        self._loops = [loop for loops in self._kinds.values() for loop in loops.each]

    def start(self) -> None:
        """Load the active bundle, so that a wrong device fails now, and begin."""
        keeper = LedgerKeeper(self._database)
        keeper()
        install_starters(self._database)
        with self._database.read() as connection:
            active = bundles.active(connection)
        batch_loop = self._loops[0]
        try:
            batch_loop.prepare("perfusion", active["perfusion"].sha256)
            if batch_loop.sandbox.provider != CPU:  # MRI needs kernels that maps do not
                self._kinds[True].each[0].prepare("mde", active["mde"].sha256)
        except Exception:
            for loop in self._loops:
                loop.sandbox.close()
            raise
        self._keep_house()
        for loop in self._loops:
            loop.start()
        sweeper = Sweeper(self._database, self._stopping)
        for chore in (self._keep_house, self._apply_retention, keeper, sweeper):
            threading.Thread(target=self._repeat, args=(chore,), daemon=True).start()
        threading.Thread(target=self._watch_loops, daemon=True).start()
        deliveries = delivery_chores(self._settings, self._database)
        self._chores.start([self._assemble, *deliveries, DriftCounter(self._database)])
        facts = {"provider": batch_loop.sandbox.provider, "processes": len(self._kinds[True].each)}
        log.info("worker ready", extra={"facts": facts})

    def wake(self, alone: bool) -> None:
        self._kinds[alone].wake()

    def readiness(self) -> dict[str, bool]:
        return {}

    def stop(self) -> None:
        self._stopping.set()
        self._chores.stop()
        for loop in self._loops:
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

    def _watch_loops(self) -> None:
        """Touches no database, since one that hangs must not put off a deadline."""
        while True:
            for loops in self._kinds.values():
                loops.wake()
            for loop in self._loops:
                loop.sandbox.enforce_deadline()
            if self._stopping.wait(min(POLL_S, self._tick_s)):
                return

    def _apply_retention(self) -> None:
        if self._settings.retention_days:
            erase_expired(self._database, self._settings.retention_days)

    def _keep_house(self) -> None:
        for loop in self._loops:
            loop.renew_lease()
        batch_loop = self._loops[0]
        with self._database.write() as connection:
            recovered = queue.recover(connection)
            if not any(loop.unloaded for loop in self._loops):
                heartbeat = Heartbeat(self._name, batch_loop.sandbox.provider, self._metrics.text())
                workers.beat(connection, heartbeat)
        if recovered:
            log.warning("took back expired leases", extra={"facts": {"studies": recovered}})
