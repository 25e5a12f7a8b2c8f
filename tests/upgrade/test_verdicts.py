"""The verdict that the migration gives to each kind of report of release 0.1.0."""

import json
import sqlite3
from contextlib import closing
from copy import deepcopy

from myopolar.settings import Settings
from myopolar.store.database import Database
from tests.upgrade.test_releases import frozen  # noqa: F401


def finding(code):
    return {"quality": [{"code": code, "message": ""}]}


def function(**measured):
    return {"ventricle": {"ef": None, "edv_ml": None} | measured}


def call(probability, positive=False):
    return {"probability": probability, "positive": positive, "threshold": 0.5}


# What is changed in a normal report and in its first map, and the verdict.
PERFUSION = [
    ({}, {}, "normal"),
    (finding("outside-scope"), function(ef=60, edv_ml=140.4), "normal"),
    ({"abnormal": call(0.5, True)}, {}, "abnormal"),
    ({"abnormal": call(0.25)}, {}, "equivocal"),
    ({"abnormal": call(0.24)}, {}, "normal"),
    (finding("low-ef"), function(ef=21), "abnormal"),
    (finding("low-ef"), function(ef=39.5), "equivocal"),
    ({}, function(edv_ml=181), "equivocal"),
    ({"sss": 4}, {}, "equivocal"),
    ({"sss": None, "srs": 4}, {}, "equivocal"),
    ({"cad": call(0.6, True)}, {}, "equivocal"),
    ({"tid": 1.15}, {"tracer": "Tc-99m"}, "normal"),
    ({"tid": 1.13}, {"tracer": "Rb-82"}, "normal"),
    *(({"tid": 1.15}, {"tracer": name}, "equivocal") for name in ("Rb-82", "82Rb", "Rubidium")),
    *(
        (finding(code), {}, "equivocal")
        for code in ("disagreement", "rest-only", "fit-doubtful", "raised-tid", "view-dropped")
    ),
]
MRI = [
    ({"quality": []}, "normal"),
    (finding("spacing-assumed"), "normal"),
    *(
        (finding(code), "equivocal")
        for code in ("nondiagnostic-slices", "missing-slices", "partial-coverage")
    ),
]


def test_each_stored_report_gets_its_verdict_and_stays_as_it_was(frozen, tmp_path):  # noqa: F811
    then = json.loads((frozen / "sqlite" / "answers.json").read_text())["revisions"]
    reports = {r["study"]["patient"]["id"]: json.loads(r["report"]) for r in then}
    cases = [(reports["MRI-STARTER"] | {"abnormal": call(0.1)} | change, v) for change, v in MRI]
    for change, of_map, verdict in PERFUSION:
        report = deepcopy(reports["IN-SCOPE"]) | {"abnormal": call(0.1)} | change
        report["maps"][0] |= of_map
        cases.append((report, verdict))
    cases = [(json.dumps(report).encode(), verdict) for report, verdict in cases] * 25  # 2 batches

    file = tmp_path / "myopolar.db"
    file.write_bytes((frozen / "sqlite" / "myopolar.db").read_bytes())
    same = "study_id, kind, status, created_at, updated_at, alone, identity, request"
    with closing(sqlite3.connect(file)) as connection, connection:
        connection.executemany(
            f"INSERT INTO revisions (revision, report, {same}) SELECT ?, ?, {same} FROM revisions "
            "WHERE id = (SELECT min(id) FROM revisions WHERE status = 'done')",
            [(number, report) for number, (report, _) in enumerate(cases, 100)],
        )
    with closing(Database(Settings(data_dir=tmp_path))) as database, database.read() as connection:
        query = "SELECT report, verdict FROM revisions WHERE revision >= 100 ORDER BY revision"
        found = connection.exec_driver_sql(query).all()
    assert [row.verdict for row in found] == [verdict for _, verdict in cases]
    assert [row.report for row in found] == [report for report, _ in cases]
