"""The running service, assembled."""

from contextlib import suppress
from typing import Self

from myopolar.domain.errors import UnavailableError
from myopolar.jobs.chores import Chores, delivery_chores
from myopolar.jobs.dispatch import open_dispatch
from myopolar.service.drift import Drift
from myopolar.service.finals import Finals
from myopolar.service.keys import Keys
from myopolar.service.metrics import Metrics
from myopolar.service.reads import Reads
from myopolar.service.studies import Studies
from myopolar.service.submissions import Submissions
from myopolar.service.waiting import Waiters
from myopolar.settings import Settings
from myopolar.store import bundles, deliveries, incoming_studies, workers
from myopolar.store.bundles import install_starters
from myopolar.store.database import Database
from myopolar.store.restoring import catch_up, keep_ledger


class Service:
    """Analysis, or the line to the workers, runs while this is entered as a context.

    A service that is not entered still stores work, which workers find on their timer.
    """

    def __init__(self, settings: Settings, create: bool = True) -> None:
        self.settings = settings
        self.database = database = Database(settings, create=create)
        catch_up(database)
        waiters = Waiters(database)
        self.dispatch = open_dispatch(settings, database, waiters.announce)
        self._deliveries = Chores()
        self.keys = Keys(database)
        self.studies = Studies(settings, database, waiters)
        self.drift = Drift(database, self.studies)
        self.metrics = Metrics(settings, database, self.drift)
        self.submissions = Submissions(settings, database, self.dispatch, waiters, self.studies)
        self.reads = Reads(database, self.studies)
        self.finals = Finals(database, self.studies)

    def __enter__(self) -> Self:
        with self.database.write() as connection:  # before any result is saved
            deliveries.set_destinations(connection, self.settings.destinations.keys())
            incoming_studies.share_pairing_days(connection, self.settings.pairing_days)
        self.dispatch.start()
        if self.settings.broker_url:  # otherwise its own runner does all this
            keep_ledger(self.database)
            install_starters(self.database)
            # An operator may keep the destinations' secrets from workers.
            self._deliveries.start(delivery_chores(self.settings, self.database))
        return self

    def __exit__(self, *_: object) -> None:
        self._deliveries.stop()
        self.dispatch.stop()
        self.database.close()

    def readiness(self) -> dict[str, bool]:
        """Each part that the service needs, and whether it is there."""
        parts = dict.fromkeys(("database", "bundle", "workers"), False)
        with suppress(UnavailableError), self.database.read() as connection:
            parts["bundle"] = "perfusion" in bundles.active(connection)
            parts["workers"] = bool(workers.alive(connection, within_s=self.settings.lease_s))
            parts["database"] = True
        return parts | self.dispatch.readiness()
