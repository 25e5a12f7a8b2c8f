"""Images that a PACS sends again, corrected, late or by mistake; and erasing them."""

import copy
import json

import numpy as np
import pytest
from pydicom import uid
from sqlalchemy import select

from myopolar.domain import release
from myopolar.domain.caller import OPERATOR, Caller
from myopolar.domain.errors import ConflictError, NotFoundError
from myopolar.domain.outputs import outputs_of
from myopolar.domain.read import Read
from myopolar.domain.submission import Submission, Upload
from myopolar.intake import perfusion
from myopolar.jobs.delivery import attempts
from myopolar.jobs.delivery.attempts import deliver_next
from myopolar.service.cases import site_cases
from myopolar.store import tables
from tests.exchange.desk import ct, open_desk, volume
from tests.exchange.peers import Hook
from tests.intake.exports import COUNTS, compressed, encoded, pet

READER = Caller("user:reader", "read")
NEW_UIDS = [(), ("SOPInstanceUID",), ("SOPInstanceUID", "SeriesInstanceUID")]


def changed(dataset, new_uids=(), **attributes):
    """A new UID sorts before the old one."""
    other = copy.deepcopy(dataset)
    for keyword, value in (
        {k: "1.1." + dataset.get(k)[-12:].lstrip("0.") for k in new_uids} | attributes
    ).items():
        setattr(other, keyword, value)
    return other


def read(desk, study_id):
    desk.service.reads.record(READER, study_id, Read(perfusion={"abnormal": True}))


def stored_files(desk):
    with desk.database.read() as connection:
        return connection.scalars(select(tables.uploads.c.data)).all()


@pytest.mark.parametrize("new_uids", NEW_UIDS[:2])
def test_corrected_pixels_make_a_new_revision_that_is_unread(desk, new_uids):
    study_id = desk.done(first := volume("Stress"))
    read(desk, study_id)
    desk.send(changed(first, new_uids, PixelData=COUNTS.tobytes()))
    [job] = desk.finish()
    assert job.revision == 2
    assert (perfusion.read(job.submission).volumes[0].summed.counts == COUNTS).all()
    assert [study.read for study in desk.listed()] == [False]


@pytest.mark.parametrize("new_uids", NEW_UIDS[:2])
def test_one_corrected_slice_takes_its_place_in_the_series(desk, new_uids):
    desk.done(*(slices := pet()))
    desk.send(changed(slices[3], new_uids, PixelData=np.full_like(COUNTS[3], 7).tobytes()))
    [job] = desk.finish()
    counts = perfusion.read(job.submission).volumes[0].summed.counts
    assert [np.ptp(plane) == 0 for plane in counts].count(True) == 1
    assert len(counts) == len(slices)


@pytest.mark.parametrize("new_uids", NEW_UIDS)
def test_a_relabelled_image_is_not_compared_with_itself(desk, new_uids):
    desk.done(wrong := volume("Rest"))
    desk.done(right := changed(wrong, new_uids, SeriesDescription="Stress"))
    assert desk.used() == [("P1", {right.SOPInstanceUID: "stress"})]
    if new_uids:  # an archive that sends the whole study again sends the stale copy too
        desk.done(wrong, right)
        assert desk.states() == [(2, "done", 1)]


def test_a_relabelled_series_goes_whole_with_its_blank_slices(desk):
    counts = COUNTS.copy()
    counts[[0, -1]] = 0
    desk.done(*pet("Rest", counts))
    desk.done(*pet("Stress", counts))
    assert desk.states() == [(2, "done", 8)]
    other = counts.copy()
    other[1:-1] += 1
    desk.done(*pet("Rest again", other))
    assert sorted(desk.used()[0][1].values()) == ["rest"] * 8 + ["stress"] * 8


@pytest.mark.parametrize("new_uids", [*NEW_UIDS, ("StudyInstanceUID",)])
def test_an_image_that_turns_out_to_be_another_patients_is_withdrawn(desk, new_uids):
    first = desk.done(wrong := volume("Stress", "1.2.30"))
    desk.service.reads.record(READER, first, Read(angiography={"cad": True}))
    second = desk.done(right := changed(wrong, new_uids, PatientID="P2", PatientName="OTHER^ONE"))
    assert desk.used() == [("P2", {right.SOPInstanceUID: "stress"})]
    withdrawn = desk.service.studies.fetch(OPERATOR, first)
    assert (withdrawn.revision, withdrawn.status, withdrawn.report) == (2, "withdrawn", None)
    assert [study.id for study in desk.listed(unread=True)] == [second]
    with desk.database.read() as connection:
        assert [*site_cases(connection)] == []
    with pytest.raises(ConflictError, match="withdrawn"):
        desk.service.submissions.reanalyse(OPERATOR, first)

    desk.service.studies.erase(OPERATOR, second)
    desk.finish()
    assert stored_files(desk) == []
    assert desk.service.studies.fetch(OPERATOR, first, 1).report is None


def test_the_patient_keeps_the_phase_that_was_theirs(desk):
    desk.done(rest := volume("Rest"), wrong := volume("Stress"))
    desk.done(changed(wrong, PatientID="P2"))
    assert desk.used() == [
        ("P1", {rest.SOPInstanceUID: "rest"}),
        ("P2", {wrong.SOPInstanceUID: "stress"}),
    ]


def test_one_uid_on_two_patients_images_withdraws_nothing(desk):
    desk.done(volume("Stress", SOPInstanceUID="1.9"))
    desk.done(volume("Stress", "1.2.4", SOPInstanceUID="1.9", PatientID="P2"))
    assert desk.states() == [(1, "done", 1)] * 2


def test_a_corrected_name_makes_a_revision_and_keeps_the_read(desk):
    read(desk, desk.done(first := volume("Stress")))
    desk.done(changed(first, PatientName="SIMULATED^CORRECTED"))
    [study] = desk.listed()
    assert (study.revision, study.identity.patient.name, study.read) == (
        2,
        "SIMULATED^CORRECTED",
        True,
    )


def test_what_is_not_used_makes_no_revision_and_keeps_the_read(desk):
    read(desk, desk.done(stress := volume("Stress")))
    forwarded = changed(stress, RetrieveAETitle="PACS")
    forwarded.add_new(0x00090010, "LO", "ARCHIVE")
    for late in (
        volume("Stress SA", orientation=(1, 0, 0, 0, 0.6, 0.8)),
        ct(),
        forwarded,
        compressed(copy.deepcopy(stress), uid.RLELossless),
        changed(stress, NEW_UIDS[2]),
        changed(stress, SOPInstanceUID="1.7", SeriesInstanceUID="1.8", SeriesDescription="Recon"),
    ):
        desk.send(late)
        assert desk.finish() == []
    assert [(study.revision, study.read) for study in desk.listed()] == [(1, True)]
    assert len(stored_files(desk)) == 5


def test_a_late_unlabelled_series_is_named_in_a_report_that_stands(desk):
    read(desk, desk.done(volume("Stress")))
    desk.send(volume("Series 7", AcquisitionTime="1300"))
    [job] = desk.finish()
    [finding] = perfusion.read(job.submission).findings
    assert "Series 7" in finding.message
    assert finding.code.doubts_normal
    assert [study.read for study in desk.listed()] == [True]


@pytest.mark.parametrize("other", [volume("Bone SPECT", BodyPartExamined="SPINE"), ct()])
def test_what_shows_no_heart_stays_out_of_the_worklist_but_can_be_found(tmp_path, other):
    with open_desk(tmp_path) as desk:
        study_id = desk.send(other)
        assert desk.listed() == []
        assert desk.finish() == desk.listed() == desk.listed(patient="P1", unread=True) == []
        for wanted in ({"patient": "P1"}, {"status": "ignored"}):
            assert [(s.id, s.status) for s in desk.listed(**wanted)] == [(study_id, "ignored")]
        desk.send(volume("Stress"))
        assert [study.status for study in desk.listed()] == ["receiving"]
        desk.finish()
        assert desk.states() == [(1, "done", 2)]


@pytest.mark.parametrize("by", [0, 1])
def test_a_pair_is_erased_whole_by_either_id(desk, by):
    ids = [desk.done(volume("Stress")), desk.done(volume("Rest", "1.2.4"))]
    desk.service.studies.erase(OPERATOR, ids[by])
    assert stored_files(desk) == []
    for study_id in ids:
        with pytest.raises(NotFoundError):
            desk.service.studies.fetch(OPERATOR, study_id)


def test_erasing_a_former_half_erases_the_report_that_it_had_a_part_in(desk):
    kept = desk.done(rest := volume("Rest"))
    gone = desk.done(volume("Stress", "1.2.4", AccessionNumber="ERASED"))
    desk.pairing.undo(OPERATOR, kept)
    desk.finish()
    desk.service.studies.erase(OPERATOR, gone)
    assert desk.finish() == []
    revisions = [desk.service.studies.fetch(OPERATOR, kept, number) for number in (1, 2, 3)]
    assert [bool(revision.report) for revision in revisions] == [True, False, True]
    assert "ERASED" not in revisions[1].identity_json
    assert [rest.PixelData in data for data in stored_files(desk)] == [True]


def test_another_id_in_the_request_takes_nothing_that_identifies_the_patient():
    known = {"PatientBirthDate": "19600101", "PatientSex": "F", "AccessionNumber": "A7"}
    file = Upload("stress.dcm", encoded(volume("Stress", IssuerOfPatientID="HERE", **known)))
    study = perfusion.read(Submission(b'{"patient": {"id": "TRIAL-1"}}', (file,)))
    assert study.identity.model_dump(mode="json", exclude_defaults=True) == {
        "patient": {"id": "TRIAL-1", "sex": "F", "age": 66},
        "study_date": "2026-01-05",
    }
    assert [finding.code for finding in study.findings] == ["patient-overridden"]


ALL_UIDS = ("SOPInstanceUID", "SeriesInstanceUID", "StudyInstanceUID")
TIMED = {"AcquisitionDate": "20260105", "AcquisitionTime": "101500"}


def rle(dataset):
    return compressed(copy.deepcopy(dataset), uid.RLELossless)


def test_pixels_are_compared_whatever_their_encoding(desk):
    read(desk, desk.done(first := volume("Rest")))
    desk.done(rle(changed(first, NEW_UIDS[2])))
    desk.done(rle(changed(first, PatientName="SIMULATED^CORRECTED")))
    assert [(study.revision, study.read) for study in desk.listed()] == [(2, True)]
    desk.done(rle(relabelled := changed(first, SOPInstanceUID="1.5", SeriesDescription="Stress")))
    assert desk.used() == [("P1", {"1.5": "stress"})]
    desk.send(changed(relabelled, PixelData=COUNTS.tobytes()))
    [job] = desk.finish()
    assert (perfusion.read(job.submission).volumes[0].summed.counts == COUNTS).all()


def test_an_encoding_neither_hides_a_wrong_patient_nor_makes_one(desk):
    desk.done(first := volume("Stress", SOPInstanceUID="1.9"))
    desk.done(rle(volume("Stress", "1.2.4", SOPInstanceUID="1.9", PatientID="P2")))
    desk.done(rle(changed(first, SOPInstanceUID="1.8", PatientID="P3")))
    assert [patient for patient, _ in desk.used()] == ["P2", "P3"]


@pytest.mark.parametrize("correction", [{"PatientID": "P2"}, {"SeriesDescription": "Rest"}])
def test_a_stale_file_that_an_archive_has_touched_undoes_no_correction(desk, correction):
    desk.done(wrong := volume("Stress"))
    desk.done(changed(wrong, NEW_UIDS[1], **correction))
    corrected, states = desk.used(), desk.states()
    desk.done(changed(wrong, RetrieveAETitle="PACS"))
    assert (desk.used(), desk.states()) == (corrected, states)


@pytest.mark.parametrize("for_research", [False, True])
def test_a_patient_corrected_under_all_new_uids_takes_the_projections_too(desk, for_research):
    raw = volume("Stress raw", "1.2.30", ImageType=["ORIGINAL", "PRIMARY", "TOMO"], **TIMED)
    desk.done(*(files := [raw, volume("Stress", "1.2.30", **TIMED)]))
    marked = {"PatientIdentityRemoved": "YES"} if for_research else {}
    other = desk.done(*(changed(file, ALL_UIDS, PatientID="P2", **marked) for file in files))
    assert [s.status for s in desk.listed()] == ["done" if for_research else "withdrawn", "done"]
    desk.service.studies.erase(OPERATOR, other)
    assert len(stored_files(desk)) == (2 if for_research else 0)


@pytest.mark.parametrize("new_uids", NEW_UIDS[:2])
def test_erasing_while_a_correction_arrives_still_recalls_the_wrong_report(tmp_path, new_uids):
    with Hook() as chart:
        destinations = {"out": {"kind": "fhir", "url": chart.url, "research": True}}
        with open_desk(tmp_path, destinations=destinations) as desk:
            desk.done(wrong := volume("Stress"))
            assert deliver_next(desk.service.settings, desk.database, "out")
            desk.service.studies.erase(
                OPERATOR, desk.send(changed(wrong, new_uids, PatientID="P2"))
            )
            desk.finish()
            assert deliver_next(desk.service.settings, desk.database, "out")
            assert (desk.used(), stored_files(desk)) == ([], [])
    assert_all_withdrawn(*chart.requests)


def assert_all_withdrawn(*requests):
    sent, recalled = (json.loads(request.body)["entry"] for request in requests)
    assert len(sent) > 1
    assert [entry["request"] for entry in recalled] == [entry["request"] for entry in sent]
    assert {entry["resource"]["status"] for entry in recalled} == {"entered-in-error"}


@pytest.mark.parametrize("answer", [200, 504])
def test_what_was_sent_is_withdrawn_however_a_report_is_now_divided(tmp_path, monkeypatch, answer):
    """After a gateway's timeout, the server may hold it all the same."""
    with Hook() as chart:
        chart.answers.append((answer, {}))
        destinations = {"out": {"kind": "fhir", "url": chart.url, "research": True}}
        with open_desk(tmp_path, destinations=destinations) as desk:
            desk.done(wrong := volume("Stress"))
            with monkeypatch.context() as earlier:
                earlier.setattr(release, "outputs_of", lambda report: outputs_of(report) * 2)
                earlier.setattr(attempts, "wait_s", lambda _: 0)
                assert deliver_next(desk.service.settings, desk.database, "out")
            desk.done(changed(wrong, PatientID="P2"))
            while deliver_next(desk.service.settings, desk.database, "out"):
                pass
    assert_all_withdrawn(*(request for request in chart.requests if b'"P1"' in request.body))


def test_a_report_whose_images_were_replaced_before_it_went_is_not_sent(tmp_path):
    with Hook() as hook:
        destinations = {"out": {"kind": "webhook", "url": hook.url, "secret": "k" * 32}}
        with open_desk(tmp_path, destinations=destinations) as desk:
            desk.done(first := volume("Stress"))
            desk.done(changed(first, PixelData=COUNTS.tobytes()))
            desk.done(volume("Rest"))
            while deliver_next(desk.service.settings, desk.database, "out"):
                pass
            assert [one.status for one in desk.deliveries()] == ["skipped", "sent", "sent"]


def test_a_copy_that_a_workstation_saved_without_labels_changes_nothing(desk):
    desk.done(stress := volume("Stress", AccessionNumber="A7", **TIMED))
    bare = {"SeriesDescription": "Saved volume", "AccessionNumber": "", "AcquisitionTime": ""}
    desk.done(changed(stress, NEW_UIDS[2], **bare))
    assert desk.states() == [(1, "done", 1)]


def test_a_study_keeps_its_id_reads_and_parting_under_new_uids(desk):
    stress_id = desk.done(stress := volume("Stress", "1.2.30"))
    desk.pairing.undo(OPERATOR, desk.done(rest := volume("Rest", "1.2.40")))
    desk.finish()
    read(desk, stress_id)
    before = [study.id for study in desk.listed()]
    desk.done(*(changed(file, ALL_UIDS, AccessionNumber="FIXED") for file in (stress, rest)))
    found = desk.listed(patient="P1")
    assert [(s.id, s.identity.accession, s.read) for s in found] == [
        (before[0], "FIXED", True),
        (before[1], "FIXED", False),
    ]


def test_a_pair_that_the_pacs_merges_stays_one_study(desk):
    whole = desk.done(rest := volume("Rest", "1.2.4", StudyDate="20260102", **TIMED))
    desk.done(stress := volume("Stress", AcquisitionDate="20260107"))
    moved = {keyword: stress.get(keyword) for keyword in ("StudyInstanceUID", "StudyDate")}
    desk.done(changed(rest, NEW_UIDS[2], **moved))
    assert [study.id for study in desk.listed(patient="P1")] == [whole]
    assert sorted(desk.used()[0][1].values()) == ["rest", "stress"]


def test_a_read_counts_again_when_a_passing_pair_is_parted(desk):
    read(desk, desk.done(volume("Stress", "1.2.1")))
    desk.done(volume("Rest", "1.2.5", StudyDate="20260109"))
    assert [study.read for study in desk.listed()] == [False]
    desk.done(volume("Stress", "1.2.5", StudyDate="20260109"))
    assert [study.read for study in desk.listed()] == [True, False]


def test_a_series_that_is_corrected_by_a_shift_replaces_itself(desk):
    slices = [changed(one, ImageIndex=number) for number, one in enumerate(pet(), 1)]
    desk.done(*slices)
    shifted = [[*one.ImagePositionPatient[:2], one.ImagePositionPatient[2] + 2] for one in slices]
    desk.done(
        *(
            changed(s, NEW_UIDS[1], ImagePositionPatient=at)
            for s, at in zip(slices, shifted, strict=True)
        )
    )
    assert desk.states() == [(2, "done", 8)]
