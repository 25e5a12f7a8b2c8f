"""Model bundles by hash, and which one is active for each kind of study."""

from dataclasses import dataclass
from datetime import datetime
from io import BytesIO
from zipfile import ZipFile

from sqlalchemy import Connection, select

from myopolar.domain.submission import Kind
from myopolar.inference.bundle import STARTERS, Bundle
from myopolar.store.columns import now
from myopolar.store.database import Database, upsert
from myopolar.store.tables import activations, bundles


@dataclass(frozen=True, slots=True)
class Activation:
    """A bundle coming into force."""

    kind: Kind
    name: str
    version: str
    sha256: str
    at: datetime
    chosen: bool


def activate(connection: Connection, bundle: Bundle, chosen: bool) -> None:
    """Keep the bundle and make it the active one of its kind."""
    buffer = BytesIO()
    with ZipFile(buffer, "w") as archive:
        for name, data in bundle.files.items():
            archive.writestr(name, data)
    manifest = bundle.manifest
    row = {"sha256": bundle.sha256, "kind": manifest.kind}
    connection.execute(
        upsert(connection, bundles).on_conflict_do_nothing(),
        row | {"name": manifest.name, "version": manifest.version, "archive": buffer.getvalue()},
    )
    connection.execute(activations.insert().values(**row, at=now(), chosen=chosen))


def history(connection: Connection) -> list[Activation]:
    """Every activation, newest first."""
    query = (
        select(*bundles.c["kind", "name", "version", "sha256"], *activations.c["at", "chosen"])
        .join_from(activations, bundles)
        .order_by(activations.c.id.desc())
    )
    return [Activation(*row) for row in connection.execute(query)]


def active(connection: Connection) -> dict[Kind, Activation]:
    """The activation in force for each kind of study."""
    return {activation.kind: activation for activation in reversed(history(connection))}


def load(connection: Connection, sha256: str) -> Bundle:
    """A stored bundle, verified again."""
    query = select(bundles.c.archive).where(bundles.c.sha256 == sha256)
    with ZipFile(BytesIO(connection.execute(query).scalar_one())) as archive:
        return Bundle.from_files({name: archive.read(name) for name in archive.namelist()})


def install_starters(database: Database) -> None:
    """Activate this release's starter for each kind of study that has no chosen bundle."""
    starters = [Bundle.read(folder) for folder in STARTERS.values()]
    with database.write() as connection:
        in_force = active(connection)
        for starter in starters:
            current = in_force.get(starter.manifest.kind)
            if current is None or not (current.chosen or current.sha256 == starter.sha256):
                activate(connection, starter, chosen=False)
