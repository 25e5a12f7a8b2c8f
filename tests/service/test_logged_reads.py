from datetime import UTC, datetime

import pytest
from click.testing import CliRunner
from sqlalchemy import func, select

from myopolar.cli import main
from myopolar.cohorts.log.reader import read_log
from myopolar.cohorts.reader import read_cohort
from myopolar.domain.caller import OPERATOR, Caller
from myopolar.domain.errors import ForbiddenError, RefusedError
from myopolar.domain.read import Read
from myopolar.service.export import export_cohort
from myopolar.service.logged_reads import load_log, unload_logs
from myopolar.store import audit, tables
from tests.exchange.desk import open_desk, sample_report, volume

ANN = Caller("user:ann", "read")
HEADINGS = "Accession,MRN,Date,Read by,Result,SSS,LVEF,Territory,Cath\n"


@pytest.fixture(params=["sqlite", "postgresql"])
def desk(request, tmp_path):
    server = request.getfixturevalue("postgres") if request.param == "postgresql" else None
    with open_desk(tmp_path, server, blind_reads=True) as opened:
        yield opened


def load(desk, rows, caller=OPERATOR, **options):
    (sheet := desk.service.settings.data_dir / "log.csv").write_text(HEADINGS + rows)
    try:
        log = read_log(sheet)
    except RefusedError:  # the mapping has been drafted
        log = read_log(sheet)
    return load_log(desk.database, caller, log, **options)


def scan(number, phase="Stress", **more):
    names = {"AccessionNumber": f"A{number}", "PatientID": f"P{number}"}
    return volume(phase, f"1.2.{number}", **names | more)


def actions(desk, study_id):
    with desk.database.read() as connection:
        return [entry.action for entry in audit.trail(connection, study_id, OPERATOR.name)]


def test_a_log_is_loaded_once_marked_audited_exported_and_erased(desk, tmp_path):
    first, second = desk.done(scan(1)), desk.done(scan(2))
    desk.listed()  # which shows the opinion, but long after the study
    rows = "A1,,,Ann,Abnormal,9,48%,LAD,LAD 80%\n,P2,2026-01-05,Bo,Equivocal,3,,,\nA3,,,Bo,Normal\n"
    with pytest.raises(ForbiddenError):
        load(desk, rows, ANN)
    assert load(desk, rows, dry_run=True).reads == {"loaded": 2}
    done = load(desk, rows)
    assert (done.reads, [entry.name for entry in done.matched.unused]) == ({"loaded": 2}, ["A3"])
    assert load(desk, rows.replace("Ann", "ANN")).reads == {"loaded before": 2}
    assert actions(desk, first).count("load read") == 1
    [read] = desk.service.reads.of_study(OPERATOR, first)
    assert (read.reader, read.from_log, read.opinion_shown) == ("log:ann", True, False)

    export_cohort(desk.database, OPERATOR, tmp_path / "c.csv")
    exported = {s.reads[0].workstation.sss: s.reads[0] for s in read_cohort(tmp_path / "c.csv")}
    said = exported[9].study
    assert (said.study_abnormal, said.defect_territories, said.cad_lad) == (True, {"LAD"}, True)
    assert (exported[9].workstation.stress_ef, exported[3].study.study_equivocal) == (48, True)

    assert load(desk, "A1,,,Ann,Abnormal,9,48%,,LAD 80%\n").reads == {"loaded": 1}
    desk.service.studies.erase(OPERATOR, first)
    desk.service.reads.record(ANN, second, Read(perfusion={"abnormal": True}))
    assert unload_logs(desk.database, OPERATOR) == 1
    assert "unload reads" in actions(desk, second)
    with desk.database.read() as connection:
        assert connection.scalar(select(func.count()).select_from(tables.reads)) == 1


def test_a_name_in_a_log_is_no_caller_and_lifts_no_blinding(desk):
    study_id = desk.done(scan(1))
    load(desk, "A1,,,ann,Normal\nA1,,,user:ann,Normal\n")
    assert desk.service.studies.fetch(ANN, study_id).opinion_hidden
    assert desk.service.reads.of_study(ANN, study_id) == []


def test_a_read_of_a_study_whose_opinion_was_out_at_the_time_is_not_taken_as_blinded(desk):
    study_id = desk.done(scan(1, StudyDate=f"{datetime.now(UTC):%Y%m%d}"))
    desk.service.studies.fetch(OPERATOR, study_id)
    for blinded, new in ((False, 1), (False, 0), (True, 1), (True, 0), (False, 0)):
        assert load(desk, "A1,,,Ann,Normal\n", blinded=blinded).reads["loaded"] == new
    record = desk.service.reads.of_study(OPERATOR, study_id)
    assert [read.opinion_shown for read in record] == [True, False]


def test_either_half_finds_a_pair_and_what_was_logged_lapses_with_the_images(desk):
    study_id = desk.done(scan(1, "Rest"))
    load(desk, "A1,,,Ann,Normal,,60\n")
    desk.send(scan(2, PatientID="P1", StudyDate="20260106"), scan(3))
    desk.close()
    with pytest.raises(RefusedError, match="row 2 is queued"):
        load(desk, "A3,,,Ann,Normal\n")
    desk.finish()
    assert [read.lapsed for read in desk.service.reads.of_study(OPERATOR, study_id)] == [True]
    assert load(desk, "A2,,,Ann,Normal,,60\nA1,,,Ann,Normal\n").reads == {"loaded": 1}
    assert load(desk, ",P1,2026-01-06,Ann,Normal,,60\n").reads == {"loaded before": 1}


def test_a_read_of_stress_is_not_loaded_onto_rest_alone(tmp_path):
    report = sample_report()
    rest = report.model_copy(update={"maps": [m for m in report.maps if m.phase == "rest"]})
    with open_desk(tmp_path) as desk:
        half, _ = (desk.done(scan(number, "Rest"), report=rest) for number in (1, 2))
        done = load(desk, "A1,,,Ann,Abnormal,9,,LAD\nA2,,,Ann,Abnormal\n")
        assert desk.service.reads.of_study(OPERATOR, half) == []
    [unused], [ignored] = done.matched.unused, done.matched.ignored
    assert "row 2 has stress scores, and usable images of rest alone" in unused.reason
    assert (done.reads, "row 3 has no stress images" in ignored) == ({"loaded": 1}, True)


def test_a_row_that_is_left_out_says_if_an_earlier_load_of_it_still_stands(tmp_path):
    with open_desk(tmp_path) as desk:
        for number in (1, 2, 3):
            desk.done(scan(number))
        load(desk, "A1,,,Ann,Normal\n")
        done = load(desk, "A1,P9,,Ann,Normal\nA2,P9,,Ann,Normal\nA3,P3,,Ann,Normal\n")
    assert ["reads unload" in entry.reason for entry in done.matched.unused] == [True, False]


def test_the_command_drafts_a_mapping_then_says_what_it_did(tmp_path):
    with open_desk(tmp_path) as desk:
        desk.done(scan(1))
    (log := tmp_path / "log.csv").write_text(HEADINGS + "A1,P1,,Ann,Normal,0,>70\nA1x,,,,Normal\n")
    runner = CliRunner(env={"MYOPOLAR_DATA_DIR": str(tmp_path)})
    first, second = (runner.invoke(main, ["reads", "load", str(log)]) for _ in range(2))
    assert (first.exit_code, second.exit_code) == (1, 0)
    for said in ('`LVEF` in row 2 is ">70"', "`Accession` in row 3 is A1x", "Reads loaded: 1."):
        assert said in second.output
    assert "Reads removed: 1." in runner.invoke(main, ["reads", "unload", "--yes"]).output
