"""Each revision's verdict, which lists show and filter by in place of the call on perfusion."""

import math
import re
from typing import Any

import orjson
import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

REPORTED = (
    "SELECT id, report, identity FROM revisions WHERE id > :last AND report IS NOT NULL ORDER BY id"
)
BATCH = 500
JUDGED = sa.text("UPDATE revisions SET verdict = :verdict WHERE id IN :ids").bindparams(
    sa.bindparam("ids", expanding=True)
)

# The rules are copied here, so that what a stored report is given does not depend on the release
# that happens to migrate it.
DOUBTS = {
    *("series-left-out", "view-dropped", "rest-only", "uneven-segments"),
    *("fit-doubtful", "orientation-doubtful", "low-counts"),
    *("extracardiac-activity", "field-of-view"),
    *("low-ef", "ef-fall", "dilated-ventricle", "raised-tid"),
    *("possible-attenuation", "disagreement", "possibly-mirrored", "worse-at-rest"),
    *("cad-disagreement", "nondiagnostic-slices", "missing-slices", "partial-coverage"),
    "untrained-patterns",
}
# Both apply to the whole number that a report shows: an EF under 40, an EDV over 140 or 180.
ABNORMAL_EF, DILATED_EDV_ML = 39.5, {"F": 140.5, "M": 180.5, None: 180.5}
ABNORMAL_SUMMED_SCORE = 4
RUBIDIUM = re.compile(r"rubidi|(?<![a-z])rb(cl)?(?![a-z])|cardiogen|ruby", re.IGNORECASE)
UPPER_RUBIDIUM_TID = 1.13
NEAR_THRESHOLD = math.exp(-1.1)  # as a share of its odds


def upgrade() -> None:
    """The reports stay as they are. The index is built last, which is far quicker."""
    op.drop_index(op.f("ix_revisions_abnormal_study_id"), "revisions")
    op.add_column("revisions", sa.Column("verdict", sa.Text(), nullable=True))
    connection, last = op.get_bind(), 0
    while rows := connection.execute(sa.text(f"{REPORTED} LIMIT {BATCH}"), {"last": last}).all():
        judged: dict[str, list[int]] = {}
        for row in rows:
            sex = orjson.loads(row.identity)["patient"].get("sex")
            judged.setdefault(verdict_of(orjson.loads(row.report), sex), []).append(row.id)
        for verdict, ids in judged.items():
            connection.execute(JUDGED, {"verdict": verdict, "ids": ids})
        last = rows[-1].id
    op.create_index(
        op.f("ix_revisions_verdict_study_id"),
        "revisions",
        ["verdict", "study_id"],
        sqlite_where=sa.text("verdict IS NOT NULL"),
        postgresql_where=sa.text("verdict IS NOT NULL"),
    )


def verdict_of(report: Any, sex: str | None) -> str:
    """For a report of release 0.1.0, on perfusion or on MRI."""
    call, maps = report["abnormal"], report.get("maps", [])
    ventricles = [view["ventricle"] for view in maps if view["ventricle"]]
    if call["positive"] or any(v["ef"] is not None and v["ef"] < ABNORMAL_EF for v in ventricles):
        return "abnormal"
    doubts = [finding["code"] in DOUBTS for finding in report["quality"]]
    if maps:
        probability, threshold = call["probability"], call["threshold"]
        rubidium = any(RUBIDIUM.search(view["tracer"] or "") for view in maps)
        doubts += (
            probability * (1 - threshold) >= NEAR_THRESHOLD * threshold * (1 - probability),
            max(report["sss"] or 0, report["srs"] or 0) >= ABNORMAL_SUMMED_SCORE,
            bool(report["cad"] and report["cad"]["positive"]),
            rubidium and (report["tid"] or 0) > UPPER_RUBIDIUM_TID,
            any((ventricle["edv_ml"] or 0) >= DILATED_EDV_ML[sex] for ventricle in ventricles),
        )
    return "equivocal" if any(doubts) else "normal"
