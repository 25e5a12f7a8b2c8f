"""The schema. A change here needs a migration; a test compares the two."""

from sqlalchemy import (
    Boolean,
    Column,
    Date,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
    text,
)

from app.store.columns import Instant, Key, Serial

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
)

studies = Table(
    "studies",
    metadata,
    Column("id", Key, primary_key=True),  # sorts by time of arrival
    Column("owner", Key, nullable=False),
    Column("revision", Integer, nullable=False),  # the latest
    Column("created_at", Instant, nullable=False),
    Column("idempotency_key", Key),
    Column("content_digest", Text),
    # Copied from the latest revision's identity, for searching.
    Column("patient_id", Key),
    Column("patient_issuer", Key),
    Column("patient_name", Key),  # case-folded
    Column("accession", Key),
    Column("study_uid", Key),
    Column("day", Date, nullable=False),
    Index(None, "owner", "id"),
    Index(None, "day", "id"),
    partial_index("idempotency_key", "owner", where="idempotency_key IS NOT NULL", unique=True),
    *(
        partial_index(name, "id", where=f"{name} IS NOT NULL")
        for name in ("patient_id", "patient_name", "accession", "study_uid")
    ),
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
    Column("lease_until", Instant),
    Column("bundle_sha256", Text),
    Column("reason", Text),
    Column("identity", Text, nullable=False),
    # Large values come last: SQLite reads through every column before the one it wants.
    Column("report", LargeBinary),
    Column("request", LargeBinary, nullable=False),
    Column("display", LargeBinary),
    UniqueConstraint("study_id", "revision"),
    Index(None, "status", "study_id"),
    Index(None, "updated_at"),
    partial_index("abnormal", "study_id", where="abnormal IS NOT NULL"),
    partial_index("alone", "updated_at", where="status = 'queued'"),
    sqlite_autoincrement=True,  # never reuse the id of an erased revision
)

uploads = Table(
    "uploads",
    metadata,
    Column("id", Serial, primary_key=True),
    study_column(),
    Column("revision", Integer, nullable=False),  # this revision and all later ones hold the file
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
    Index(None, "study_id", "reader"),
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
