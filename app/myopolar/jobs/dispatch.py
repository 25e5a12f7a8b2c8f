"""How the service tells workers of new studies and hears of ended ones.

This is all that differs between the two set-ups. Both messages are hints: each side also looks
at the database on a timer.
"""

from typing import Protocol

from myopolar.jobs.analysis_loop import Announce
from myopolar.jobs.runner import Runner
from myopolar.settings import Settings
from myopolar.store.database import Database


class Dispatch(Protocol):
    """The service's line to its workers."""

    def start(self) -> None: ...

    def wake(self, alone: bool) -> None:
        """Never blocks and never fails."""

    def readiness(self) -> dict[str, bool]:
        """The parts that this line needs, and whether each is there."""

    def stop(self) -> None: ...


def open_dispatch(settings: Settings, database: Database, announce: Announce) -> Dispatch:
    """Celery when a broker is set, and otherwise a runner inside this process."""
    if settings.broker_url is None:
        return Runner(settings, database, announce)
    from myopolar.jobs.broker import Broker, CeleryDispatch

    return CeleryDispatch(Broker(settings), announce)
