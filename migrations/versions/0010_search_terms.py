"""The terms that a search finds each study by, in place of the start of its patient's name."""

import orjson
import sqlalchemy as sa
from alembic import op

# Not copied here: the terms must be those that the running release searches for.
from myopolar.store.search_terms import terms_of

revision = "0010"
down_revision = "0009"

KEY = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
LATEST = """
    SELECT studies.id, identity, patient_id, accession, other_accession
    FROM studies JOIN revisions ON study_id = studies.id AND revisions.revision = studies.revision
    WHERE studies.id > :last AND study_id > :last ORDER BY studies.id LIMIT 5000
"""


def upgrade() -> None:
    """The index is built last, which is far quicker."""
    terms = op.create_table(
        "search_terms",
        sa.Column("study_id", KEY, nullable=False),
        sa.Column("term", KEY, nullable=False),
        sa.ForeignKeyConstraint(
            ["study_id"], ["studies.id"], name=op.f("fk_search_terms_study_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("study_id", "term", name=op.f("pk_search_terms")),
        sqlite_with_rowid=False,
    )
    connection, last = op.get_bind(), ""
    while studies := connection.execute(sa.text(LATEST), {"last": last}).all():
        rows = [
            {"study_id": study_id, "term": term}
            for study_id, identity, *codes in studies
            for term in terms_of(orjson.loads(identity).get("patient", {}).get("name"), *codes)
        ]
        if rows:
            connection.execute(terms.insert(), rows)
        last = studies[-1].id
    op.create_index(op.f("ix_search_terms_term_study_id"), "search_terms", ["term", "study_id"])
    op.drop_index(op.f("ix_studies_patient_name_id"), "studies")
    op.drop_column("studies", "patient_name")
