"""Studies that arrive an instance at a time.

    (new) ─instance─▶ receiving ─close─▶ queued ─ ... ─▶ ended ─instance─▶ receiving, a revision on

Whatever changes a incoming first takes `lock` for its patient.
"""

import zlib
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from typing import Any, Literal

from sqlalchemy import ColumnElement, Connection, func, literal, literal_column, select

from myopolar.domain.acquisition import Phase
from myopolar.domain.outcome import Status
from myopolar.domain.patient import Patient
from myopolar.domain.submission import Upload
from myopolar.store import studies as stored
from myopolar.store.columns import now
from myopolar.store.studies import Draft
from myopolar.store.tables import gatherings, instances, reads, revisions, studies, uploads

Pairing = Literal["open", "ambiguous", "alone"]

_g, _i = gatherings.c, instances.c
_LOCKS = 0x67617468


@dataclass(frozen=True, slots=True)
class Arrival:
    """What is noted of an instance beside its file."""

    study_uid: str
    series_uid: str
    sop_instance_uid: str
    usable: bool
    phase: Phase | None
    study_date: date | None
    patient: str  # as JSON
    size: int
    digest: str


@dataclass(slots=True)
class IncomingStudy:
    """A study's latest revision, and what its instances add up to."""

    study_id: str
    owner: str
    revision: int
    status: Status = field(compare=False)  # workers move it on without the lock
    pairing: Pairing
    arrived_at: datetime
    files: int = 0
    size: int = 0
    patients: set[Patient] = field(default_factory=set)
    # Of usable instances alone:
    phases: set[Phase] = field(default_factory=set)
    fresh_phases: set[Phase | None] = field(default_factory=set)  # since the last analysis
    dates: set[date] = field(default_factory=set)

    @property
    def receiving(self) -> bool:
        return self.status == "receiving"

    @property
    def never_analysed(self) -> bool:
        return self.receiving and self.revision == 1

    @property
    def open_revision(self) -> int:
        """The revision that a file arriving now belongs to."""
        return self.revision if self.receiving else self.revision + 1

    @property
    def patient(self) -> Patient:
        """Any one instance's: they all have the same id."""
        return max(self.patients, key=lambda patient: patient.issuer or "")


def lock(connection: Connection, patient_id: str | None) -> None:
    """Take turns with other transactions on this patient. SQLite's writers already do."""
    if connection.dialect.name == "postgresql":
        connection.execute(
            select(func.pg_advisory_xact_lock(_LOCKS, zlib.crc32((patient_id or "").encode()) >> 1))
        )


def one(connection: Connection, study_id: str) -> IncomingStudy | None:
    """A study, if it arrived as instances."""
    return next(iter(_load(connection, studies.c.id == study_id)), None)


def with_study_uid(connection: Connection, owner: str, study_uid: str) -> list[IncomingStudy]:
    """The owner's studies that hold instances of this DICOM study, locked against erasure."""
    holding = select(_i.study_id).where(_i.study_uid == study_uid)
    return _load(connection, studies.c.id.in_(holding), studies.c.owner == owner, hold=True)


def of_patient(
    connection: Connection, incoming: IncomingStudy, hold: bool = False
) -> list[IncomingStudy]:
    """This study, and its owner's others with the same patient id."""
    which = studies.c.id == incoming.study_id
    if patient_id := incoming.patient.id:
        which = studies.c.patient_id == patient_id
    return _load(connection, which, studies.c.owner == incoming.owner, hold=hold)


def ambiguous(connection: Connection) -> list[IncomingStudy]:
    """Studies that had more than one way to be paired, oldest first."""
    return _load(connection, _g.pairing == literal_column("'ambiguous'"))


def begin(connection: Connection, study_id: str) -> None:
    """Note that a stored study arrives as instances."""
    connection.execute(
        gatherings.insert(), {"study_id": study_id, "arrived_at": now(), "pairing": "open"}
    )


def update(connection: Connection, study_id: str, **values: datetime | Pairing | None) -> None:
    """Set any of `arrived_at`, `due_at` and `pairing`."""
    connection.execute(gatherings.update().where(_g.study_id == study_id), values)


def next_due(connection: Connection) -> str | None:
    """The study that has been due for longest."""
    query = select(_g.study_id).where(_g.due_at <= now()).order_by(_g.due_at).limit(1)
    study_id: str | None = connection.scalar(query)
    return study_id


def claim(connection: Connection, study_id: str, lease_s: float) -> bool:
    """Keep other replicas off a due study for a while. False if one was quicker."""
    change = gatherings.update().where(_g.study_id == study_id, _g.due_at <= now())
    return bool(connection.execute(change.values(due_at=now() + timedelta(0, lease_s))).rowcount)


def earlier(connection: Connection, study_id: str, sop_instance_uid: str) -> Arrival | None:
    """What came before under this SOP Instance UID."""
    query = select(*_i[tuple(Arrival.__slots__)]).where(*_instance(study_id, sop_instance_uid))
    row = connection.execute(query).first()
    return Arrival(*row) if row else None


def add(
    connection: Connection, study_id: str, revision: int, arrival: Arrival, file: Upload
) -> None:
    """Keep an instance for this revision and all later ones."""
    stored.add_uploads(connection, study_id, revision, [file])
    row = {name: getattr(arrival, name) for name in Arrival.__slots__}
    connection.execute(instances.insert(), row | {"study_id": study_id, "revision": revision})


def withdraw(connection: Connection, study_id: str, sop_instance_uid: str, name: str) -> bool:
    """Remove an instance, unless a report or an analysis under way rests on it."""
    instance = _instance(study_id, sop_instance_uid)
    relying = select(revisions.c.id).where(
        revisions.c.study_id == _i.study_id,
        revisions.c.revision >= _i.revision,
        revisions.c.status.not_in(("receiving", "failed")),
    )
    if not connection.execute(instances.delete().where(*instance, ~relying.exists())).rowcount:
        return False
    connection.execute(
        uploads.delete().where(uploads.c.study_id == study_id, uploads.c.name == name)
    )
    return True


def request_of(connection: Connection, incoming: IncomingStudy) -> bytes:
    """The JSON of the latest revision."""
    request = connection.scalar(select(revisions.c.request).where(*_latest(incoming)))
    return bytes(request or b"{}")


def close(connection: Connection, incoming: IncomingStudy, draft: Draft) -> None:
    """Queue the open revision, which must be made first if the study has ended."""
    if incoming.receiving:
        queued = {"status": "queued", "created_at": now(), "updated_at": now()}
        content = {"identity": draft.identity_json, "request": draft.submission.request}
        connection.execute(revisions.update().where(*_latest(incoming)), queued | content)
        connection.execute(
            studies.update().where(studies.c.id == incoming.study_id),
            stored.searchable(draft.identity),
        )
    else:
        stored.revise(connection, incoming.study_id, incoming.revision, draft)
    update(connection, incoming.study_id, due_at=None)


def join(connection: Connection, source: IncomingStudy, target: IncomingStudy) -> None:
    """Give the source's files, and any that follow them, to the target's open revision."""
    place: dict[str, Any] = {"study_id": target.study_id, "revision": target.open_revision}
    connection.execute(instances.update().where(_i.study_id == source.study_id), place)
    connection.execute(gatherings.delete().where(_g.study_id == source.study_id))
    update(connection, target.study_id, pairing="open")
    if source.never_analysed:
        for table in (uploads, reads):
            connection.execute(table.update().where(table.c.study_id == source.study_id), place)
        stored.erase(connection, source.study_id)
    else:  # its own reports keep their inputs
        files = select(*map(literal, place.values()), uploads.c.name, uploads.c.data)
        files = files.where(uploads.c.study_id == source.study_id).order_by(uploads.c.id)
        connection.execute(uploads.insert().from_select([*place, "name", "data"], files))


def _instance(study_id: str, sop_instance_uid: str) -> tuple[ColumnElement[bool], ...]:
    return _i.study_id == study_id, _i.sop_instance_uid == sop_instance_uid


def _latest(incoming: IncomingStudy) -> tuple[ColumnElement[bool], ...]:
    return revisions.c.study_id == incoming.study_id, revisions.c.revision == incoming.revision


def _load(
    connection: Connection, *which: ColumnElement[bool], hold: bool = False
) -> list[IncomingStudy]:
    query = select(studies.c.id).join_from(studies, gatherings).where(*which).order_by(studies.c.id)
    ids = connection.scalars(query.with_for_update(of=studies) if hold else query).all()
    if not ids:
        return []
    # Read apart from the locking, which would not see a revision added while it waited.
    heads = (
        query.add_columns(*studies.c["owner", "revision"], revisions.c.status)
        .add_columns(_g.pairing, _g.arrived_at)
        .join(revisions, revisions.c.study_id == studies.c.id)
        .where(studies.c.id.in_(ids), revisions.c.revision == studies.c.revision)
    )
    kinds = _i["study_id", "revision", "patient", "usable", "phase", "study_date"]
    sums = select(*kinds, func.count().label("files"), func.sum(_i.size).label("size"))
    groups = defaultdict(list)
    for row in connection.execute(sums.where(_i.study_id.in_(ids)).group_by(*kinds)):
        groups[row.study_id].append(row)
    found = [IncomingStudy(*row) for row in connection.execute(heads) if row.id in groups]
    for incoming in found:
        for row in groups[incoming.study_id]:
            incoming.files += row.files
            incoming.size += row.size
            incoming.patients.add(Patient.model_validate_json(row.patient))
            if row.usable:
                incoming.phases |= {row.phase} - {None}
                incoming.dates |= {row.study_date} - {None}
                if row.revision >= incoming.open_revision:
                    incoming.fresh_phases.add(row.phase)
    return found
