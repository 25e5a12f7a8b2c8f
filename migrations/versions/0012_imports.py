"""Studies imported from an archive, their place in the queue, and what imports remember."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"

KEY = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
QUEUED = sa.text("status = 'queued'")


def upgrade() -> None:
    """No earlier study is imported."""
    for table, name in (("studies", "imported"), ("revisions", "background")):
        op.add_column(
            table, sa.Column(name, sa.Boolean(), server_default=sa.false(), nullable=False)
        )
    op.drop_index(op.f("ix_revisions_alone_updated_at"), "revisions")
    op.create_index(
        op.f("ix_revisions_alone_background_updated_at"),
        "revisions",
        ["alone", "background", "updated_at"],
        sqlite_where=QUEUED,
        postgresql_where=QUEUED,
    )
    op.create_table(
        "import_notes",
        sa.Column("uid_digest", KEY, nullable=False),
        sa.Column("listing", sa.Text()),
        sa.Column("fate", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("uid_digest", name=op.f("pk_import_notes")),
    )
