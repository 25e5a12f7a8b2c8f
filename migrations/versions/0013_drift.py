"""Running totals for drift."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"

KEY = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
GROUP: dict[str, Any] = {"origin": KEY, "month": sa.Date(), "camera": KEY}
COUNTS = (
    *("studies", "normal", "equivocal", "abnormal", "no_verdict"),
    *("fits", "failed_fit", "corrected_fit", "out_of_scope", "deliveries", "withheld"),
)


def upgrade() -> None:
    """Stored studies are only marked here. Workers count them while the service runs."""
    shared = GROUP | dict.fromkeys(COUNTS, sa.Integer())
    op.create_table(
        "drift_marks",
        sa.Column("study_id", KEY, nullable=False),
        sa.Column("token", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("study_id", "token", name=op.f("pk_drift_marks")),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "drift_entries",
        sa.Column("study_id", KEY, nullable=False),
        *(sa.Column(name, kind, nullable=False) for name, kind in shared.items()),
        sa.Column("departure", sa.LargeBinary()),
        sa.ForeignKeyConstraint(
            ["study_id"], ["studies.id"], name=op.f("fk_drift_entries_study_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("study_id", name=op.f("pk_drift_entries")),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "drift_totals",
        *(sa.Column(name, kind, nullable=False) for name, kind in shared.items()),
        sa.Column("camera_name", KEY, nullable=False),
        sa.Column("segments", sa.LargeBinary()),
        sa.Column("by_chance", sa.Float()),
        sa.Column("histograms", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint(*GROUP, name=op.f("pk_drift_totals")),
    )
    op.execute("INSERT INTO drift_marks (study_id, token) SELECT id, 0 FROM studies")
