import json
from datetime import date, timedelta

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy import select

from benchmarks.accuracy.drift import LOW_INFERIOR_WALL, SAME
from myopolar.domain.caller import OPERATOR, Caller
from myopolar.domain.drift import NOT_STATED, OTHERS, months_before
from myopolar.domain.findings import FindingCode
from myopolar.domain.outcome import Result
from myopolar.domain.patient import StudyIdentity
from myopolar.domain.report import Finding, VentricleReport
from myopolar.domain.submission import Submission
from myopolar.imaging.typical_map import PLAIN_SHIFT
from myopolar.jobs.delivery.attempts import deliver_next
from myopolar.jobs.drift import DriftCounter
from myopolar.service.drift import MOST_CAMERAS
from myopolar.store import drift, queue, studies
from myopolar.store.columns import now
from myopolar.store.studies import Draft, NewStudy
from myopolar.store.tables import drift_entries, drift_marks, drift_totals
from myopolar_train.simulation.maps.studies import simulate
from tests.exchange.desk import open_desk, pipeline, sample_report, volume
from tests.exchange.peers import Hook
from tests.exchange.test_delivery import work

TODAY = now().date()
READER = Caller("user:reader", "read")


@pytest.fixture(params=["sqlite", "postgresql"])
def desk(request, tmp_path):
    server = request.getfixturevalue("postgres") if request.param == "postgresql" else None
    with open_desk(tmp_path, server, blind_reads=True) as opened:
        yield opened


def on(camera, name="lad-ischaemia", **of_maps):
    report = sample_report(name)
    maps = [view.model_copy(update={"camera": camera} | of_maps) for view in report.maps]
    return report.model_copy(update={"maps": maps})


def end(desk, reports, alone=False, display=None):
    """The queued studies get these reports. None is nondiagnostic."""
    results = [
        Result("done", None, True, one.model_dump_json().encode(), display, one.verdict)
        if one
        else Result("nondiagnostic", "A reason.", None, None, display)
        for one in reports
    ]
    with desk.database.write() as connection:
        while results:
            claim = queue.claim(connection, alone, 60)
            queue.save(connection, claim, [results.pop(0) for _ in claim.jobs])


def store(desk, reports, day=TODAY, **how):
    draft = Draft(Submission(b"{}"), StudyIdentity(study_date=day), alone=False)
    news = [NewStudy("key:test", draft, **how) for _ in reports]
    with desk.database.write() as connection:
        studies.add(connection, news)
    end(desk, reports)
    return [new.id for new in news]


def table(desk, caller=OPERATOR, count=True, **which):
    while count and DriftCounter(desk.database)():
        pass
    return desk.service.drift.page(caller, "patient", **which)


def told(row):
    return {name: tuple(share) for name, share in row.shares.items() if share.some}


def scraped(desk, caller=OPERATOR):
    families = text_string_to_metric_families(desk.service.metrics.text(caller).decode())
    return [sample for family in families for sample in family.samples if "camera" in sample.labels]


def test_each_month_and_camera_has_its_shares(desk):
    outside = [Finding(code=FindingCode.OUTSIDE_SCOPE, message="")]
    normal = on("gamma-one", "normal").model_copy(update={"quality": outside})
    store(desk, [on("Gamma  One")] * 9)
    table(desk)
    store(desk, [normal] * 3 + [on(None), None])
    store(desk, [on("Gamma One")], months_before(TODAY, 1))
    assert [(row.camera, row.month, row.studies, told(row)) for row in table(desk).rows] == [
        (
            "Gamma One",
            TODAY.replace(day=1),
            12,
            {"abnormal": (9, 12), "normal": (3, 12), "out_of_scope": (3, 12)},
        ),
        ("Gamma One", months_before(TODAY, 1), 1, {}),  # its verdict would be the study's
        (NOT_STATED, TODAY.replace(day=1), 2, {"no_verdict": (1, 2)}),
    ]
    labels = {"origin": "patient", "camera": "Gamma One", "month": f"{TODAY:%Y-%m}"}
    labels |= {"months_ago": "0", "measure": "abnormal"}
    assert [(s.name, s.value) for s in scraped(desk) if s.labels == labels] == [
        ("myopolar_drift_share", 0.75),
        ("myopolar_drift_sample_size", 12),
    ]
    assert desk.service.drift.page(OPERATOR, "simulated").rows == []


def test_a_blinded_reader_learns_no_verdict_from_a_month_of_any_size(desk):
    store(desk, [on("A")] * 12)
    assert [told(row) for row in table(desk).rows] == [{"abnormal": (12, 12)}]
    assert [set(row.shares) for row in table(desk, READER).rows] == [{"no_verdict", "out_of_scope"}]
    measures = {sample.labels.get("measure") for sample in scraped(desk, READER)}
    assert measures == {None, "no_verdict", "out_of_scope"}


def test_a_failed_fit_is_its_camera_s_and_a_correction_takes_its_place(desk):
    camera = {"Manufacturer": "Gamma", "ManufacturerModelName": "One"}
    study_id = desk.send(volume("Stress", **camera))
    desk.close()
    end(desk, [None], alone=True, display=b"{}")
    [row] = table(desk).rows
    assert (row.camera, told(row)) == ("Gamma One", {"no_verdict": (1, 1), "failed_fit": (1, 1)})
    desk.service.submissions.reanalyse(OPERATOR, study_id)
    assert table(desk).rows == [row]
    end(desk, [on("Gamma One", ventricle=VentricleReport(corrected=True))], True, b"{}")
    assert [told(row) for row in table(desk).rows] == [{"corrected_fit": (1, 1)}]


def test_a_pair_counts_once_and_erasure_takes_it_out_at_once(desk):
    desk.done(volume("Stress", "1.2.3"))
    table(desk)
    half = desk.done(volume("Rest", "1.2.4"))
    assert [row.studies for row in table(desk).rows] == [1]
    desk.service.studies.erase(OPERATOR, half)
    with desk.database.read() as connection:
        for kept in (drift_entries, drift_marks, drift_totals):
            assert connection.execute(select(kept)).all() == []


def test_withheld_deliveries_are_counted_once_they_have_ended(tmp_path):
    with Hook() as hook:
        chart = {"kind": "fhir", "url": hook.url}
        destinations = {"out": chart, "trial": chart | {"research": True}}
        with open_desk(tmp_path, destinations=destinations) as desk:
            desk.done(volume("Stress", StudyDate=f"{TODAY:%Y%m%d}"))
            assert "withheld" not in table(desk).rows[0].shares
            work(desk)
            deliver_next(desk.service.settings, desk.database, "trial")
            assert table(desk).rows[0].shares["withheld"] == (1, 2)


def test_imported_studies_belong_to_the_month_of_their_acquisition(tmp_path):
    with open_desk(tmp_path) as desk:
        for month in range(1, 13):
            store(desk, [on("A")], date(2019, month, 28), imported=True)
        store(desk, [on("A")], date(1, 1, 1))
        store(desk, [on("A")], None, imported=True)
        store(desk, [on("A")], TODAY + timedelta(400))
        store(desk, [on("A")], None)
        latest = table(desk)
        assert [(row.month, row.studies) for row in latest.rows[:2]] == [
            (TODAY.replace(day=1), 1),
            (date(2019, 12, 1), 1),
        ]
        earlier = table(desk, until=latest.earlier)
        assert [row.month for row in earlier.rows] == [date(2019, 1, 1), date(1, 1, 1)]
        assert {sample.labels["months_ago"] for sample in scraped(desk)} == {"0"}


def test_cameras_names_cannot_swell_or_break_the_metrics(desk):
    odd = 'a"b\\c\n<i>\u202e' + "x" * 150
    store(desk, [on(odd), on("(others)")] * 11 + [on("DOE^JANE")])
    table(desk)
    name = ('a"b\\c <i>' + "x" * 150)[:64]
    assert {sample.labels["camera"] for sample in scraped(desk)} == {name, NOT_STATED, OTHERS}
    store(desk, [on(f"Camera {n}") for n in range(MOST_CAMERAS + 1)] * 10)
    assert len(table(desk).rows) == MOST_CAMERAS + 1
    counts = [sample.value for sample in scraped(desk) if sample.name == "myopolar_drift_studies"]
    assert (len(counts), sum(counts)) == (MOST_CAMERAS + 1, 113)


def test_a_slow_worker_cannot_undo_a_later_count_or_an_erasure(desk):
    study_id, other = store(desk, [on("A")] * 2)
    with desk.database.read() as connection:
        seen = drift.marks(connection, 10)
    desk.service.studies.erase(OPERATOR, other)
    counted = table(desk)
    with desk.database.write() as connection:
        drift.mark(connection, [study_id])
        assert not drift.record(connection, seen, {})
    assert table(desk, count=False).rows == counted.rows != []


def test_a_damaged_report_stops_no_other_study_from_being_counted(tmp_path):
    with open_desk(tmp_path) as desk:
        store(desk, [on("A"), on("A").model_copy(update={"maps": []})])
        counted = table(desk)
        assert ([row.studies for row in counted.rows], counted.uncounted) == ([1], 0)


ACTS = st.tuples(st.sampled_from(["store", "count", "erase", "again"]), st.integers(0, 5))


@settings(max_examples=8, suppress_health_check=[HealthCheck.too_slow])
@given(st.lists(ACTS, min_size=10, max_size=20))
def test_the_totals_are_those_of_the_studies_that_are_left(tmp_path_factory, acts):
    reports = [on(camera, name) for camera in "AB" for name in ("normal", "rca-scar")]

    def totals(desk):
        table(desk)
        with desk.database.read() as connection:
            return sorted(map(tuple, connection.execute(select(drift_totals))))

    with open_desk(tmp_path_factory.mktemp("changed")) as desk:
        left = dict(zip(store(desk, reports), reports, strict=True))
        for act, n in acts:
            report = reports[n % len(reports)]
            if act == "count":
                table(desk)
            elif act == "store" or not left:
                left[store(desk, [report])[0]] = report
            elif act == "erase":
                desk.service.studies.erase(OPERATOR, study_id := [*left][n % len(left)])
                del left[study_id]
            else:
                study = desk.service.studies.fetch(OPERATOR, [*left][n % len(left)])
                with desk.database.write() as connection:
                    draft = Draft(Submission(b"{}"), study.identity, alone=False)
                    studies.revise(connection, study.id, study.revision, draft)
                end(desk, [report])
                left[study.id] = report
        found = totals(desk)
    with open_desk(tmp_path_factory.mktemp("fresh")) as fresh:
        store(fresh, [*left.values()])
        assert found == totals(fresh)


def test_the_typical_map_moves_with_the_camera_and_not_with_disease(tmp_path):
    """Through the real analysis, on patients that the measure was not chosen on."""
    simulated = simulate(np.random.default_rng(3), 600)
    rest, stress = (simulated.maps[phase].values for phase in ("rest", "stress"))
    sick, well = (
        [*np.flatnonzero((simulated.abnormal == truth) & ~simulated.segmental)]
        for truth in (True, False)
    )
    with open_desk(tmp_path) as desk:
        for ago, (camera, diseased) in enumerate([(LOW_INFERIOR_WALL, 24), (SAME, 56), (SAME, 24)]):
            rows = [(sick if n < diseased else well).pop() for n in range(80)]
            both = [{"stress": stress[row], "rest": rest[row]} for row in rows]
            maps = [
                [{"phase": p, "values": (m * camera).tolist()} for p, m in one.items()]
                for one in both
            ]
            outcomes = pipeline().run([Submission(json.dumps({"maps": m}).encode()) for m in maps])
            store(desk, [outcome.report for outcome in outcomes], months_before(TODAY, ago))
        changed, sicker, usual = table(desk).rows
    assert sicker.shares["abnormal"].fraction > usual.shares["abnormal"].fraction + 0.2
    for quiet in (usual.from_normal, sicker.from_normal, sicker.from_earlier):
        assert quiet.distance < PLAIN_SHIFT
    assert usual.from_earlier is None
    for moved in (changed.from_normal, changed.from_earlier):
        assert moved.distance > 2 * PLAIN_SHIFT
        assert (moved.segment in (4, 10, 15), moved.moved < -8) == (True, True)
