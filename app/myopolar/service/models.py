"""Choosing the active bundle. Workers take it up with their next batch."""

from myopolar.domain.caller import OPERATOR
from myopolar.domain.errors import ConflictError, NotFoundError
from myopolar.domain.submission import Kind
from myopolar.inference.bundle import STARTERS, Bundle
from myopolar.inference.pipeline import Pipeline
from myopolar.store import audit, bundles
from myopolar.store.bundles import install_starters
from myopolar.store.database import Database

_SHORTEST_HASH = 8


class Models:
    """Every bundle that was ever active stays in the database."""

    def __init__(self, database: Database) -> None:
        self._database = database
        install_starters(database)

    def history(self) -> list[bundles.Activation]:
        """Newest first, so the first of each kind is the active one."""
        with self._database.read() as connection:
            return bundles.history(connection)

    def stored(self, sha256_start: str) -> Bundle:
        """A bundle that was active before, by the start of its hash."""
        hashes = {a.sha256 for a in self.history() if a.sha256.startswith(sha256_start)}
        if len(hashes) != 1 or len(sha256_start) < _SHORTEST_HASH:
            raise NotFoundError(
                f"{sha256_start} is neither a folder nor the hash of one stored bundle. "
                "`myopolar models list` shows those."
            )
        with self._database.read() as connection:
            return bundles.load(connection, hashes.pop())

    def use(self, bundle: Bundle) -> None:
        """Verify a bundle and make it the active one of its kind."""
        verify(bundle)
        starter = STARTERS.get(bundle.manifest.kind)
        # Going back to the starter also goes back to following new releases' starters.
        chosen = starter is None or Bundle.read(starter).sha256 != bundle.sha256
        with self._database.write() as connection:
            bundles.activate(connection, bundle, chosen)
            audit.record(connection, audit.Entry(OPERATOR.name, "use bundle", bundle.sha256))

    def previous(self, kind: Kind | None = None) -> Bundle:
        """The bundle that the active one replaced: by default, of the kind last chosen."""
        history = self.history()
        kind = kind or next((used.kind for used in history if used.chosen), "perfusion")
        hashes = list(dict.fromkeys(used.sha256 for used in history if used.kind == kind))
        if len(hashes) < 2:
            raise ConflictError(f"No other {kind} bundle has been active here.")
        return self.stored(hashes[1])


def verify(bundle: Bundle) -> None:
    """Refuse a bundle whose networks do not load. Reading it has checked its checksums."""
    Pipeline(bundle, "cpu")
