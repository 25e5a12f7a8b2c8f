"""Accounts that belong to a person in the hospital's directory."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"

KEY = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    """Every earlier account is local."""
    op.add_column("accounts", sa.Column("issuer", KEY))
    op.add_column("accounts", sa.Column("subject", KEY))
    op.add_column("accounts", sa.Column("barred", sa.Text()))
    op.create_index(
        op.f("ix_accounts_issuer_subject"), "accounts", ["issuer", "subject"], unique=True
    )
