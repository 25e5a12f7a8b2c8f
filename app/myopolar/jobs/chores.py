"""Work that is polled for, each kind in a thread. Any number of processes may do it at once."""

import logging
import threading
from collections.abc import Callable, Sequence
from functools import partial

from myopolar.jobs.analysis_loop import POLL_S
from myopolar.settings import Settings
from myopolar.store.database import Database

log = logging.getLogger(__name__)

Chore = Callable[[], bool]  # does one piece of work, and says whether there was any


def delivery_chores(settings: Settings, database: Database) -> list[Chore]:
    """One for each destination in these settings, so that one that is down delays no other."""
    if not settings.destinations:
        return []
    from myopolar.jobs.delivery.attempts import deliver_next  # most of a second of imports

    return [partial(deliver_next, settings, database, name) for name in settings.destinations]


class Chores:
    """Repeats each chore from `start` until `stop`."""

    def __init__(self) -> None:
        self._stopping = threading.Event()
        self._threads: list[threading.Thread] = []

    def start(self, chores: Sequence[Chore]) -> None:
        self._threads = [
            threading.Thread(target=self._repeat, args=(c,), daemon=True) for c in chores
        ]
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        self._stopping.set()
        for thread in self._threads:
            thread.join(timeout=2)  # what is cut short is taken up again when its lease ends

    def _repeat(self, chore: Chore) -> None:
        while not self._stopping.is_set():
            try:
                if not chore():
                    self._stopping.wait(POLL_S)
            except Exception:
                log.exception("a chore failed")
                self._stopping.wait(2 * POLL_S)
