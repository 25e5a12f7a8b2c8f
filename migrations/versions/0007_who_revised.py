"""Who made each revision, and why."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

ENTRY = """
    SELECT {} FROM audit
    WHERE subject = revisions.study_id AND audit.revision = revisions.revision
    AND action IN ('reanalyse', 'correct fit', 'revise', 'withdraw') ORDER BY audit.id LIMIT 1
"""
# "revise" stood for new images, pairing and unpairing alike.
CAUSE = """CASE action WHEN 'reanalyse' THEN 'reanalysed' WHEN 'correct fit' THEN 'fit-corrected'
    WHEN 'withdraw' THEN 'withdrawn' END"""


def upgrade() -> None:
    """Later revisions get what the audit trail says of them. First ones need nothing."""
    for name in ("made_by", "cause", "note"):
        op.add_column("revisions", sa.Column(name, sa.Text()))
    maker, cause = ENTRY.format("NULLIF(actor, 'pairing')"), ENTRY.format(CAUSE)
    op.execute(
        f"UPDATE revisions SET made_by = ({maker}), cause = COALESCE(({cause}), 'unknown') "
        "WHERE revision > 1"
    )
