"""`myopolar import`, from a folder and from Orthanc."""

import asyncio
import shutil
import time
import zipfile
from datetime import date, timedelta
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.deployment import Deployment
from harness.pacs import orthanc
from harness.processes import free_port
from myopolar.domain.caller import OPERATOR, Caller
from myopolar.domain.errors import UnavailableError
from myopolar.domain.submission import Submission, Upload
from myopolar.exchange.archive import folder as folder_module
from myopolar.exchange.archive import pacs as pacs_module
from myopolar.exchange.archive.folder import studies_in
from myopolar.exchange.archive.pacs import studies_at
from myopolar.exchange.archive.ranges import Census, Listed, Span
from myopolar.exchange.archive.retrieval import connected
from myopolar.jobs.retention import erase_expired
from myopolar.service.importing import Fate, Importer, Summary
from myopolar.settings import Destination
from myopolar.store import ledger, queue
from myopolar.store.columns import now
from myopolar.store.restoring import repeat
from myopolar.store.tables import metadata, revisions
from tests.exchange.clinic import SIGNER, SIGNING, ago, delivered, open_clinic, study
from tests.exchange.desk import ct, open_desk, sample_report
from tests.exchange.peers import Hook
from tests.intake.exports import encoded, pet, tracer, zipped
from tests.sites import SAMPLES

LISTENER = Caller("dicom", "submit")
PROJECTIONS = ["ORIGINAL", "PRIMARY", "TOMO", "EMISSION"]


def folder_of(root, *datasets):
    (folder := root / f"archive-{len([*root.iterdir()])}").mkdir()
    for number, dataset in enumerate(datasets):
        (folder / f"IM{number}").write_bytes(encoded(dataset))
    return folder


def imported(desk, source, **options):
    """From a folder, or from a function that lists a PACS's studies."""
    summary = Summary()
    listing = source if callable(source) else partial(studies_in, source)
    for _ in Importer(desk.service, summary, **options).run(listing(summary, lambda: None)):
        pass
    return summary


def contents(desk):
    with desk.database.read() as connection:
        tables = (t for t in metadata.sorted_tables if t.name not in ("bundles", "import_notes"))
        return {table.name: set(connection.execute(table.select())) for table in tables}


@pytest.fixture
def hook():
    with Hook() as server:
        yield server


@pytest.fixture
def desk(request, tmp_path, hook):
    server = request.getfixturevalue("postgres") if hasattr(request, "param") else None
    with open_clinic(tmp_path / "data", hook, server) as desk:
        with desk.database.write() as connection:
            connection.exec_driver_sql("DELETE FROM import_notes")
        yield desk


on_postgres = pytest.mark.parametrize("desk", ["postgresql"], indirect=True)


@on_postgres
def test_imports_wait_behind_today_and_are_never_unread_or_delivered(desk, tmp_path, hook):
    imported(desk, folder_of(tmp_path, *study(1), *study(2, days_ago=3)))
    today = desk.send(*study(3, days_ago=0, PatientID="P1"), caller=LISTENER)
    desk.close()
    with desk.database.read() as connection:
        assert (queue.backlog(connection)[0], queue.backlog(connection, True)[0]) == (1, 2)
    assert b"myopolar_import_queue_depth 2.0" in desk.service.metrics.text(OPERATOR)
    assert desk.finish()[0].study_id == today
    old, recent, _ = desk.listed()
    assert [(s.imported, s.status) for s in (old, recent)] == [(True, "done")] * 2
    assert [s.id for s in desk.listed(unread=True)] == [today]

    desk.service.submissions.reanalyse(OPERATOR, recent.id)
    desk.service.submissions.reanalyse(OPERATOR, today)
    assert [job.study_id for job in desk.finish()] == [today, recent.id]
    assert {delivery.study_id for delivery in desk.deliveries()} == {today}
    desk.service.finals.sign(SIGNER, recent.id, SIGNING)
    signed = delivered(desk, "trial")[-1]
    assert (signed.status, "imported" in signed.detail, len(hook.requests)) == ("withheld", True, 2)


def test_a_folder_is_accounted_for_and_a_second_import_changes_nothing(desk, tmp_path):
    stress, rest = study(1)
    corrected = study(1, phases=["Stress"], pixels="corrected")[0]
    corrected.SOPInstanceUID = stress.SOPInstanceUID
    corrected.SeriesInstanceUID = stress.SeriesInstanceUID
    folder = folder_of(
        tmp_path,
        *(stress, rest, corrected, ct(StudyInstanceUID="1.2.1")),
        *study(1, phases=["Raw"], ImageType=PROJECTIONS),
        *study(2, phases=["Bone"]),
        *study(3, phases=["Rest"]),
        *study(4, days_ago=399, phases=["Stress"], PatientID="P3"),
        *study(5, phases=["Rest"]),
    )
    (folder / "cut").write_bytes(encoded(study(5)[0])[:-50])
    (folder / "notes.txt").write_text("Exported by the physicist.")
    (folder / "loop").symlink_to(folder)
    with zipfile.ZipFile(folder / "disc.zip", "w") as disc:
        for number, dataset in enumerate(study(6)):
            disc.writestr(f"DICOM/{number}", encoded(dataset))

    summary = imported(desk, folder)
    assert summary.studies == {Fate.IMPORTED: 4, Fate.NO_HEART: 1, Fate.DAMAGED: 1}
    assert summary.passed_over.total() == 4
    [problem] = summary.problems
    assert str(folder / "cut") in problem
    assert len(desk.finish()) == 3  # the two-day study is analysed once, as a pair
    assert sorted((patient, len(used)) for patient, used in desk.used()) == [
        (f"P{n}", 2) for n in (1, 3, 6)
    ]

    before = contents(desk)
    copy = shutil.copytree(folder, tmp_path / "copy", ignore=shutil.ignore_patterns("loop"))
    for source, again in ((folder, False), (copy, True)):
        assert imported(desk, source, again=again).studies[Fate.UNCHANGED] == 4
        assert contents(desk) == before
    (folder / "cut").write_bytes(encoded(study(5)[0]))
    assert imported(desk, folder).studies[Fate.IMPORTED] == 1


def test_an_empty_file_is_named_and_its_study_gets_it_once_it_is_mended(desk, tmp_path):
    stress, rest = study(1)
    (empty := folder_of(tmp_path, rest) / "IM9").touch()
    [problem] = imported(desk, empty.parent).problems
    assert f"{empty} is empty" in problem
    empty.write_bytes(encoded(stress))
    assert imported(desk, empty.parent).studies == {Fate.COMPLETED: 1}


def test_a_zip_of_many_studies_is_not_read_again_for_each(desk, tmp_path, monkeypatch):
    files = {f"IM{n}": one for n, one in enumerate([*study(1), *study(2), *study(3)])}
    opened, unpack = [], folder_module.unpack
    monkeypatch.setattr(folder_module, "unpack", lambda zips: opened.append(1) or unpack(zips))
    assert imported(desk, folder_of(tmp_path, zipped(files))).studies == {Fate.IMPORTED: 3}
    assert len(opened) == 2  # to look, and to import


def test_a_stopped_import_goes_on_and_a_later_series_is_added(desk, tmp_path):
    stress, rest = study(3, days_ago=500)
    folder, summary = folder_of(tmp_path, *study(1), *study(2), stress), Summary()
    next(Importer(desk.service, summary).run(studies_in(folder, summary, lambda: None)))
    assert imported(desk, folder).studies == {Fate.UNCHANGED: 1, Fate.IMPORTED: 2}
    assert len(desk.finish()) == 3
    (folder / "later").write_bytes(encoded(rest))
    assert imported(desk, folder).studies == {Fate.UNCHANGED: 2, Fate.COMPLETED: 1}
    desk.finish()
    assert (desk.states(), desk.deliveries()) == ([(2, "done", 2), *[(1, "done", 2)] * 2], [])


def test_projections_come_too_when_only_they_tell_the_phase(desk, tmp_path):
    def scan(phase, time, number):
        own = {"phases": [phase], "AcquisitionDate": ago(400), "AcquisitionTime": time}
        recon = study(1, **own | {"phases": [f"Recon {number}"]})
        return *study(1, **own, ImageType=PROJECTIONS), *recon

    imported(desk, folder_of(tmp_path, *scan("Rest", "0901", 1), *scan("Stress", "1201", 2)))
    [(_, used)] = desk.used()
    assert sorted(used.values()) == ["rest", "stress"]


def uploaded(desk, datasets):
    """Posted whole, and ended with a report that names its series."""
    files = tuple(Upload(f"{n}.dcm", encoded(one)) for n, one in enumerate(datasets))
    posted = asyncio.run(desk.service.submissions.submit(OPERATOR, Submission(uploads=files)))
    report = sample_report().model_dump()
    used = {"name": "", "used": True, "reason": ""}
    report["series"] = [used | {"series_uid": one.SeriesInstanceUID} for one in datasets]
    desk.finish(report=sample_report().model_validate(report))
    return posted.id


def two_days():
    return [*study(4, 401, ["Rest"]), *study(5, 400, ["Stress"], PatientID="P4")]


def test_a_study_that_is_here_is_left_as_it_is(desk, tmp_path):
    desk.done(study(1)[0], *study(3), caller=LISTENER)
    desk.done(*study(2))  # by STOW-RS, under a key of its own
    uploaded(desk, two_days())
    refiled = study(3)
    for dataset in refiled:
        dataset.StudyInstanceUID, dataset.PatientID = "1.2.33", "ANOTHER"
    before = contents(desk)
    folder = folder_of(tmp_path, *study(1), *study(2), *refiled, *two_days())
    assert imported(desk, folder).studies == {Fate.HERE: 5}
    assert contents(desk) == before


@on_postgres
def test_an_erased_study_comes_back_only_when_asked_for(desk, tmp_path):
    folder = folder_of(tmp_path, *study(1), *study(2), *two_days())
    for study_id in (uploaded(desk, two_days()), desk.done(*study(1), caller=LISTENER)):
        desk.service.studies.erase(OPERATOR, study_id)
    assert imported(desk, folder).studies == {Fate.ERASED: 3, Fate.IMPORTED: 1}
    desk.finish()
    erase_expired(desk.database, 10)
    assert len(desk.listed()) == 1  # the period runs from its analysis, not from its day
    with desk.database.write() as connection:
        connection.execute(revisions.update().values(updated_at=now() - timedelta(11)))
    erase_expired(desk.database, 10)
    assert imported(desk, folder, again=True).studies == {Fate.ERASED: 4}

    with desk.database.read() as connection:
        lines = ledger.lines(connection)
    with open_desk(tmp_path / "restored from before") as restored:
        repeat(restored.database, lines)
        assert imported(restored, folder).studies == {Fate.ERASED: 4}
    assert imported(desk, folder, erased_too=True).studies == {Fate.IMPORTED: 4}
    assert imported(desk, folder).studies == {Fate.UNCHANGED: 4}


@pytest.mark.parametrize("case", ["sent again", "its stress", "its other day", "a person pairs"])
def test_an_import_does_not_hide_one_of_todays_patients(desk, tmp_path, case):
    stress, rest = study(1, days_ago=1)
    imported(desk, folder_of(tmp_path, rest, *study(2)))
    desk.finish()
    first = desk.listed(patient="P1")[0].id
    name = {"PatientName": "SIMULATED^RESPELT"} if case == "a person pairs" else {}
    other_day = study(3, 0, ["Stress"], PatientID="P1", **name)[0]
    sent = {"sent again": rest, "its stress": stress}.get(case, other_day)
    study_id = desk.done(*study(2), sent, caller=LISTENER)
    if name:
        study_id = desk.pairing.settle(OPERATOR, study_id, first).id
        desk.finish()
    [unread] = desk.listed(unread=True)
    assert (unread.id, unread.imported) == (study_id, False)
    assert (unread.id, unread.revision) in {(d.study_id, d.revision) for d in desk.deliveries()}
    assert desk.listed(patient="P2")[0].imported  # an old one that is sent again stays so


START = date(2024, 1, 1)


@given(
    st.lists(st.tuples(st.integers(0, 40), st.sampled_from([None, 0, 540, 541, 720, 1439]))),
    st.integers(2, 8),
    st.sampled_from([0, 0xA700]),
)
def test_no_cap_loses_a_study_unmentioned(moments, cap, status):
    def ask(span):
        whole_days = "StudyTime" not in span.keys
        matches = [
            str(number)
            for number, (day, minute) in enumerate(moments)
            if span.first <= START + timedelta(day) <= span.last
            and (
                whole_days or (minute is not None and span.from_minute <= minute <= span.to_minute)
            )
        ]
        found.update(matches[:cap])
        return Listed({*matches[:cap]}, status * (len(matches) > cap))

    census, found = Census(), set()
    for span in Span(START, START + timedelta(40)).by(31):
        census.take(ask, span)
    days = [START + timedelta(day) for day, _ in moments]
    lost = {day for number, day in enumerate(days) if str(number) not in found}
    assert lost <= census.cut_short | census.doubtful.keys()
    assert all(days.count(day) > cap for day in lost | census.cut_short)


def answers_on_a_busy_machine(pacs):
    """pynetdicom's own thread is held up just after it wakes, and the asker before it reads."""
    association, counts = pacs.association(), []
    checkpoint, inbox = association._reactor_checkpoint, association.dimse.msg_queue
    wait, get = checkpoint.wait, inbox.get
    checkpoint.wait = lambda: (wait(), time.sleep(0.02))
    inbox.get = lambda block=True, timeout=None: (time.sleep(0.08 * block), get(block, timeout))[1]
    for _ in range(6):
        counts.append(len(pacs.find("STUDY", StudyInstanceUID="1.2.1").found))
        time.sleep(0.003)
    return counts


def test_orthanc_with_a_cap_gives_every_study_and_only_series_that_matter(
    desk, tmp_path, monkeypatch
):
    port, first = free_port(), date.fromisoformat(ago(410))
    hearts = [d for n in range(1, 7) for d in study(n, 400 + n // 6, StudyTime=f"{7 + n:02}30")]
    own = {"StudyDate": ago(402), "StudyTime": "0800"}
    oncology = pet(
        StudyInstanceUID="1.2.8", **own, RadiopharmaceuticalInformationSequence=tracer("FDG")
    )
    others = [
        *(
            ct(StudyInstanceUID=f"1.3.{n}", StudyDate=ago(400), StudyTime=f"0{n}00")
            for n in range(4)
        ),
        *(ct(StudyInstanceUID="1.2.1"), *study(2, phases=["Raw"], ImageType=PROJECTIONS)),
        *(*study(7, 402, ["Bone"]), *oncology, *study(9, days_ago=411)),
        *(study(10, 403, [f"Rest {n}"])[0] for n in range(4)),  # more series than it will list
    ]
    with orthanc(tmp_path, port, LimitFindResults=3) as (rest, pacs_port):
        for dataset in (*others[:4], *hearts, *others[4:]):
            rest.post("/instances", content=encoded(dataset)).raise_for_status()
        peer = Destination(kind="dicom", url=f"dicom://PACS@127.0.0.1:{pacs_port}")

        def run(title="MYOPOLAR", port=port):
            """Also returns how many images the PACS sent."""
            with connected(peer, title, port, ()) as pacs:
                sent, move = [], pacs.move
                pacs.move = lambda *a, **k: (sent.extend(files := move(*a, **k)), files)[1]
                return imported(desk, partial(studies_at, pacs, first, now().date())), len(sent)

        with pytest.raises(UnavailableError, match="STRANGER"):
            run("STRANGER")
        summary, _ = run(port=free_port())
        assert summary.studies == {Fate.UNFETCHED: 8, Fate.NO_HEART: 1}
        assert "It must know the AE title MYOPOLAR" in summary.problems[0]

        summary, sent = run()
        assert summary.studies == {Fate.IMPORTED: 7, Fate.NO_HEART: 2}
        assert (sent, summary.problems) == (len(hearts) + 1 + 4, [])
        summary, sent = run()
        assert (summary.studies[Fate.UNCHANGED], sent) == (7, 0)
        assert summary.passed_over["study", "has no SPECT or PET"] == 4

        monkeypatch.setattr(pacs_module, "_BUSY_MONTH", 1)  # as a large PACS, which is to filter
        with connected(peer, "MYOPOLAR", port, ()) as pacs:
            days = (date.fromisoformat(ago(n)) for n in (403, 401))
            found = studies_at(pacs, *days, summary := Summary(), lambda: None)
            assert answers_on_a_busy_machine(pacs) == [1] * 6
        assert {study.uid for study in found} == {f"1.2.{n}" for n in (6, 7, 8, 10)}
    assert len(desk.finish()) == 7


def test_the_command_needs_no_server_and_no_option(tmp_path):
    site = Deployment(tmp_path, retention_days=90)
    said = site.run("import", SAMPLES / "dicom")
    for words in ("1  imported", "1 queued", "`myopolar serve` will analyse", "erased 90 days"):
        assert words in said
    said = site.run("import", SAMPLES, "--wait")
    for words in ("1  imported before", "is not DICOM", "MR Image", "now here: 1 done."):
        assert words in said
    with pytest.raises(RuntimeError, match="--from 2024"):
        site.run("import", "dicom://PACS@127.0.0.1:104")
