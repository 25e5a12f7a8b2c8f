"""An image from a PACS is stored once, a revision names its images, and a pair is a link.

No report changes. Studies that wait for a person, or that failed although they hold a labelled
reconstruction, are assembled again once the service runs. Where one half of a pair was erased, the
copies of its images in the other half go too.
"""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from io import BytesIO
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
KEY = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
INSTANT = sa.DateTime(timezone=True)

_PAIRED = "pair into "  # an action in the audit trail, followed by the id of the study
Row = Any


def upgrade() -> None:
    """Make the new tables, fill them from `gatherings` and `instances`, and drop those."""
    _create_tables()
    old = _Release(op.get_bind())
    for gathering in old.rows("gatherings"):
        _carry_over(old, gathering)
    op.drop_table("instances")
    op.drop_table("gatherings")
    # A worker of 0.1.0 that still runs would analyse half a pair, or an image that was replaced.
    # Without this column it can neither claim, nor save, nor pass for a live worker.
    op.alter_column("revisions", "lease_until", new_column_name="held_until")


def _create_tables() -> None:
    op.add_column("studies", sa.Column("other_accession", KEY))
    op.add_column("studies", sa.Column("paired_into", KEY))
    op.add_column(
        "studies", sa.Column("images_revision", sa.Integer(), nullable=False, server_default="1")
    )
    op.add_column("revisions", sa.Column("recalled_in", sa.Integer()))
    op.add_column(
        "reads", sa.Column("restored", sa.Boolean(), nullable=False, server_default=sa.false())
    )
    _index("studies", "other_accession", "id", partial=True)
    _index("studies", "paired_into", partial=True)

    op.create_table(
        "incoming_studies",
        *_reference("incoming_studies", "study_id", KEY, "studies"),
        sa.Column("patient_id", KEY),
        sa.Column("study_uid", KEY, nullable=False),
        sa.Column("arrived_at", INSTANT, nullable=False),
        sa.Column("quiet_at", INSTANT),
        sa.Column("due_at", INSTANT),
        sa.Column("fingerprint", sa.Text()),
        sa.Column("lone_phase", sa.Text()),
        sa.Column("examined", sa.Text()),
        sa.Column("is_pair", sa.Boolean(), nullable=False, server_default=sa.false()),
        sa.PrimaryKeyConstraint("study_id", name="pk_incoming_studies"),
    )
    _index("incoming_studies", "study_uid")
    _index("incoming_studies", "patient_id")
    _index("incoming_studies", "due_at", partial=True)

    op.create_table(
        "images",
        *_reference("images", "id", SERIAL, "uploads"),
        sa.Column("sop_instance_uid", KEY, nullable=False),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("replaced_by", SERIAL),
        sa.Column("instance", sa.Text()),
        sa.Column("scan", KEY),
        sa.PrimaryKeyConstraint("id", name="pk_images"),
    )
    _index("images", "sop_instance_uid")
    _index("images", "replaced_by", partial=True)
    _index("images", "scan", partial=True)

    op.create_table(
        "revision_images",
        *_reference("revision_images", "study_id", KEY, "studies"),
        sa.Column("revision", sa.Integer(), nullable=False),
        *_reference("revision_images", "image_id", SERIAL, "images"),
        sa.Column("used_as", sa.Text()),
        sa.PrimaryKeyConstraint("study_id", "revision", "image_id", name="pk_revision_images"),
    )
    _index("revision_images", "image_id")

    op.create_table(
        "pair_decisions",
        *_reference("pair_decisions", "image_id", SERIAL, "images"),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("other_image_id", SERIAL),
        sa.ForeignKeyConstraint(
            ["other_image_id"],
            ["images.id"],
            "fk_pair_decisions_other_image_id",
            ondelete="SET NULL",
        ),
        sa.PrimaryKeyConstraint("image_id", name="pk_pair_decisions"),
    )
    _index("pair_decisions", "other_image_id")

    op.create_table(
        "pair_questions",
        *_reference("pair_questions", "study_id", KEY, "studies"),
        *_reference("pair_questions", "other_id", KEY, "studies"),
        sa.PrimaryKeyConstraint("study_id", "other_id", name="pk_pair_questions"),
    )
    _index("pair_questions", "other_id")

    op.create_table(
        "shared_settings",
        sa.Column("name", KEY, nullable=False),
        sa.Column("value", sa.Float(), nullable=False),
        sa.PrimaryKeyConstraint("name", name="pk_shared_settings"),
    )


def _reference(table: str, column: str, kind: Any, target: str) -> tuple[Any, Any]:
    name = f"fk_{table}_{column}"
    key = sa.ForeignKeyConstraint([column], [f"{target}.id"], name=name, ondelete="CASCADE")
    return sa.Column(column, kind, nullable=False, autoincrement=False), key


def _index(table: str, *columns: str, partial: bool = False) -> None:
    where = sa.text(f"{columns[0]} IS NOT NULL") if partial else None
    name = f"ix_{table}_{'_'.join(columns)}"
    op.create_index(name, table, columns, sqlite_where=where, postgresql_where=where)


class _Release:
    """The tables as they now stand, and what became of each pair's other half.

    Both go by the id of the pair's study. A half that was never analysed left no study behind.
    """

    def __init__(self, connection: sa.Connection) -> None:
        self.connection = connection
        self.tables = sa.MetaData()
        self.tables.reflect(connection)
        audit = self["audit"]
        self.halves = self._paired(sa.select(self["studies"].c.id))
        self.erased_halves = self._paired(sa.select(audit.c.subject).filter_by(action="erase"))

    def _paired(self, among: sa.Select[Any]) -> dict[str, Row]:
        audit = self["audit"]
        pairings = sa.select(audit).where(audit.c.action.startswith(_PAIRED))
        entries = self.connection.execute(
            pairings.where(audit.c.subject.in_(among.correlate(None)))
        )
        return {entry.action.removeprefix(_PAIRED): entry for entry in entries}

    def __getitem__(self, name: str) -> sa.Table:
        return self.tables.tables[name]

    def rows(self, name: str, *columns: str, **values: object) -> Sequence[Row]:
        table = self[name]
        query = sa.select(*table.c[columns]) if columns else sa.select(table)
        query = query.filter_by(**values).order_by(*table.primary_key)
        return self.connection.execute(query).all()

    def insert(self, name: str, *rows: dict[str, object]) -> None:
        if rows:
            self.connection.execute(self[name].insert(), rows)

    def update_study(self, study_id: str, **values: object) -> None:
        self.connection.execute(self["studies"].update().filter_by(id=study_id), values)


def _carry_over(old: _Release, gathering: Row) -> None:
    study_id = gathering.study_id
    [study] = old.rows("studies", id=study_id)
    instances = sorted(old.rows("instances", study_id=study_id), key=lambda i: (i.revision, i.id))
    files = _files_by_name(old, study_id)
    half = old.halves.get(study_id)
    originals = _files_by_name(old, half.subject) if half else {}

    erased = _of_erased_half(old, study_id, instances) if study_id in old.erased_halves else []

    held: list[tuple[int, int, Row]] = []
    held_by_half = []
    for instance in instances:
        name = re.sub(r"^\.|[^\w.]", "-", instance.sop_instance_uid) + ".dcm"
        file = files[name].pop(0)
        if originals.get(name) or instance in erased:  # it is a copy of the other half's file
            old.connection.execute(old["uploads"].delete().filter_by(id=file.id))
            if instance in erased:
                continue
            file = originals[name].pop(0)
            held_by_half.append((file.id, file.revision, instance))
        held.append((file.id, instance.revision, instance))
        described = {
            field: getattr(instance, field) for field in ("sop_instance_uid", "size", "digest")
        }
        old.insert("images", {"id": file.id, **described})
    status = _name_images(old, study_id, held)
    if erased:
        _drop_poses(old, study, {instance.phase for *_, instance in held})

    held.sort(key=lambda image: image[0] in {own[0] for own in held_by_half})  # its own first
    uids = list(dict.fromkeys(instance.study_uid for *_, instance in held)) or [""]
    usable = [instance for instance in instances if instance.usable]
    again = status == "receiving" or (status == "failed" and any(i.phase for i in usable))
    due_at = gathering.due_at or (
        datetime.now(UTC) if again or gathering.pairing == "ambiguous" else None
    )
    visit = {"patient_id": study.patient_id, "arrived_at": gathering.arrived_at}
    old.insert(
        "incoming_studies",
        visit
        | {"study_id": study_id, "study_uid": uids[0], "is_pair": len(uids) > 1}
        | {"quiet_at": due_at, "due_at": due_at, "fingerprint": None if again else ""},
    )
    accessions = _accessions(old, held) - {study.accession, ""} if uids[1:] else set()
    old.update_study(
        study_id,
        other_accession=min(accessions, default=None),
        images_revision=max((instance.revision for instance in usable), default=1),
    )
    if gathering.pairing == "alone" and held:
        old.insert("pair_decisions", {"image_id": held[0][0], "kind": "alone"})
    if half and held_by_half:
        _name_images(old, half.subject, held_by_half)
        own = {"study_id": half.subject, "study_uid": held_by_half[0][2].study_uid}
        old.insert("incoming_studies", visit | own | {"fingerprint": ""})
        if half.actor != "pairing":
            together = {"image_id": held_by_half[0][0], "other_image_id": held[0][0]}
            old.insert("pair_decisions", together | {"kind": "together"})
        old.update_study(half.subject, paired_into=study_id)


def _of_erased_half(old: _Release, study_id: str, instances: Sequence[Row]) -> list[Row]:
    """Those that pairing brought. What came later under the half's Study UID was never in it."""
    pairings = old.rows("audit", subject=study_id, action="pair")
    pairing = next(entry for entry in pairings if entry.id > old.erased_halves[study_id].id)
    [first] = old.rows("revisions", "identity", study_id=study_id, revision=1)
    own_uid = json.loads(first.identity)["study_uid"]
    return [i for i in instances if i.revision == pairing.revision and i.study_uid != own_uid]


def _drop_poses(old: _Release, study: Row, phases: set[str]) -> None:
    """A corrected fit of an image that has gone would have every new analysis refused."""
    latest = {"study_id": study.id, "revision": study.revision}
    [row] = old.rows("revisions", "request", **latest)
    request = json.loads(row.request)
    if poses := request.get("poses"):
        request["poses"] = [pose for pose in poses if pose.get("phase") in (*phases, None)]
        change = old["revisions"].update().filter_by(**latest)
        old.connection.execute(change, {"request": json.dumps(request).encode()})


def _files_by_name(old: _Release, study_id: str) -> dict[str, list[Row]]:
    files = defaultdict(list)
    for file in old.rows("uploads", "id", "name", "revision", study_id=study_id):
        files[file.name].append(file)
    return files


def _name_images(old: _Release, study_id: str, held: Sequence[tuple[int, int, Row]]) -> str:
    """`held` is each image's id, first revision and instance. Returns the study's status."""
    revisions = old.rows("revisions", "revision", "status", "report", study_id=study_id)
    latest = max(revisions, key=lambda row: row.revision)
    for row in (row for row in revisions if row.status != "receiving"):
        series = json.loads(row.report)["series"] if row.report else None
        used = series and {choice["series_uid"] for choice in series if choice["used"]}
        named = []
        for image_id, since, instance in held:
            # What came after the latest revision and opened none could not have changed it.
            if since <= row.revision or row is latest:
                counts = instance.usable and (used is None or instance.series_uid in used)
                used_as = instance.phase if counts and since <= row.revision else None
                named.append({"image_id": image_id, "used_as": used_as})
        own = {"study_id": study_id, "revision": row.revision}
        old.insert("revision_images", *(own | image for image in named))
    return str(latest.status)


def _accessions(old: _Release, held: Sequence[tuple[int, int, Row]]) -> set[str]:
    from pydicom import dcmread

    one_of_each = {
        instance.study_uid: image_id for image_id, _, instance in held if instance.usable
    }
    found = set()
    for image_id in one_of_each.values():
        [file] = old.rows("uploads", "data", id=image_id)
        header = dcmread(BytesIO(file.data), stop_before_pixels=True, force=True)
        found.add(
            "".join(filter(str.isprintable, str(header.get("AccessionNumber") or ""))).strip()
        )
    return found
