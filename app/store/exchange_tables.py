"""The tables for studies that arrive an instance at a time, and for results that go out."""

from sqlalchemy import (
    Boolean,
    Column,
    Date,
    ForeignKey,
    Index,
    Integer,
    PrimaryKeyConstraint,
    Table,
    Text,
    UniqueConstraint,
)

from app.store.columns import Instant, Key, Serial
from app.store.tables import metadata, partial_index, study_column

gatherings = Table(
    "gatherings",
    metadata,
    study_column(),
    Column("arrived_at", Instant, nullable=False),  # of the last instance that mattered
    Column("due_at", Instant),  # when to try closing it; null unless it is receiving
    Column("pairing", Key, nullable=False),
    PrimaryKeyConstraint("study_id"),
    partial_index("due_at", where="due_at IS NOT NULL"),
    partial_index("study_id", where="pairing = 'ambiguous'"),
)

instances = Table(
    "instances",
    metadata,
    Column("id", Serial, primary_key=True),
    study_column(),
    Column("revision", Integer, nullable=False),  # the first that holds the file
    Column("study_uid", Key, nullable=False),
    Column("series_uid", Text, nullable=False),
    Column("sop_instance_uid", Key, nullable=False),
    Column("usable", Boolean, nullable=False),
    Column("phase", Text),
    Column("study_date", Date),
    Column("patient", Text, nullable=False),
    Column("size", Integer, nullable=False),
    Column("digest", Text, nullable=False),
    Index(None, "study_id", "sop_instance_uid"),
    Index(None, "study_uid", "study_id"),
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
    UniqueConstraint("revision_id", "destination"),
    Index(None, "status", "id"),
    partial_index("destination", "due_at", where="due_at IS NOT NULL"),
    sqlite_autoincrement=True,
)
