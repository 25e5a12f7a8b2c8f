"""One loop of claim, analyse, save."""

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

Announce = Callable[[Sequence[str]], None]


class AnalysisLoop(threading.Thread):
    """Takes either batches of small studies or, if `alone`, large and suspect ones singly."""

    def __init__(
        self,
        alone: bool,
        settings: Settings,
        database: Database,
        announce: Announce,
        metrics: WorkerMetrics,
    ) -> None:
        super().__init__(name="lone loop" if alone else "batch loop", daemon=True)
        self._alone = alone
        self._lease_s = settings.lease_s
        self._database = database
        self._announce = announce
        self._metrics = metrics
        self._stopping = threading.Event()
        self._claim: queue.Claim | None = None
        self.bell = threading.Event()
        self.sandbox = Sandbox(settings)
        self.unloaded: dict[Kind, str] = {}  # bundles that failed to load, whose studies wait
        self._reload_at = 0.0

    def run(self) -> None:
        while not self._stopping.is_set():
            self.bell.clear()
            try:
                more = self._take_a_turn()
            except Exception:
                log.exception("could not take work")
                self._stopping.wait(2 * POLL_S)
            else:
                if not more:
                    self.bell.wait(POLL_S)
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
        with self._database.write() as connection:
            if self.unloaded:  # unless it has since been replaced
                active = {one.sha256 for one in bundles.active(connection).values()}
                self.unloaded = {k: sha for k, sha in self.unloaded.items() if sha in active}
            claim = queue.claim(connection, self._alone, self._lease_s, self.unloaded)
        if not claim.jobs:
            self._reload()
            return False
        self._claim = claim
        try:
            self._work(claim)
        finally:
            self._claim = None
        return self._alone or len(claim.jobs) == queue.BATCH_SIZE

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
            with self._database.read() as connection:
                submissions = queue.submissions(connection, claim)
        except Exception:
            with self._database.write() as connection:
                queue.release(connection, claim)
            raise
        study_ids = [job.study_id for job in claim.jobs]
        self._metrics.started(claim.jobs)
        try:
            with self._metrics.timing("analysis"):
                results = self.sandbox.analyse(submissions)
        except AnalysisLostError:
            self._metrics.lost()
            log.warning("batch lost", extra={"facts": {"studies": study_ids}})
            with self._database.write() as connection:
                (queue.release if self._stopping.is_set() else queue.lose)(connection, claim)
        else:
            with self._metrics.timing("save"):
                saved = self._save(claim, results)
            if saved:
                self._metrics.ended(claim.jobs, results)
        self._announce(study_ids)

    def _save(self, claim: queue.Claim, results: Sequence[Result]) -> int:
        # A database restart should not cost the work; the token makes trying again harmless.
        give_up = time.monotonic() + self._lease_s
        while True:
            try:
                with self._database.write() as connection:
                    return queue.save(connection, claim, results)
            except UnavailableError:
                if time.monotonic() > give_up or self._stopping.wait(POLL_S):
                    raise

    def _bundle(self, sha256: str) -> Bundle:
        with self._database.read() as connection:
            return bundles.load(connection, sha256)
