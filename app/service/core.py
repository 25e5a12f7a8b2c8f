"""The running service, assembled."""

from typing import Self

from app.jobs.dispatch import open_dispatch
from app.jobs.starters import install_starters
from app.service.endings import Endings
from app.service.keys import Keys
from app.service.metrics import Metrics
from app.service.readiness import readiness
from app.service.reads import Reads
from app.service.studies import Studies
from app.service.submissions import Submissions
from app.settings import Settings
from app.store.database import Database


class Service:
    """Analysis, or the line to the workers, runs while this is entered as a context.

    A service that is not entered still stores work, which workers find on their timer.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.database = database = Database(settings)
        endings = Endings(database)
        self.dispatch = open_dispatch(settings, database, endings.announce)
        self.metrics = Metrics(settings, database)
        self.keys = Keys(database)
        self.studies = Studies(settings, database, endings)
        self.submissions = Submissions(settings, database, self.dispatch, endings, self.studies)
        self.reads = Reads(database, self.studies)

    def __enter__(self) -> Self:
        install_starters(self.database)
        self.dispatch.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.dispatch.stop()
        self.database.close()

    def readiness(self) -> dict[str, bool]:
        return readiness(self.settings, self.database, self.dispatch)
