"""The schema. A change here needs a migration; a test compares the two."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Date,
    Float,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    PrimaryKeyConstraint,
    Table,
    Text,
    UniqueConstraint,
    false,
    text,
    true,
)

from myopolar.domain.drift import Counts
from myopolar.store.columns import Instant, Key, Serial

metadata = MetaData(
    naming_convention={
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "pk": "pk_%(table_name)s",
    }
)


def study_column() -> Column[str]:
    """The link that makes a row part of a study, and erases it with the study."""
    return Column("study_id", Key, ForeignKey("studies.id", ondelete="CASCADE"), nullable=False)


def partial_index(*columns: str, where: str, unique: bool = False) -> Index:
    """An index over only the rows that queries look for, so that other rows cost nothing."""
    return Index(
        None, *columns, unique=unique, sqlite_where=text(where), postgresql_where=text(where)
    )


api_keys = Table(
    "api_keys",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("name", Key, nullable=False),
    Column("role", Text, nullable=False),
    Column("digest", Key, nullable=False, unique=True),
    Column("created_at", Instant, nullable=False),
    Column("revoked_at", Instant),
    Column("signs_as", Text),
)

studies = Table(
    "studies",
    metadata,
    Column("id", Key, primary_key=True),  # sorts by time of arrival; if imported, by its day
    Column("owner", Key, nullable=False),
    Column("revision", Integer, nullable=False),  # the latest
    Column("created_at", Instant, nullable=False),
    Column("idempotency_key", Key),
    Column("content_digest", Text),
    # Copied from the latest revision's identity, for searching.
    Column("patient_id", Key),
    Column("patient_issuer", Key),
    Column("accession", Key),
    Column("study_uid", Key),
    Column("day", Date, nullable=False),
    Column("other_accession", Key),  # of a pair's other half
    Column("paired_into", Key),  # the study that lists show in its place
    # The last revision in which the images changed. An earlier read is not of these images.
    Column("images_revision", Integer, nullable=False, server_default="1"),
    # It came from an archive, by `myopolar import`: it is never delivered and never unread.
    Column("imported", Boolean, nullable=False, server_default=false()),
    Index(None, "owner", "id"),
    Index(None, "day", "id"),
    partial_index("idempotency_key", "owner", where="idempotency_key IS NOT NULL", unique=True),
    *(
        partial_index(name, "id", where=f"{name} IS NOT NULL")
        for name in ("patient_id", "accession", "other_accession", "study_uid")
    ),
    partial_index("paired_into", where="paired_into IS NOT NULL"),
)

search_terms = Table(
    "search_terms",
    metadata,
    study_column(),
    Column("term", Key, nullable=False),
    PrimaryKeyConstraint("study_id", "term"),
    Index(None, "term", "study_id"),
    sqlite_with_rowid=False,
)

revisions = Table(
    "revisions",
    metadata,
    Column("id", Serial, primary_key=True),
    study_column(),
    Column("revision", Integer, nullable=False),
    Column("kind", Text, nullable=False),
    Column("status", Key, nullable=False),
    Column("abnormal", Boolean),
    Column("created_at", Instant, nullable=False),
    Column("updated_at", Instant, nullable=False),
    Column("alone", Boolean, nullable=False),  # large, or once part of a lost batch
    Column("attempts", Integer, nullable=False, server_default="0"),  # lone ones that were lost
    Column("token", Text),
    Column("held_until", Instant),
    Column("bundle_sha256", Text),
    Column("reason", Text),
    Column("identity", Text, nullable=False),
    # Large values come last: SQLite reads through every column before the one it wants.
    Column("report", LargeBinary),
    Column("request", LargeBinary, nullable=False),
    Column("display", LargeBinary),
    Column("recalled_in", Integer),  # the first later revision that dropped an image that it used
    # It ended under release 0.1.0. See `Edition`.
    Column("plain_ids", Boolean, nullable=False, default=False, server_default=true()),
    Column("verdict", Text),  # also for a report of release 0.1.0, which does not hold it
    # A first revision needs none of these three: it was received from the study's owner.
    Column("made_by", Text),  # null for the service itself
    Column("cause", Text),
    Column("note", Text),
    Column("background", Boolean, nullable=False, server_default=false()),  # queued behind the rest
    UniqueConstraint("study_id", "revision"),
    Index(None, "status", "study_id"),
    Index(None, "updated_at"),
    partial_index("verdict", "study_id", where="verdict IS NOT NULL"),
    partial_index("alone", "background", "updated_at", where="status = 'queued'"),
    sqlite_autoincrement=True,  # never reuse the id of an erased revision
)

uploads = Table(
    "uploads",
    metadata,
    Column("id", Serial, primary_key=True),
    study_column(),
    Column("revision", Integer, nullable=False),  # the first that could hold the file
    Column("name", Text, nullable=False),
    Column("phase", Text),
    Column("data", LargeBinary, nullable=False),
    Index(None, "study_id"),
)

reads = Table(
    "reads",
    metadata,
    Column("id", Serial, primary_key=True),
    study_column(),
    Column("reader", Key, nullable=False),
    Column("revision", Integer, nullable=False),
    Column("recorded_at", Instant, nullable=False),
    Column("opinion_shown", Boolean, nullable=False),
    Column("perfusion", Text),
    Column("angiography", Text),
    # The study's images changed after it, and have since changed back.
    Column("restored", Boolean, nullable=False, server_default=false()),
    Column("unreadable", Boolean, nullable=False, server_default=false()),  # as `perfusion` says
    Index(None, "study_id", "reader"),
)

drafts = Table(
    "drafts",
    metadata,
    study_column(),
    Column("reader", Key, nullable=False),
    Column("form", Key, nullable=False),
    Column("revision", Integer, nullable=False),
    Column("fields", Text, nullable=False),  # as JSON
    PrimaryKeyConstraint("study_id", "reader", "form"),
)

finals = Table(
    "finals",
    metadata,
    study_column(),
    Column("version", Integer, nullable=False),
    Column("revision", Integer, nullable=False),  # holds its patient and its measurements
    Column("signer", Text, nullable=False),
    Column("signed_by", Key, nullable=False),
    Column("signed_at", Instant, nullable=False),
    Column("withdrawn_in", Integer),
    # Null only once the revision's images have been erased with another study.
    Column("verdict", Text),
    Column("perfusion", Text),
    Column("impression", Text),
    # The last revision that withdrew it or changed the images. It narrows the search for such.
    Column("changed_in", Integer),
    PrimaryKeyConstraint("study_id", "version"),
    Index(None, "verdict", "study_id"),
    Index(None, "signed_at"),
    partial_index("changed_in", where="changed_in IS NOT NULL"),
)

audit = Table(
    "audit",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("at", Instant, nullable=False),
    Column("actor", Key, nullable=False),
    Column("action", Text, nullable=False),
    Column("subject", Key, nullable=False),  # our own id of a study, a key or a bundle
    Column("revision", Integer),
    Column("opinion_shown", Boolean, nullable=False),
    Index(None, "subject", "actor"),
)

ledger = Table("ledger", metadata, Column("line", Key, primary_key=True))

ledger_files = Table("ledger_files", metadata, Column("path", Key, primary_key=True))

bundles = Table(
    "bundles",
    metadata,
    Column("sha256", Key, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("version", Text, nullable=False),
    Column("archive", LargeBinary, nullable=False),
)

activations = Table(
    "activations",
    metadata,
    Column("id", Serial, primary_key=True),  # the last of each kind is in force
    Column("kind", Text, nullable=False),
    Column("sha256", Key, ForeignKey("bundles.sha256"), nullable=False),
    Column("at", Instant, nullable=False),
    Column("chosen", Boolean, nullable=False),  # by an operator, not as the shipped default
)

workers = Table(
    "workers",
    metadata,
    Column("name", Key, primary_key=True),
    Column("provider", Text, nullable=False),
    Column("seen_at", Instant, nullable=False),
    Column("metrics", Text, nullable=False),  # in Prometheus's text format
)


accounts = Table(
    "accounts",
    metadata,
    Column("name", Key, primary_key=True),  # case-folded
    Column("role", Text, nullable=False),
    Column("password_hash", Text),  # none once disabled; the name stays taken by its reads
    Column("created_at", Instant, nullable=False),
    Column("signs_as", Text),
    # Only the account of a person in the hospital's directory has these, and it has no password.
    Column("issuer", Key),
    Column("subject", Key),
    Column("barred", Text),  # why they are kept out
    Index(None, "issuer", "subject", unique=True),
)

sessions = Table(
    "sessions",
    metadata,
    Column("digest", Key, primary_key=True),
    Column("account", Key, ForeignKey("accounts.name"), nullable=False),
    Column("created_at", Instant, nullable=False),
    Column("seen_at", Instant, nullable=False),
    Index(None, "account"),
)

sign_in_attempts = Table(
    "sign_in_attempts",
    metadata,
    # A digest, since people type passwords into the name field. Either may be empty for "any".
    Column("name_digest", Key, primary_key=True),
    Column("address", Key, primary_key=True),
    Column("attempts", Integer, nullable=False),
    Column("since", Instant, nullable=False),
    Index(None, "since"),
)


incoming_studies = Table(
    "incoming_studies",
    metadata,
    study_column(),
    Column("patient_id", Key),
    Column("study_uid", Key, nullable=False),
    Column("arrived_at", Instant, nullable=False),  # of its last image
    Column("quiet_at", Instant),  # null once it has been assembled
    Column("due_at", Instant),  # likewise. When to try, or the end of this try's lease
    Column("fingerprint", Text),  # of what its latest revision was made from; null forces a new one
    Column("lone_phase", Text),
    Column("examined", Text),  # a digest of the images that it had when it was last assembled
    Column("is_pair", Boolean, nullable=False, server_default=false()),
    PrimaryKeyConstraint("study_id"),
    Index(None, "study_uid"),
    Index(None, "patient_id"),
    partial_index("due_at", where="due_at IS NOT NULL"),
)

# An upload that came by itself. It belongs to its own visit's study, whichever others use it.
images = Table(
    "images",
    metadata,
    Column("id", Serial, ForeignKey("uploads.id", ondelete="CASCADE"), primary_key=True),
    Column("sop_instance_uid", Key, nullable=False),
    Column("size", Integer, nullable=False),
    Column("digest", Text, nullable=False),
    Column("replaced_by", Serial),  # its current version, if that is another
    Column("instance", Text),  # as JSON; null until its file has been read
    Column("scan", Key),  # copied from it
    Index(None, "sop_instance_uid"),
    partial_index("scan", where="scan IS NOT NULL"),
    partial_index("replaced_by", where="replaced_by IS NOT NULL"),
)

revision_images = Table(
    "revision_images",
    metadata,
    study_column(),
    Column("revision", Integer, nullable=False),
    Column("image_id", Serial, ForeignKey("images.id", ondelete="CASCADE"), nullable=False),
    Column("used_as", Text),  # the phase; null for an image that was only listed
    PrimaryKeyConstraint("study_id", "revision", "image_id"),
    Index(None, "image_id"),
)

pair_decisions = Table(
    "pair_decisions",
    metadata,
    Column("image_id", Serial, ForeignKey("images.id", ondelete="CASCADE"), primary_key=True),
    Column("kind", Text, nullable=False),
    Column("other_image_id", Serial, ForeignKey("images.id", ondelete="SET NULL")),
    Index(None, "other_image_id"),
)

# Two studies that only a person can make a pair. Each is stored both ways round.
pair_questions = Table(
    "pair_questions",
    metadata,
    study_column(),
    Column("other_id", Key, ForeignKey("studies.id", ondelete="CASCADE"), nullable=False),
    PrimaryKeyConstraint("study_id", "other_id"),
    Index(None, "other_id"),
)

# What spares an import from fetching a study again, or from bringing back one that was erased.
import_notes = Table(
    "import_notes",
    metadata,
    Column("uid_digest", Key, primary_key=True),  # of a study's UID, or of an erased series'
    Column("listing", Text),  # a digest of what the PACS had of it
    Column("fate", Text, nullable=False),
)

# The settings of `myopolar serve` that workers follow.
shared_settings = Table(
    "shared_settings",
    metadata,
    Column("name", Key, primary_key=True),
    Column("value", Float, nullable=False),
)

# Names alone: a worker can then owe deliveries without knowing any address or secret.
destinations = Table("destinations", metadata, Column("name", Key, primary_key=True))

deliveries = Table(
    "deliveries",
    metadata,
    Column("id", Serial, primary_key=True),
    # Not linked to the study itself: a worker that holds the revision and waits for the study
    # would deadlock with an erasure that holds the study and waits for the revision.
    Column("revision_id", Serial, ForeignKey("revisions.id", ondelete="CASCADE"), nullable=False),
    Column("destination", Key, nullable=False),
    Column("status", Key, nullable=False),
    Column("attempts", Integer, nullable=False, server_default="0"),
    Column("token", Text),
    Column("due_at", Instant),  # the next attempt, or the end of this one's lease
    Column("created_at", Instant, nullable=False),
    Column("updated_at", Instant, nullable=False),
    Column("detail", Text),
    Column("withheld", Text, nullable=False, server_default="[]"),
    Column("answer", Text),  # the destination's words, which may quote the patient and the opinion
    # The most sections (FHIR's Observations) that an attempt has sent, and so whether the report
    # may have gone at all. It outlasts a retry, and a report that is erased.
    Column("observations", Integer, nullable=False, server_default="0"),
    Column("final_version", Integer, nullable=False, server_default="0"),  # 0 for the opinion
    UniqueConstraint("revision_id", "destination", "final_version"),
    Index(None, "status", "id"),
    partial_index("destination", "due_at", where="due_at IS NOT NULL"),
    sqlite_autoincrement=True,
)


def _drift_columns() -> list[Column[Any]]:
    group: dict[str, Any] = {"origin": Key, "month": Date(), "camera": Key}
    kinds = group | dict.fromkeys(Counts._fields, Integer())
    return [Column(name, kind, nullable=False) for name, kind in kinds.items()]


drift_marks = Table(
    "drift_marks",
    metadata,
    Column("study_id", Key, primary_key=True),  # not linked: see `deliveries`
    Column("token", BigInteger, primary_key=True),  # tells one change from the next
    sqlite_with_rowid=False,
)

drift_entries = Table(
    "drift_entries",
    metadata,
    study_column(),
    *_drift_columns(),
    Column("departure", LargeBinary),
    PrimaryKeyConstraint("study_id"),
    sqlite_with_rowid=False,
)

drift_totals = Table(
    "drift_totals",
    metadata,
    *_drift_columns(),
    Column("camera_name", Key, nullable=False),  # as it was first spelt
    # The typical map that the histograms give, once they hold enough maps.
    Column("segments", LargeBinary),
    Column("by_chance", Float),
    Column("histograms", LargeBinary, nullable=False),
    PrimaryKeyConstraint("origin", "month", "camera"),
)
