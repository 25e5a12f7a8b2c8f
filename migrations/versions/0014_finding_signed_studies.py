"""Indexes that find studies by what was signed, and those that must be signed again."""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"

CHANGED = """UPDATE finals SET changed_in = coalesce(withdrawn_in,
    (SELECT images_revision FROM studies
    WHERE id = study_id AND images_revision > finals.revision))"""


def upgrade() -> None:
    """No report changes."""
    op.add_column("finals", sa.Column("changed_in", sa.Integer(), nullable=True))
    op.execute(CHANGED)
    op.create_index(op.f("ix_finals_signed_at"), "finals", ["signed_at"])
    op.create_index(op.f("ix_finals_verdict_study_id"), "finals", ["verdict", "study_id"])
    name, where = op.f("ix_finals_changed_in"), sa.text("changed_in IS NOT NULL")
    op.create_index(name, "finals", ["changed_in"], sqlite_where=where, postgresql_where=where)
