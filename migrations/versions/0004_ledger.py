"""The ledger, filled with what has been erased, revoked and changed so far."""

import json
from collections.abc import Iterator
from datetime import UTC, datetime

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

KEY = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
INSTANT = sa.DateTime(timezone=True)

CHANGES = """
    SELECT audit.at, actor, action, subject, accounts.created_at AS account_made
    FROM audit LEFT JOIN accounts ON subject = 'user:' || accounts.name
    WHERE action IN ('erase', 'disable account', 'set password') OR action LIKE 'set role %'
"""
REVOCATIONS = """
    SELECT revoked_at AS at, 'operator' AS actor, 'revoke key' AS action,
        'key:' || name AS subject, digest AS key_digest
    FROM api_keys WHERE revoked_at IS NOT NULL
"""


def upgrade() -> None:
    """Create both tables. A backup from before now then loses none of those changes either."""
    ledger = op.create_table(
        "ledger",
        sa.Column("line", KEY, nullable=False),
        sa.PrimaryKeyConstraint("line", name=op.f("pk_ledger")),
    )
    op.create_table(
        "ledger_files",
        sa.Column("path", KEY, nullable=False),
        sa.PrimaryKeyConstraint("path", name=op.f("pk_ledger_files")),
    )
    op.bulk_insert(ledger, [{"line": line} for line in set(_lines())])


def _lines() -> Iterator[str]:
    for query in (
        sa.text(CHANGES).columns(at=INSTANT, account_made=INSTANT),
        sa.text(REVOCATIONS).columns(at=INSTANT),
    ):
        for row in op.get_bind().execute(query):
            change = {name: value for name, value in row._asdict().items() if value}
            if row.action.startswith("set role"):
                change["action"], change["role"] = row.action.rsplit(" ", 1)
            yield json.dumps(change, default=_in_utc, separators=(",", ":"))


def _in_utc(moment: datetime) -> str:
    return f"{moment.astimezone(UTC) if moment.tzinfo else moment:%Y-%m-%dT%H:%M:%S.%f}Z"
