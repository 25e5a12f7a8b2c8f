from concurrent.futures import ThreadPoolExecutor

import pytest
from pydicom import uid

from myopolar.domain.caller import OPERATOR, Caller
from myopolar.domain.errors import BusyError, ConflictError, RefusedError, TooLargeError
from myopolar.intake import limits, perfusion
from tests.exchange.desk import ct, open_desk, pipeline, volume
from tests.intake.exports import compressed, encoded, pet, tracer


def test_instances_gather_until_the_study_is_quiet(tmp_path):
    with open_desk(tmp_path, quiet_s=600) as desk:
        desk.send(*pet())
        desk.close()
        assert desk.states() == [(1, "receiving", 8)]


def test_a_quiet_study_is_queued_whole(desk):
    desk.send(ct(), volume("Rest"), volume("Stress", AccessionNumber="A7"))
    [job] = desk.finish()
    assert {view.phase for view in perfusion.inspect(job.submission).acquisitions} == {
        "rest",
        "stress",
    }
    assert desk.service.studies.fetch(OPERATOR, job.study_id).identity.accession == "A7"


def test_a_resent_instance_makes_no_duplicate(desk):
    first = desk.send(volume("Stress"), volume("Stress"))
    desk.finish()
    assert desk.send(volume("Stress"), compressed(volume("Stress"), uid.RLELossless)) == first
    assert desk.states() == [(1, "done", 1)]


def test_an_image_costs_the_database_no_more_behind_other_studies(tmp_path):
    def steps_to_store(number):
        steps.clear()
        desk.send(volume("Stress", f"1.2.{number}", PatientID="ANON"))
        return len(steps)

    steps = []
    with open_desk(tmp_path) as desk:
        with desk.database.write() as connection:
            connection.connection.set_progress_handler(lambda: steps.append(1), 1)
        costs = [steps_to_store(number) for number in range(20)]
    assert 0 < costs[-1] <= costs[2] + 10


def test_senders_in_a_race_make_one_study(desk):
    with ThreadPoolExecutor(6) as pool:
        ids = set(pool.map(desk.send, pet() * 3))
    assert len(ids) == 1
    assert desk.states() == [(1, "receiving", 8)]


def test_an_instance_after_analysis_makes_a_new_revision(desk):
    study_id = desk.done(volume("Stress"))
    desk.send(volume("Rest"))
    assert [len(job.submission.uploads) for job in desk.finish()] == [2]
    assert desk.states() == [(2, "done", 2)]
    assert desk.service.studies.fetch(OPERATOR, study_id, 1).status == "done"


def test_what_cannot_change_a_report_is_kept_for_the_next_revision(desk):
    desk.done(volume("Stress"))
    desk.done(ct())
    assert desk.states() == [(1, "done", 1)]
    desk.done(volume("Rest"))
    assert desk.states() == [(2, "done", 3)]


def test_only_the_header_is_stored_of_what_no_revision_could_use(desk):
    raw = volume("Rest", ImageType=["ORIGINAL", "PRIMARY", "TOMO"], AcquisitionTime="0900")
    recon, stress = volume("Recon", AcquisitionTime="0900"), volume("Stress", AcquisitionTime="11")
    sent = raw, ct(), volume("Bone"), recon, stress
    desk.send(*sent)
    [job] = desk.finish()
    stored = b"".join(file.data for file in job.submission.uploads)
    assert [one.PixelData in stored for one in sent] == [False, False, False, True, True]
    study = perfusion.read(job.submission)
    assert (len(study.series), len(study.volumes)) == (5, 2)
    desk.done(*sent, compressed(raw, uid.RLELossless))
    assert desk.states() == [(1, "done", 5)]


@pytest.mark.parametrize(
    "other",
    [
        {"PatientID": "P2"},
        {"PatientID": None},
        {"PatientName": "SOMEONE^ELSE"},
        {"IssuerOfPatientID": "ELSEWHERE"},
        {"PatientBirthDate": "19610101"},
    ],
)
def test_two_patients_under_one_study_uid_stay_apart(tmp_path, other):
    own = {"IssuerOfPatientID": "HERE", "PatientBirthDate": "19600101"}
    with open_desk(tmp_path) as desk:
        desk.done(volume("Stress", **own), volume("Rest", **own | other))
        assert desk.states() == [(1, "done", 1)] * 2


def test_a_vague_name_does_not_bridge_two_patients(desk):
    names = ("PHANTOM", "PHANTOM^ONE", "PHANTOM^TWO")
    desk.done(*(volume("Stress", PatientName=name) for name in names))
    assert [files for *_, files in desk.states()] == [1, 1, 1]


def test_a_key_cannot_add_to_another_keys_study(desk):
    mine = desk.done(volume("Stress"))
    assert desk.send(volume("Rest"), caller=Caller("key:other", "submit")) != mine
    desk.finish()
    assert desk.states() == [(1, "done", 1)] * 2


@pytest.mark.parametrize(
    ("dataset", "cause"),
    [
        (volume("Stress", ImageType=["ORIGINAL", "PRIMARY", "TOMO"]), "raw projections"),
        (volume("Recon"), "neither rest nor stress"),
    ],
)
def test_a_study_with_nothing_usable_ends_with_the_reason(tmp_path, dataset, cause):
    with open_desk(tmp_path) as desk:
        desk.send(dataset)
        [outcome] = pipeline().run([job.submission for job in desk.finish()])
    assert outcome.status == "failed"
    assert cause in outcome.reason


def test_a_corrected_copy_replaces_one_that_gave_no_report(desk):
    dataset = volume("Recon")
    desk.done(dataset, status="failed")
    dataset.SeriesDescription = "Stress"
    desk.send(dataset)
    [job] = desk.finish()
    assert (job.revision, len(job.submission.uploads)) == (2, 1)
    assert perfusion.inspect(job.submission).acquisitions[0].phase == "stress"


@pytest.mark.parametrize("label", ["Stress", "Bone"])  # of the second only a header is stored
def test_a_corrected_copy_may_make_an_instance_usable(desk, label):
    dataset = volume(label, RadiopharmaceuticalInformationSequence=tracer("FDG"))
    desk.done(dataset)
    assert desk.states() == []
    del dataset.RadiopharmaceuticalInformationSequence
    dataset.SeriesDescription = "Stress"
    desk.send(dataset)
    [job] = desk.finish()
    assert perfusion.read(job.submission).volumes
    assert desk.states() == [(1, "done", 1)]


def test_another_image_under_a_known_uid_is_refused(desk):
    desk.send(dataset := volume("Stress"))
    with pytest.raises(ConflictError, match="Another image"):
        desk.send(volume("Rest", SOPInstanceUID=dataset.SOPInstanceUID))


@pytest.mark.parametrize(
    "data", [b"", b"not DICOM" * 50, encoded(volume("Stress"))[:-100], volume("Stress", None)]
)
def test_a_damaged_instance_is_refused_and_not_kept(tmp_path, data):
    with open_desk(tmp_path) as desk:
        with pytest.raises(RefusedError):
            desk.send(data)
        assert desk.states() == []


@pytest.mark.parametrize(("name", "most"), [("FILES", 2), ("UNZIPPED_BYTES", 2500)])
def test_an_incoming_study_keeps_to_intakes_limits(tmp_path, monkeypatch, name, most):
    monkeypatch.setattr(limits, name, limits.Limit(most, "of them", "Send less."))
    with open_desk(tmp_path) as desk:
        with pytest.raises(TooLargeError):
            desk.send(*pet())
        assert desk.states() == [(1, "receiving", 2)]


def test_a_full_queue_refuses_a_new_study_but_not_the_rest_of_one(tmp_path):
    with open_desk(tmp_path, max_queue=1) as desk:
        desk.send(volume("Stress"), volume("Rest"))
        desk.close()
        with pytest.raises(BusyError):
            desk.send(volume("Stress", PatientID="P2"))
        assert desk.states() == [(1, "queued", 2)]


def test_an_erased_study_leaves_nothing_to_close_or_to_match(desk):
    desk.service.studies.erase(OPERATOR, desk.send(volume("Stress")))
    assert desk.finish() == []
    desk.done(volume("Stress"))
    assert desk.states() == [(1, "done", 1)]


def test_a_series_cut_short_by_a_pause_is_not_reported_until_it_is_whole(desk):
    slices = pet()
    desk.send(*slices[:6])
    [job] = desk.finish("failed")
    with pytest.raises(RefusedError, match="slices"):
        perfusion.inspect(job.submission)
    desk.send(*slices[6:])
    [job] = desk.finish()
    assert perfusion.read(job.submission).volumes[0].summed.counts.shape[0] == len(slices)
