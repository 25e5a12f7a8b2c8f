"""Whether a study sent now would be stored and analysed."""

from app.domain.errors import UnavailableError
from app.jobs.dispatch import Dispatch
from app.settings import Settings
from app.store import bundles, workers
from app.store.database import Database


def readiness(settings: Settings, database: Database, dispatch: Dispatch) -> dict[str, bool]:
    """Each part that the service needs, and whether it is there."""
    parts = dict.fromkeys(("database", "bundle", "workers"), False)
    try:
        with database.read() as connection:
            parts["bundle"] = "perfusion" in bundles.active(connection)
            parts["workers"] = bool(workers.alive(connection, within_s=settings.lease_s))
            parts["database"] = True
    except UnavailableError:
        pass
    return parts | dispatch.readiness()
