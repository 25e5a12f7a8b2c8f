"""Unfinished reads and reports, and reads that say that a study cannot be read."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

KEY = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    """No earlier read is unreadable."""
    op.add_column(
        "reads", sa.Column("unreadable", sa.Boolean(), server_default=sa.false(), nullable=False)
    )
    op.create_table(
        "drafts",
        sa.Column("study_id", KEY, nullable=False),
        sa.Column("reader", KEY, nullable=False),
        sa.Column("form", KEY, nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("fields", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["study_id"], ["studies.id"], name=op.f("fk_drafts_study_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("study_id", "reader", "form", name=op.f("pk_drafts")),
    )
