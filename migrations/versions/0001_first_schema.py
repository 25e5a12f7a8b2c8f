"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
KEY = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
INSTANT = sa.DateTime(timezone=True)


def upgrade() -> None:
    """Create every table."""
    op.create_table(
        "accounts",
        sa.Column("name", KEY, nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("password_hash", sa.Text(), nullable=True),
        sa.Column("created_at", INSTANT, nullable=False),
        sa.PrimaryKeyConstraint("name", name=op.f("pk_accounts")),
    )
    op.create_table(
        "api_keys",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("name", KEY, nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("digest", KEY, nullable=False),
        sa.Column("created_at", INSTANT, nullable=False),
        sa.Column("revoked_at", INSTANT, nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_api_keys")),
        sa.UniqueConstraint("digest", name=op.f("uq_api_keys_digest")),
    )
    op.create_table(
        "audit",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("at", INSTANT, nullable=False),
        sa.Column("actor", KEY, nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("subject", KEY, nullable=False),
        sa.Column("revision", sa.Integer(), nullable=True),
        sa.Column("opinion_shown", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_audit")),
    )
    op.create_index(op.f("ix_audit_subject_actor"), "audit", ["subject", "actor"])
    op.create_table(
        "bundles",
        sa.Column("sha256", KEY, nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("version", sa.Text(), nullable=False),
        sa.Column("archive", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("sha256", name=op.f("pk_bundles")),
    )
    op.create_table(
        "destinations",
        sa.Column("name", KEY, nullable=False),
        sa.PrimaryKeyConstraint("name", name=op.f("pk_destinations")),
    )
    op.create_table(
        "sign_in_attempts",
        sa.Column("name_digest", KEY, nullable=False),
        sa.Column("address", KEY, nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("since", INSTANT, nullable=False),
        sa.PrimaryKeyConstraint("name_digest", "address", name=op.f("pk_sign_in_attempts")),
    )
    op.create_index(op.f("ix_sign_in_attempts_since"), "sign_in_attempts", ["since"])
    op.create_table(
        "studies",
        sa.Column("id", KEY, nullable=False),
        sa.Column("owner", KEY, nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("created_at", INSTANT, nullable=False),
        sa.Column("idempotency_key", KEY, nullable=True),
        sa.Column("content_digest", sa.Text(), nullable=True),
        sa.Column("patient_id", KEY, nullable=True),
        sa.Column("patient_issuer", KEY, nullable=True),
        sa.Column("patient_name", KEY, nullable=True),
        sa.Column("accession", KEY, nullable=True),
        sa.Column("study_uid", KEY, nullable=True),
        sa.Column("day", sa.Date(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_studies")),
    )
    op.create_index(
        op.f("ix_studies_accession_id"),
        "studies",
        ["accession", "id"],
        sqlite_where=sa.text("accession IS NOT NULL"),
        postgresql_where=sa.text("accession IS NOT NULL"),
    )
    op.create_index(op.f("ix_studies_day_id"), "studies", ["day", "id"])
    op.create_index(
        op.f("ix_studies_idempotency_key_owner"),
        "studies",
        ["idempotency_key", "owner"],
        unique=True,
        sqlite_where=sa.text("idempotency_key IS NOT NULL"),
        postgresql_where=sa.text("idempotency_key IS NOT NULL"),
    )
    op.create_index(op.f("ix_studies_owner_id"), "studies", ["owner", "id"])
    op.create_index(
        op.f("ix_studies_patient_id_id"),
        "studies",
        ["patient_id", "id"],
        sqlite_where=sa.text("patient_id IS NOT NULL"),
        postgresql_where=sa.text("patient_id IS NOT NULL"),
    )
    op.create_index(
        op.f("ix_studies_patient_name_id"),
        "studies",
        ["patient_name", "id"],
        sqlite_where=sa.text("patient_name IS NOT NULL"),
        postgresql_where=sa.text("patient_name IS NOT NULL"),
    )
    op.create_index(
        op.f("ix_studies_study_uid_id"),
        "studies",
        ["study_uid", "id"],
        sqlite_where=sa.text("study_uid IS NOT NULL"),
        postgresql_where=sa.text("study_uid IS NOT NULL"),
    )
    op.create_table(
        "workers",
        sa.Column("name", KEY, nullable=False),
        sa.Column("provider", sa.Text(), nullable=False),
        sa.Column("seen_at", INSTANT, nullable=False),
        sa.Column("metrics", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("name", name=op.f("pk_workers")),
    )
    op.create_table(
        "activations",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("sha256", KEY, nullable=False),
        sa.Column("at", INSTANT, nullable=False),
        sa.Column("chosen", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["sha256"], ["bundles.sha256"], name=op.f("fk_activations_sha256")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_activations")),
    )
    op.create_table(
        "gatherings",
        sa.Column("study_id", KEY, nullable=False),
        sa.Column("arrived_at", INSTANT, nullable=False),
        sa.Column("due_at", INSTANT, nullable=True),
        sa.Column("pairing", KEY, nullable=False),
        sa.ForeignKeyConstraint(
            ["study_id"], ["studies.id"], name=op.f("fk_gatherings_study_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("study_id", name=op.f("pk_gatherings")),
    )
    op.create_index(
        op.f("ix_gatherings_due_at"),
        "gatherings",
        ["due_at"],
        sqlite_where=sa.text("due_at IS NOT NULL"),
        postgresql_where=sa.text("due_at IS NOT NULL"),
    )
    op.create_index(
        op.f("ix_gatherings_study_id"),
        "gatherings",
        ["study_id"],
        sqlite_where=sa.text("pairing = 'ambiguous'"),
        postgresql_where=sa.text("pairing = 'ambiguous'"),
    )
    op.create_table(
        "instances",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("study_id", KEY, nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("study_uid", KEY, nullable=False),
        sa.Column("series_uid", sa.Text(), nullable=False),
        sa.Column("sop_instance_uid", KEY, nullable=False),
        sa.Column("usable", sa.Boolean(), nullable=False),
        sa.Column("phase", sa.Text(), nullable=True),
        sa.Column("study_date", sa.Date(), nullable=True),
        sa.Column("patient", sa.Text(), nullable=False),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["study_id"], ["studies.id"], name=op.f("fk_instances_study_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_instances")),
    )
    op.create_index(
        op.f("ix_instances_study_id_sop_instance_uid"),
        "instances",
        ["study_id", "sop_instance_uid"],
    )
    op.create_index(op.f("ix_instances_study_uid_study_id"), "instances", ["study_uid", "study_id"])
    op.create_table(
        "reads",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("study_id", KEY, nullable=False),
        sa.Column("reader", KEY, nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("recorded_at", INSTANT, nullable=False),
        sa.Column("opinion_shown", sa.Boolean(), nullable=False),
        sa.Column("perfusion", sa.Text(), nullable=True),
        sa.Column("angiography", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(
            ["study_id"], ["studies.id"], name=op.f("fk_reads_study_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_reads")),
    )
    op.create_index(op.f("ix_reads_study_id_reader"), "reads", ["study_id", "reader"])
    op.create_table(
        "revisions",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("study_id", KEY, nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("status", KEY, nullable=False),
        sa.Column("abnormal", sa.Boolean(), nullable=True),
        sa.Column("created_at", INSTANT, nullable=False),
        sa.Column("updated_at", INSTANT, nullable=False),
        sa.Column("alone", sa.Boolean(), nullable=False),
        sa.Column("attempts", sa.Integer(), server_default="0", nullable=False),
        sa.Column("token", sa.Text(), nullable=True),
        sa.Column("lease_until", INSTANT, nullable=True),
        sa.Column("bundle_sha256", sa.Text(), nullable=True),
        sa.Column("reason", sa.Text(), nullable=True),
        sa.Column("identity", sa.Text(), nullable=False),
        sa.Column("report", sa.LargeBinary(), nullable=True),
        sa.Column("request", sa.LargeBinary(), nullable=False),
        sa.Column("display", sa.LargeBinary(), nullable=True),
        sa.ForeignKeyConstraint(
            ["study_id"], ["studies.id"], name=op.f("fk_revisions_study_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_revisions")),
        sa.UniqueConstraint("study_id", "revision", name=op.f("uq_revisions_study_id_revision")),
        sqlite_autoincrement=True,
    )
    op.create_index(
        op.f("ix_revisions_abnormal_study_id"),
        "revisions",
        ["abnormal", "study_id"],
        sqlite_where=sa.text("abnormal IS NOT NULL"),
        postgresql_where=sa.text("abnormal IS NOT NULL"),
    )
    op.create_index(
        op.f("ix_revisions_alone_updated_at"),
        "revisions",
        ["alone", "updated_at"],
        sqlite_where=sa.text("status = 'queued'"),
        postgresql_where=sa.text("status = 'queued'"),
    )
    op.create_index(op.f("ix_revisions_status_study_id"), "revisions", ["status", "study_id"])
    op.create_index(op.f("ix_revisions_updated_at"), "revisions", ["updated_at"])
    op.create_table(
        "sessions",
        sa.Column("digest", KEY, nullable=False),
        sa.Column("account", KEY, nullable=False),
        sa.Column("created_at", INSTANT, nullable=False),
        sa.Column("seen_at", INSTANT, nullable=False),
        sa.ForeignKeyConstraint(["account"], ["accounts.name"], name=op.f("fk_sessions_account")),
        sa.PrimaryKeyConstraint("digest", name=op.f("pk_sessions")),
    )
    op.create_index(op.f("ix_sessions_account"), "sessions", ["account"])
    op.create_table(
        "uploads",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("study_id", KEY, nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("phase", sa.Text(), nullable=True),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["study_id"], ["studies.id"], name=op.f("fk_uploads_study_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_uploads")),
    )
    op.create_index(op.f("ix_uploads_study_id"), "uploads", ["study_id"])
    op.create_table(
        "deliveries",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("revision_id", SERIAL, nullable=False),
        sa.Column("destination", KEY, nullable=False),
        sa.Column("status", KEY, nullable=False),
        sa.Column("attempts", sa.Integer(), server_default="0", nullable=False),
        sa.Column("token", sa.Text(), nullable=True),
        sa.Column("due_at", INSTANT, nullable=True),
        sa.Column("created_at", INSTANT, nullable=False),
        sa.Column("updated_at", INSTANT, nullable=False),
        sa.Column("detail", sa.Text(), nullable=True),
        sa.Column("withheld", sa.Text(), server_default="[]", nullable=False),
        sa.ForeignKeyConstraint(
            ["revision_id"],
            ["revisions.id"],
            name=op.f("fk_deliveries_revision_id"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_deliveries")),
        sa.UniqueConstraint(
            "revision_id", "destination", name=op.f("uq_deliveries_revision_id_destination")
        ),
        sqlite_autoincrement=True,
    )
    op.create_index(
        op.f("ix_deliveries_destination_due_at"),
        "deliveries",
        ["destination", "due_at"],
        sqlite_where=sa.text("due_at IS NOT NULL"),
        postgresql_where=sa.text("due_at IS NOT NULL"),
    )
    op.create_index(op.f("ix_deliveries_status_id"), "deliveries", ["status", "id"])
    if op.get_bind().dialect.name == "postgresql":
        # Compressing a request and its report takes longer than analysing the study.
        op.execute("ALTER TABLE revisions ALTER request SET STORAGE EXTERNAL")
        op.execute("ALTER TABLE revisions ALTER report SET STORAGE EXTERNAL")
        op.execute("ALTER TABLE uploads ALTER data SET STORAGE EXTERNAL")
