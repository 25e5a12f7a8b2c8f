"""Studies that arrive an image at a time. Each is one visit: a patient's id and a Study UID.

    (new) ─image─▶ due ─quiet, then assembled─▶ settled ─image, or an erasure beside it─▶ due

Whatever changes them, or their images, first takes `lock`.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from typing import Any

from sqlalchemy import Connection, Executable, bindparam, func, or_, select, union

from myopolar.domain.acquisition import Phase
from myopolar.domain.instance import names_a_person
from myopolar.domain.outcome import Status
from myopolar.intake.versions import VisitKey
from myopolar.store.columns import now
from myopolar.store.database import upsert
from myopolar.store.tables import (
    images,
    incoming_studies,
    pair_decisions,
    pair_questions,
    revisions,
    shared_settings,
    studies,
    uploads,
)

_i, _s = incoming_studies.c, studies.c
_LOCK = 0x696D616765
_PAIRING_DAYS = "pairing_days"
_IDS = bindparam("ids", expanding=True, type_=_s.id.type)
_STUDIES = (
    select(_s.id, _s.owner, *_i["patient_id", "study_uid"])
    .add_columns(_s.revision, revisions.c.status, _s.paired_into, _s.imported)
    .add_columns(*_i["is_pair", "lone_phase", "fingerprint", "examined", "arrived_at", "quiet_at"])
    .join_from(studies, incoming_studies)
    .join(revisions, (revisions.c.study_id == _s.id) & (revisions.c.revision == _s.revision))
    .order_by(_s.id)
)
_WITH_IDS = _STUDIES.where(_s.id.in_(_IDS))
_WITH_STUDY_UID = _STUDIES.where(_i.study_uid == bindparam("study_uid"))


@dataclass(frozen=True, slots=True)
class IncomingStudy:
    """A visit's study, with its latest revision."""

    id: str
    owner: str
    key: VisitKey
    revision: int = 0  # until it is stored
    status: Status = field(default="receiving", compare=False)  # workers move it without the lock
    paired_into: str | None = None
    imported: bool = False
    is_pair: bool = False
    lone_phase: Phase | None = None
    fingerprint: str | None = None
    examined: str | None = None
    arrived_at: datetime = field(default_factory=now)
    quiet_at: datetime | None = None

    @property
    def never_analysed(self) -> bool:
        return self.revision <= 1 and self.status in ("receiving", "paired", "ignored")


def lock(connection: Connection) -> None:
    """Take turns with other transactions that change images. SQLite's writers already do."""
    if connection.dialect.name == "postgresql":
        connection.execute(select(func.pg_advisory_xact_lock(_LOCK)))


def begin(connection: Connection, study_id: str, key: VisitKey) -> None:
    """Note that a stored study is this visit's."""
    row = {"study_id": study_id, "arrived_at": now(), **key._asdict()}
    connection.execute(incoming_studies.insert(), row)


def update(connection: Connection, study_ids: Collection[str], **values: Any) -> None:
    """Set columns of `incoming_studies`."""
    connection.execute(incoming_studies.update().where(_i.study_id.in_(study_ids)), values)


def assemble_at(
    connection: Connection, study_ids: Collection[str], moment: datetime | None
) -> None:
    """Have the studies assembled once this moment has come; or note that they have been."""
    update(connection, study_ids, quiet_at=moment, due_at=moment)


def some(connection: Connection, study_ids: Collection[str]) -> list[IncomingStudy]:
    """Those of the studies that arrived as images, oldest first."""
    return _load(connection, _WITH_IDS, ids=list(study_ids))


def of_visit(connection: Connection, owner: str, key: VisitKey) -> IncomingStudy | None:
    """The study to which a new image goes, until assembly has looked at it."""
    # Given the owner or the patient too, SQLite goes through all of their studies.
    filed = _load(connection, _WITH_STUDY_UID, study_uid=key.study_uid)
    return next((study for study in filed if (study.owner, study.key) == (owner, key)), None)


def related(connection: Connection, study_id: str, hold: bool = False) -> list[IncomingStudy]:
    """The study, and all that share a patient, a Study UID or an image with it or each other."""
    found, count = some(connection, [study_id]), 0
    while len(found) > count:
        count, ids = len(found), [study.id for study in found]
        patients = {s.key.patient_id for s in found if names_a_person(s.key.patient_id)}
        sharing = select(_i.study_id).where(
            or_(_i.patient_id.in_(patients), _i.study_uid.in_({s.key.study_uid for s in found}))
        )
        near = {*ids, *connection.scalars(sharing)}
        near.update(connection.scalars(_sharing_images(), {"ids": ids}))
        if hold:
            connection.execute(
                select(_s.id).where(_s.id.in_(near)).order_by(_s.id).with_for_update()
            )
        found = [study for study in some(connection, near) if study.owner == found[0].owner]
    return found


def next_due(connection: Connection) -> str | None:
    """The study that has been due for longest."""
    query = select(_i.study_id).where(_i.due_at <= now()).order_by(_i.due_at).limit(1)
    study_id: str | None = connection.scalar(query)
    return study_id


def set_questions(
    connection: Connection, study_ids: Collection[str], pairs: Iterable[tuple[str, str]]
) -> None:
    """Replace what waits for a person among these studies."""
    connection.execute(pair_questions.delete().where(pair_questions.c.study_id.in_(study_ids)))
    if rows := [{"study_id": a, "other_id": b} for pair in pairs for a, b in (pair, pair[::-1])]:
        connection.execute(pair_questions.insert(), rows)


def questions(connection: Connection) -> dict[str, list[str]]:
    """Each study that waits for a person, with those that it could be paired with."""
    found: dict[str, list[str]] = {}
    for study_id, other_id in connection.execute(
        select(pair_questions).order_by(*pair_questions.c)
    ):
        found.setdefault(study_id, []).append(other_id)
    return found


def set_aside(connection: Connection, most: int, study_id: str | None = None) -> list[str]:
    """The newest lone phases that a person left alone or parted, or this one if it is such."""
    query = (
        select(_s.id)
        .join_from(pair_decisions, uploads, pair_decisions.c.image_id == uploads.c.id)
        .join(studies)
        .join(incoming_studies)
        .where(pair_decisions.c.kind != "together", _i.lone_phase.is_not(None))
        .where(~_i.is_pair, _s.paired_into.is_(None), *([_s.id == study_id] if study_id else ()))
    )
    return list(connection.scalars(query.distinct().order_by(_s.id.desc()).limit(most)))


def share_pairing_days(connection: Connection, days: float) -> None:
    """Have every worker pair as the service is set to."""
    insert = upsert(connection, shared_settings).values(name=_PAIRING_DAYS, value=days)
    connection.execute(insert.on_conflict_do_update(index_elements=["name"], set_={"value": days}))


def pairing_days(connection: Connection, otherwise: float) -> float:
    """As the service last shared it."""
    query = select(shared_settings.c.value).where(shared_settings.c.name == _PAIRING_DAYS)
    shared: float | None = connection.scalar(query)
    return otherwise if shared is None else shared


@cache
def _sharing_images() -> Executable:
    """The studies that hold another version of an image of the studies with these `ids`."""
    own, other = images.alias(), images.alias()
    own_file, other_file = uploads.alias(), uploads.alias()
    links = (
        own.c.replaced_by == other.c.id,
        other.c.replaced_by == own.c.id,
        own.c.scan == other.c.scan,
    )
    return union(
        *(
            select(other_file.c.study_id)
            .join_from(own_file, own, own.c.id == own_file.c.id)
            .join(other, same)
            .join(other_file, other_file.c.id == other.c.id)
            .where(own_file.c.study_id.in_(_IDS))
            for same in links
        )
    )


def _load(connection: Connection, query: Executable, **values: object) -> list[IncomingStudy]:
    return [
        IncomingStudy(row.id, row.owner, VisitKey(*row[2:4]), *row[4:])
        for row in connection.execute(query, values)
    ]
