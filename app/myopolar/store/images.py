"""Images that arrived one by one. Each is stored once, and a revision names those that it holds."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from sqlalchemy import Connection, Select, bindparam, exists, func, select

from myopolar.domain.acquisition import Phase
from myopolar.domain.instance import Arrival, Instance
from myopolar.domain.submission import Upload
from myopolar.intake.assembly import Decision
from myopolar.store.tables import (
    images,
    pair_decisions,
    revision_images,
    studies,
    uploads,
)

Held = Mapping[int, Phase | None]  # a revision's images, each with the phase that it was used as

_i, _u, _named = images.c, uploads.c, revision_images.c
_STORED = select(_i.id, _u.study_id, _u.name, *_i["digest", "replaced_by", "instance"]).join_from(
    images, uploads
)


class StoredImage(NamedTuple):
    """`instance_json` is None until the file has been described."""

    id: int
    study_id: str
    name: str
    digest: str
    replaced_by: int | None
    instance_json: str | None

    @property
    def instance(self) -> Instance | None:
        return Instance.model_validate_json(self.instance_json) if self.instance_json else None


def add(connection: Connection, study_id: str, name: str, arrival: Arrival) -> int:
    """Keep an image. Its id is above that of every other."""
    instance = arrival.instance
    upload = {"study_id": study_id, "revision": 1, "name": name, "data": arrival.kept}
    image_id: int = connection.execute(uploads.insert().returning(_u.id), upload).scalar_one()
    row = {"id": image_id, "sop_instance_uid": instance.sop_instance_uid, "size": arrival.size}
    connection.execute(images.insert(), row | {"digest": arrival.digest} | _columns(instance))
    return image_id


def of_studies(connection: Connection, study_ids: Collection[str]) -> list[StoredImage]:
    """Every version of the images that belong to these studies, oldest first."""
    query = _STORED.where(_u.study_id.in_(study_ids)).order_by(_i.id)
    return [StoredImage(*row) for row in connection.execute(query)]


def with_uid(connection: Connection, owner: str, sop_instance_uid: str) -> list[StoredImage]:
    """What the owner has sent under this SOP Instance UID, oldest first."""
    query = _STORED.join(studies).where(_i.sop_instance_uid == sop_instance_uid)
    query = query.where(studies.c.owner == owner).order_by(_i.id)
    return [StoredImage(*row) for row in connection.execute(query)]


def count_and_size(connection: Connection, study_id: str) -> tuple[int, int]:
    """Of the study's current images."""
    query = select(func.count(), func.coalesce(func.sum(_i.size), 0)).join_from(images, uploads)
    current = _u.study_id == study_id, _i.replaced_by.is_(None)
    count, size = connection.execute(query.where(*current)).one()
    return count, size


def files(connection: Connection, which: Collection[int] | Select[int]) -> tuple[Upload, ...]:
    """By name, so that the order of their arrival shows only in `arrival`."""
    query = select(_u.name, _u.data, _u.id).where(_u.id.in_(which))
    found = (Upload(name, data, None, id_) for name, data, id_ in connection.execute(query))
    return tuple(sorted(found, key=lambda file: (file.name, file.arrival)))


def named_by(study_id: str, revision: int) -> Select[int]:
    """The ids of a revision's images, for `files`."""
    return select(_named.image_id).where(_named.study_id == study_id, _named.revision == revision)


def held_by(connection: Connection, study_id: str, revision: int) -> Held:
    """A revision's images. A study that was posted whole has none."""
    query = named_by(study_id, revision).add_columns(_named.used_as)
    return {row.image_id: row.used_as for row in connection.execute(query)}


def history(connection: Connection, study_id: str) -> dict[int, Held]:
    """The images that each of a study's revisions used."""
    used: dict[int, dict[int, Phase | None]] = {}
    query = select(revision_images).where(_named.study_id == study_id, _named.used_as.is_not(None))
    for row in connection.execute(query):
        used.setdefault(row.revision, {})[row.image_id] = row.used_as
    return {**used}


def name(connection: Connection, study_id: str, revision: int, held: Held) -> None:
    """Record a new revision's images."""
    if held:
        own = {"study_id": study_id, "revision": revision}
        rows = [own | {"image_id": id_, "used_as": phase} for id_, phase in held.items()]
        connection.execute(revision_images.insert(), rows)


def describe(connection: Connection, image_id: int, instance: Instance) -> None:
    """Keep what an image's file says."""
    connection.execute(images.update().where(_i.id == image_id), _columns(instance))


def _columns(instance: Instance) -> dict[str, str | None]:
    return {"instance": instance.model_dump_json(), "scan": instance.scan}


def decisions(connection: Connection, study_ids: Collection[str]) -> list[Decision]:
    """What people have decided of these studies' pairing."""
    query = select(*pair_decisions.c["kind", "image_id", "other_image_id"])
    query = query.join(uploads, _u.id == pair_decisions.c.image_id).where(
        _u.study_id.in_(study_ids)
    )
    return [Decision(*row) for row in connection.execute(query.order_by(_u.id))]


def replace_decisions(
    connection: Connection, old: Collection[Decision], new: Collection[Decision]
) -> None:
    """Store `new` in place of `old`."""
    overruled = pair_decisions.c.image_id.in_([decision.image for decision in old])
    connection.execute(pair_decisions.delete().where(overruled))
    for kind, image_id, other_id in new:
        row = {"kind": kind, "image_id": image_id, "other_image_id": other_id}
        connection.execute(pair_decisions.insert(), row)


def set_replaced(connection: Connection, current: Mapping[int, int | None]) -> None:
    """Record each image's current version, or None for one that is current itself."""
    if current:
        rows = [{"image": image_id, "replaced_by": by} for image_id, by in current.items()]
        connection.execute(images.update().where(_i.id == bindparam("image")), rows)


def move(connection: Connection, image_ids: Collection[int], study_id: str) -> None:
    """Make images belong to another study."""
    if image_ids:
        connection.execute(uploads.update().where(_u.id.in_(image_ids)), {"study_id": study_id})


def delete_unless_named(connection: Connection, image_ids: Collection[int]) -> None:
    """Drop those of the images that no revision holds."""
    if image_ids:
        named = exists().where(_named.image_id == _u.id)
        connection.execute(uploads.delete().where(_u.id.in_(image_ids), ~named))
