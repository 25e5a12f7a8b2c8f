import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from myopolar.domain.acquisition import Pose
from myopolar.domain.caller import OPERATOR
from myopolar.domain.errors import ConflictError, NotFoundError, RefusedError
from myopolar.intake import perfusion
from myopolar.intake.request import ViewPose
from myopolar.service.pairing import Pairing
from tests.exchange.desk import open_desk, volume
from tests.intake.exports import encoded


@pytest.mark.parametrize("phases", [("Stress", "Rest"), ("Rest", "Stress")])
def test_the_other_phase_makes_a_new_revision_with_both(desk, phases):
    uids = {"Stress": "1.2.3", "Rest": "1.2.4"}
    first = desk.done(volume(phases[0], uids[phases[0]], StudyDate="20260101"))
    desk.done(second := volume(phases[1], uids[phases[1]], StudyDate="20260108"))
    assert desk.states() == [(2, "done", 2)]
    assert desk.service.studies.fetch(OPERATOR, first).identity.study_uid == uids["Stress"]
    assert desk.send(second) == first
    assert desk.states() == [(2, "done", 2)]


def test_phases_that_arrive_together_are_analysed_once(desk):
    desk.done(volume("Stress"), volume("Rest", "1.2.4"))
    assert desk.states() == [(1, "done", 2)]


def test_a_quiet_phase_waits_for_one_that_is_still_arriving(tmp_path):
    with open_desk(tmp_path) as hasty, open_desk(tmp_path, quiet_s=600) as patient:
        hasty.send(volume("Stress"))
        patient.send(volume("Rest", "1.2.4"))
        patient.close()
        assert patient.states() == [(1, "receiving", 1)] * 2


@pytest.mark.parametrize(
    ("stress", "rest"),
    [
        ({"PatientID": None}, {"PatientID": None}),
        ({}, {"PatientID": "P2"}),
        ({}, {"IssuerOfPatientID": "ELSEWHERE"}),
        ({}, {"PatientName": "SOMEONE^ELSE"}),
        ({"PatientSex": "F"}, {"PatientSex": "M"}),
        ({"StudyDate": "20260109"}, {"StudyDate": "20260101"}),
        ({}, {"SeriesDescription": "Stress"}),
        ({}, {"DetectorInformationSequence": []}),  # unreadable, so it would spoil the stress
    ],
)
def test_what_is_not_paired(tmp_path, stress, rest):
    with open_desk(tmp_path) as desk:
        desk.done(volume("Stress", **stress))
        desk.done(volume("Rest", "1.2.4", **rest))
        assert desk.states() == [(1, "done", 1)] * 2
        assert desk.pairing.ambiguous(OPERATOR) == []


def test_a_phase_that_arrives_after_the_window_stands_alone(tmp_path):
    with open_desk(tmp_path, pairing_days=0.01 / 86_400) as desk:
        desk.done(volume("Stress"))
        time.sleep(0.02)
        desk.done(volume("Rest", "1.2.4"))
        assert desk.states() == [(1, "done", 1)] * 2


def test_a_whole_study_takes_no_other_phase(desk):
    desk.done(volume("Stress"))
    desk.done(volume("Rest", "1.2.4"), volume("Stress", "1.2.4"))
    assert desk.states() == [(1, "done", 1), (1, "done", 2)]


def test_an_ambiguous_pair_waits_for_a_person(desk):
    stresses = [desk.done(volume("Stress", uid)) for uid in ("1.2.1", "1.2.2")]
    rest = desk.done(volume("Rest"))
    assert desk.states() == [(1, "done", 1)] * 3
    [pair] = desk.pairing.ambiguous(OPERATOR)
    assert (pair.study.id, [half.id for half in pair.candidates]) == (rest, stresses)
    with pytest.raises(RefusedError, match="candidates"):
        desk.pairing.settle(OPERATOR, rest, rest)

    assert desk.pairing.settle(OPERATOR, rest, stresses[1]).revision == 2
    desk.finish()
    assert desk.states() == [(1, "done", 1), (2, "done", 2), (1, "done", 1)]
    assert desk.pairing.ambiguous(OPERATOR) == []
    assert desk.send(volume("Rest")) == stresses[1]
    with pytest.raises(NotFoundError):
        desk.pairing.settle(OPERATOR, rest, stresses[0])


def test_two_studies_that_want_one_partner_both_wait(desk):
    rest = desk.done(volume("Rest"))
    desk.done(volume("Stress", "1.2.1"), volume("Stress", "1.2.2"))
    first, second = desk.pairing.ambiguous(OPERATOR)
    assert [half.id for half in (*first.candidates, *first.rivals)] == [rest, second.study.id]
    desk.pairing.settle(OPERATOR, first.study.id, None)
    desk.send(volume("Rest", SeriesNumber=2))
    with pytest.raises(ConflictError, match="still arriving"):
        desk.pairing.settle(OPERATOR, second.study.id, rest)
    desk.finish()
    assert desk.states() == [(2, "done", 3), (1, "done", 1), (1, "done", 1)]
    assert desk.pairing.ambiguous(OPERATOR) == []


def test_a_corrected_fit_lasts_until_its_phase_gets_another_volume(desk):
    pose = Pose(centre_mm=(0, 0, 90), axis=(1, 0, 0), base_mm=30)
    study_id = desk.done(volume("Stress"))
    desk.service.submissions.reanalyse(OPERATOR, study_id, [ViewPose(phase="stress", pose=pose)])
    desk.finish()
    for dataset, kept in (
        (volume("Rest", "1.2.4"), pose),
        (volume("Stress", SeriesNumber=2), None),
    ):
        desk.send(dataset)
        [job] = desk.finish()
        assert perfusion.read(job.submission).volumes[0].pose == kept


def test_replicas_close_and_pair_each_study_once(desk):
    for number in range(6):
        desk.send(
            *(volume(p, f"1.{len(p)}.{number}", PatientID=f"P{number}") for p in ("Stress", "Rest"))
        )
    time.sleep(0.01)

    def replica(pairing):
        while pairing.close_next():
            pass

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(replica, [Pairing(desk.service) for _ in range(4)]))
    desk.close()
    assert desk.states() == [(1, "queued", 2)] * 6


sendings = st.tuples(
    st.sampled_from(["Stress", "Rest"]),
    st.sampled_from(["1.2.1", "1.2.2", "1.2.3"]),
    st.sampled_from(["P1", "P1", "P2", None]),
    st.booleans(),
)


@settings(max_examples=15)
@given(st.lists(sendings, min_size=3, max_size=8))
def test_in_any_order_each_file_is_analysed_and_only_with_its_own_patients(sent):
    with tempfile.TemporaryDirectory() as folder, open_desk(Path(folder)) as desk:
        jobs, patient_of = [], {}
        for phase, study_uid, patient_id, then_quiet in sent:
            desk.send(file := encoded(volume(phase, study_uid, PatientID=patient_id)))
            patient_of[file] = patient_id or study_uid
            jobs += desk.finish() if then_quiet else []
        latest = {job.study_id: job for job in jobs + desk.finish()}
    files = [[upload.data for upload in job.submission.uploads] for job in latest.values()]
    assert sorted(file for own in files for file in own) == sorted(patient_of)
    assert all(len({patient_of[file] for file in own}) == 1 for own in files)
