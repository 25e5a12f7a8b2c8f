"""Which results keep the ids of release 0.1.0, and what a destination answered."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    """A default marks the ended revisions without rewriting each of them."""
    op.add_column(
        "revisions", sa.Column("plain_ids", sa.Boolean(), nullable=False, server_default=sa.true())
    )
    op.execute(
        "UPDATE revisions SET plain_ids = false WHERE status IN ('receiving', 'queued', 'running')"
    )
    op.add_column("deliveries", sa.Column("answer", sa.Text()))
