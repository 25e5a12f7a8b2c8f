"""The chores of a running service. Any number of replicas may do them at once."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from myopolar.jobs.analysis_loop import POLL_S
from myopolar.service.core import Service
from myopolar.service.pairing import Pairing
from myopolar.store import deliveries

log = logging.getLogger(__name__)


@contextmanager
def running(service: Service) -> Iterator[None]:
    """Close quiet studies and deliver results. Enter it before the service starts analysing."""
    names = service.settings.destinations.keys()
    with service.database.write() as connection:
        deliveries.set_destinations(connection, names)
    chores: list[Callable[[], bool]] = [Pairing(service).close_next]
    if names:
        from myopolar.jobs.delivery.attempts import deliver_next  # most of a second of imports

        chores += [
            partial(deliver_next, service.settings, service.database, name) for name in names
        ]
    stopping = threading.Event()
    threads = [threading.Thread(target=_repeat, args=(c, stopping), daemon=True) for c in chores]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stopping.set()
        for thread in threads:
            thread.join(timeout=2)  # what is cut short is taken up again when its lease ends


def _repeat(chore: Callable[[], bool], stopping: threading.Event) -> None:
    while not stopping.is_set():
        try:
            if not chore():
                stopping.wait(POLL_S)
        except Exception:
            log.exception("a chore failed")
            stopping.wait(2 * POLL_S)
