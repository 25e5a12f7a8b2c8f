"""How many FHIR Observations each delivery has sent, so that all of them can be withdrawn."""

import json
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

# The database does not know which destinations are FHIR servers. The others ignore the number.
REPORTED = """
    SELECT deliveries.id, withheld, report
    FROM deliveries JOIN revisions ON revisions.id = revision_id
    WHERE deliveries.id > :last AND kind = 'perfusion' AND report IS NOT NULL
    ORDER BY deliveries.id LIMIT 500
"""
COUNTED = "UPDATE deliveries SET observations = :count WHERE id = :id"


def upgrade() -> None:
    """Deliveries so far are counted from their reports. A pending one may have gone before."""
    op.add_column(
        "deliveries", sa.Column("observations", sa.Integer(), nullable=False, server_default="0")
    )
    connection, last = op.get_bind(), 0
    while rows := connection.execute(sa.text(REPORTED), {"last": last}).all():
        counts = [
            {"id": row.id, "count": _sections(json.loads(row.report), row.withheld != "[]")}
            for row in rows
        ]
        connection.execute(sa.text(COUNTED), counts)
        last = rows[-1].id


def _sections(report: Any, clinical: bool) -> int:
    """As release 0.1.0 divided a report. A clinic got no section that rested on simulation."""
    study, cad = report["abnormal"], report.get("cad")
    vessels, maps = report["vessels"].values(), report["maps"]
    calls = [study, *(vessel["defect"] for vessel in vessels), *(view["abnormal"] for view in maps)]
    resting = [{call["evidence"], study["evidence"]} for call in calls]
    limits = {view.get(name) for view in maps for name in ("segments_evidence", "limits_evidence")}
    scores = sum(vessel["defect"]["positive"] for vessel in vessels) + 1 + len(maps)
    resting += [limits.union(*resting)] * scores
    if cad:
        calls = [cad, *(vessel["cad"] for vessel in vessels if vessel.get("cad"))]
        resting += [{call["evidence"], cad["evidence"]} for call in calls]
    measurements = len(maps) + (report.get("tid") is not None)
    return sum(not (clinical and "simulated" in one) for one in resting) + measurements
