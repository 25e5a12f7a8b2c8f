"""The tables behind signing in."""

from sqlalchemy import Column, ForeignKey, Index, Integer, Table, Text

from app.store.columns import Instant, Key
from app.store.tables import metadata

accounts = Table(
    "accounts",
    metadata,
    Column("name", Key, primary_key=True),  # case-folded
    Column("role", Text, nullable=False),
    Column("password_hash", Text),  # none once disabled; the name stays taken by its reads
    Column("created_at", Instant, nullable=False),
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
