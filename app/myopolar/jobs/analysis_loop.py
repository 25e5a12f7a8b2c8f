"""Loops of claim, analyse, save, each with an analysis process of its own."""

import logging
import threading
import time
from collections.abc import Callable, Sequence

from myopolar.domain.errors import UnavailableError
from myopolar.domain.outcome import Result
from myopolar.domain.submission import Kind
from myopolar.inference.bundle import Bundle
from myopolar.jobs.sandbox import AnalysisLostError, Sandbox
from myopolar.jobs.worker_metrics import WorkerMetrics
from myopolar.settings import Settings
from myopolar.store import bundles, queue
from myopolar.store.database import Database

log = logging.getLogger(__name__)

POLL_S = 0.5  # how long a lost wake-up message can delay a study
_RELOAD_S = 10  # between tries of a bundle that did not load
_IDLE_S = 300  # after which a spare loop gives back its process's memory
_BATCH_S = 0.07  # what would take longer is shared with other loops
_LEAST_BATCH = 8  # with fewer, the trips to the database cost more than another core gains

Announce = Callable[[Sequence[str]], None]


class AnalysisLoops:
    """The loops that take either batches of small studies or, if `alone`, others singly.

    The first does all that it can keep up with, so the others start no process until it cannot.
    """

    def __init__(
        self,
        alone: bool,
        count: int,
        settings: Settings,
        database: Database,
        announce: Announce,
        metrics: WorkerMetrics,
    ) -> None:
        self.alone = alone
        self.settings = settings
        self.database = database
        self.announce = announce
        self.metrics = metrics
        self._study_s = 0.001  # in the last batch
        self.each = [AnalysisLoop(self, spare=number > 0) for number in range(count)]

    def wake(self) -> None:
        """If all are busy, each looks at the queue again as soon as it can."""
        for loop in [loop for loop in self.each if not loop.busy][:1] or self.each:
            loop.bell.set()

    @property
    def batch_size(self) -> int:
        """A power of two, since each size is a statement for the database to plan."""
        if self.alone:
            return 1
        size = queue.BATCH_SIZE
        while len(self.each) > 1 and size > _LEAST_BATCH and size * self._study_s > _BATCH_S:
            size //= 2
        return size

    def timed(self, studies: int, seconds: float) -> None:
        """One slow batch changes little."""
        self._study_s = min(seconds / studies, 2 * self._study_s)


class AnalysisLoop(threading.Thread):
    """Looks at the queue when its bell rings, and otherwise seldom."""

    def __init__(self, loops: AnalysisLoops, spare: bool) -> None:
        super().__init__(name="lone loop" if loops.alone else "batch loop", daemon=True)
        self._loops = loops
        self._spare = spare
        self._lease_s = loops.settings.lease_s
        self._database = loops.database
        self._metrics = loops.metrics
        self._stopping = threading.Event()
        self._claim: queue.Claim | None = None
        self.busy = False  # it has claimed all that it may, so new studies go to another loop
        self.bell = threading.Event()
        self.sandbox = Sandbox(loops.settings)
        self.unloaded: dict[Kind, str] = {}  # bundles that failed to load, whose studies wait
        self._reload_at = self._worked_at = 0.0

    def run(self) -> None:
        more = False
        while not self._stopping.is_set():
            if self._spare and time.monotonic() > self._worked_at + _IDLE_S:
                self.sandbox.close()
            if not more:
                self.bell.wait(POLL_S if self.unloaded else _IDLE_S)
            self.bell.clear()
            try:
                more = not self._stopping.is_set() and self._take_a_turn()
            except Exception:
                log.exception("could not take work")
                self._stopping.wait(2 * POLL_S)
        self.sandbox.close()

    def stop(self) -> None:
        """Abandon the batch in hand, which goes back to the queue."""
        self._stopping.set()
        self.bell.set()
        self.sandbox.kill()
        self.join(timeout=10)

    def renew_lease(self) -> None:
        if claim := self._claim:
            with self._database.write() as connection:
                queue.renew(connection, claim, self._lease_s)

    def prepare(self, kind: Kind, sha256: str) -> None:
        """Load a bundle into this loop's analysis process."""
        try:
            self.sandbox.prepare(kind, sha256, self._bundle)
        except Exception:
            self.unloaded = self.unloaded | {kind: sha256}
            self._reload_at = time.monotonic() + _RELOAD_S
            raise

    def _take_a_turn(self) -> bool:
        most = self._loops.batch_size
        with self._database.write_unsynced() as connection:
            if self.unloaded:  # unless it has since been replaced
                active = {one.sha256 for one in bundles.active(connection).values()}
                self.unloaded = {k: sha for k, sha in self.unloaded.items() if sha in active}
            claim = queue.claim(connection, self._loops.alone, self._lease_s, self.unloaded, most)
        if not claim.jobs:
            self._reload()
            return False
        full = len(claim.jobs) == most
        self._claim, self.busy = claim, full
        try:
            if full:
                self._loops.wake()
            self._work(claim)
        finally:
            self._claim, self.busy, self._worked_at = None, False, time.monotonic()
        return full

    def _reload(self) -> None:
        """Only when idle, since a failing GPU can take minutes to say so."""
        if time.monotonic() > self._reload_at:
            for kind, sha256 in self.unloaded.items():
                self.prepare(kind, sha256)
            self.unloaded = {}

    def _work(self, claim: queue.Claim) -> None:
        first = claim.jobs[0]  # only perfusion maps are batched, so one bundle serves them all
        try:
            self.prepare(first.kind, first.bundle_sha256)
            submissions = queue.submissions(self._database, claim)
        except Exception:
            with self._database.write() as connection:
                queue.release(connection, claim)
            raise
        study_ids = [job.study_id for job in claim.jobs]
        self._metrics.started(claim.jobs)
        started = time.monotonic()
        try:
            with self._metrics.timing("analysis"):
                results = self.sandbox.analyse(submissions)
        except AnalysisLostError:
            self._metrics.lost()
            log.warning("batch lost", extra={"facts": {"studies": study_ids}})
            with self._database.write() as connection:
                (queue.release if self._stopping.is_set() else queue.lose)(connection, claim)
            self._loops.announce(study_ids)
        else:
            self.busy = False  # before the caller hears, whose next study should come here
            self._loops.timed(len(results), time.monotonic() - started)
            with self._metrics.timing("save"):
                saved = self._save(claim, results)
            self._loops.announce(study_ids)
            if saved:
                self._metrics.ended(claim.jobs, results)

    def _save(self, claim: queue.Claim, results: Sequence[Result]) -> int:
        # A database restart should not cost the work; the token makes trying again harmless.
        give_up = time.monotonic() + self._lease_s
        while True:
            try:
                with self._database.write_once() as connection:
                    return queue.save(connection, claim, results)
            except UnavailableError:
                if time.monotonic() > give_up or self._stopping.wait(POLL_S):
                    raise

    def _bundle(self, sha256: str) -> Bundle:
        with self._database.read() as connection:
            return bundles.load(connection, sha256)
