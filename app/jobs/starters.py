"""The shipped bundles, which are active until an operator chooses others."""

from app.inference.bundle import STARTERS, Bundle
from app.store import bundles
from app.store.database import Database


def install_starters(database: Database) -> None:
    """Activate this release's starter for each kind of study that has no chosen bundle."""
    starters = [Bundle.read(folder) for folder in STARTERS.values()]
    with database.write() as connection:
        active = bundles.active(connection)
        for starter in starters:
            current = active.get(starter.manifest.kind)
            if current is None or not (current.chosen or current.sha256 == starter.sha256):
                bundles.activate(connection, starter, chosen=False)
