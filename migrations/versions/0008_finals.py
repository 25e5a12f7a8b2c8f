"""Signed reports, the right to sign them, and their deliveries."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

KEY = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
LAST_DELIVERY = "SELECT seq FROM sqlite_sequence WHERE name = 'deliveries'"


def upgrade() -> None:
    """No one has the right until it is given."""
    for name in ("api_keys", "accounts"):
        op.add_column(name, sa.Column("signs_as", sa.Text(), nullable=True))
    op.create_table(
        "finals",
        sa.Column("study_id", KEY, nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("signer", sa.Text(), nullable=False),
        sa.Column("signed_by", KEY, nullable=False),
        sa.Column("signed_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("withdrawn_in", sa.Integer(), nullable=True),
        sa.Column("verdict", sa.Text(), nullable=True),
        sa.Column("perfusion", sa.Text(), nullable=True),
        sa.Column("impression", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(
            ["study_id"], ["studies.id"], name=op.f("fk_finals_study_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("study_id", "version", name=op.f("pk_finals")),
    )
    connection = op.get_bind()
    last = connection.scalar(sa.text(LAST_DELIVERY)) if connection.dialect.name == "sqlite" else 0
    with op.batch_alter_table("deliveries", table_kwargs={"sqlite_autoincrement": True}) as table:
        table.add_column(
            sa.Column("final_version", sa.Integer(), server_default="0", nullable=False)
        )
        table.drop_constraint(op.f("uq_deliveries_revision_id_destination"), type_="unique")
        table.create_unique_constraint(
            op.f("uq_deliveries_revision_id_destination_final_version"),
            ["revision_id", "destination", "final_version"],
        )
    if last:  # SQLite copies the table, and would then reuse the ids of erased deliveries
        op.execute("DELETE FROM sqlite_sequence WHERE name = 'deliveries'")
        op.execute(f"INSERT INTO sqlite_sequence VALUES ('deliveries', {int(last)})")
