from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from myopolar.domain.acquisition import Pose
from myopolar.domain.caller import OPERATOR, Caller
from myopolar.domain.errors import ConflictError, ForbiddenError, NotFoundError, RefusedError
from myopolar.domain.read import Read
from myopolar.intake import limits, perfusion
from myopolar.intake.request import ViewPose
from myopolar.jobs.assembly.reconciling import assemble_next
from myopolar.store import incoming_studies
from tests.exchange.desk import PACS, open_desk, volume
from tests.intake.exports import COUNTS

READER = Caller("user:reader", "read")


@pytest.mark.parametrize("phases", [("Stress", "Rest"), ("Rest", "Stress")])
def test_the_other_phase_makes_one_study_that_either_accession_finds(desk, phases):
    uids = {"Stress": "1.2.3", "Rest": "1.2.4"}
    first, second = (
        volume(phase, uids[phase], StudyDate=day, AccessionNumber=phase.upper())
        for phase, day in zip(phases, ("20260101", "20260108"), strict=True)
    )
    whole, half = desk.done(first), desk.done(second)
    assert desk.states() == [(2, "done", 2)]
    assert desk.service.studies.fetch(OPERATOR, whole).identity.study_uid == uids["Stress"]
    for wanted in ({"accession": "REST"}, {"accession": "STRESS"}, {"search": "rest"}):
        assert [study.id for study in desk.listed(**wanted)] == [whole]
    hidden = desk.service.studies.fetch(OPERATOR, half)
    assert (hidden.status, hidden.paired_into, hidden.report) == ("paired", whole, None)
    desk.done(first, second)
    assert desk.states() == [(2, "done", 2)]


def test_phases_that_arrive_together_are_analysed_once(desk):
    desk.send(volume("Stress"), volume("Rest", "1.2.4"))
    assert len(desk.finish()) == 1
    assert desk.states() == [(1, "done", 2)]


def test_a_quiet_phase_waits_for_one_that_is_still_arriving(tmp_path):
    with open_desk(tmp_path) as hasty, open_desk(tmp_path, quiet_s=600) as patient:
        hasty.send(volume("Stress"))
        patient.send(volume("Rest", "1.2.4"))
        patient.close()
        assert patient.states() == [(1, "receiving", 1)] * 2


@pytest.mark.parametrize(
    ("stress", "rest", "asked"),
    [
        ({"PatientID": None}, {"PatientID": None}, False),
        ({"PatientID": "ANONYMOUS"}, {"PatientID": "ANONYMOUS"}, False),
        ({"PatientAge": "034Y"}, {"PatientAge": "081Y"}, False),
        ({}, {"PatientID": "P2"}, False),
        ({"IssuerOfPatientID": "HERE"}, {"IssuerOfPatientID": "ELSEWHERE"}, False),
        ({"PatientSex": "F"}, {"PatientSex": "M"}, False),
        ({"StudyDate": "20260109"}, {"StudyDate": "20260101"}, False),
        ({"AcquisitionDate": "20260105"}, {"AcquisitionDate": "20230105"}, False),
        (
            {"StudyDate": "", "AcquisitionDate": "20260105"},
            {"StudyDate": "", "SeriesDate": "20230105"},
            False,
        ),
        ({}, {"SeriesDescription": "Stress"}, False),
        ({"StudyDate": ""}, {"StudyDate": ""}, True),
        ({}, {"StudyDate": ""}, True),
        ({}, {"IssuerOfPatientID": "ELSEWHERE"}, True),
        ({}, {"PatientName": "SOMEONE^ELSE"}, True),
        ({"pixels": "same"}, {"pixels": "same", "StudyDate": "20260106"}, True),
    ],
)
def test_what_is_not_paired_and_what_is_left_to_a_person(tmp_path, stress, rest, asked):
    with open_desk(tmp_path) as desk:
        desk.done(volume("Stress", **stress))
        desk.done(volume("Rest", "1.2.4", **rest))
        assert desk.states() == [(1, "done", 1)] * 2
        assert len(desk.pairing.ambiguous(OPERATOR)) == asked


def test_workers_pair_as_the_service_is_set(desk):
    with desk.database.write() as connection:
        incoming_studies.share_pairing_days(connection, 0)
    desk.done(volume("Stress"), volume("Rest", "1.2.4"))
    assert desk.states() == [(1, "done", 1)] * 2
    assert desk.pairing.ambiguous(OPERATOR) == []


@pytest.mark.parametrize("spelling", ["MULLER^RENE", "Mueller^René", "MÜLLER"])
def test_a_name_without_its_accents_is_the_same_name(tmp_path, spelling):
    born = {"PatientBirthDate": "19600101", "SpecificCharacterSet": "ISO_IR 192"}
    with open_desk(tmp_path) as desk:
        desk.done(volume("Stress", PatientName="MÜLLER^RENÉ", **born))
        desk.done(volume("Rest", PatientName=spelling, **born))
        assert desk.states() == [(2, "done", 2)]


def test_another_name_under_one_uid_and_id_is_left_to_a_person(desk):
    desk.done(volume("Stress", PatientName="JONES^MARY"), volume("Rest", PatientName="SMITH^MARY"))
    [pair] = desk.pairing.ambiguous(OPERATOR)
    desk.pairing.settle(OPERATOR, pair.study.id, pair.candidates[0].id)
    [job] = desk.finish()
    assert perfusion.read(job.submission).identity.patient.name == "JONES^MARY"
    assert desk.states() == [(2, "done", 2)]
    desk.pairing.undo(OPERATOR, pair.study.id)
    desk.finish()
    assert desk.states() == [(3, "done", 1)] * 2


@pytest.mark.parametrize("stress_uid", ["1.2.5", "1.2.6"])
def test_fridays_rest_leaves_mondays_stress_for_its_own(desk, stress_uid):
    desk.done(monday := volume("Stress", "1.2.1", StudyDate="20260105"))
    desk.done(rest := volume("Rest", "1.2.5", StudyDate="20260109"))
    desk.done(stress := volume("Stress", stress_uid, StudyDate="20260109"))
    assert desk.used() == [
        ("P1", {monday.SOPInstanceUID: "stress"}),
        ("P1", {stress.SOPInstanceUID: "stress", rest.SOPInstanceUID: "rest"}),
    ]


def test_an_ambiguous_pair_waits_for_a_person(desk):
    stresses = [desk.done(volume("Stress", uid)) for uid in ("1.2.1", "1.2.2")]
    rest = desk.done(volume("Rest"))
    assert desk.states() == [(1, "done", 1)] * 3
    [pair] = desk.pairing.ambiguous(OPERATOR)
    assert (pair.study.id, [half.id for half in pair.candidates]) == (rest, stresses)
    for wrong in ((rest, rest), (rest, "absent"), stresses):
        with pytest.raises(RefusedError, match="candidates"):
            desk.pairing.settle(OPERATOR, *wrong)

    desk.service.reads.record(READER, rest, Read(angiography={"cad": True}))
    desk.service.studies.fetch(READER, rest)
    assert desk.pairing.settle(OPERATOR, rest, stresses[1]).revision == 2
    desk.finish()
    assert desk.states() == [(1, "done", 1), (2, "done", 2)]
    assert desk.pairing.ambiguous(OPERATOR) == []
    assert desk.service.studies.fetch(OPERATOR, rest, 1).report
    desk.service.reads.record(READER, stresses[1], Read(perfusion={"abnormal": True}))
    angiography, read = desk.service.reads.of_study(READER, stresses[1])
    assert (angiography.angiography.cad, read.opinion_shown) == (True, True)
    with pytest.raises(ConflictError, match="paired already"):
        desk.pairing.settle(OPERATOR, rest, stresses[0])

    desk.pairing.undo(OPERATOR, rest)
    [pair] = desk.pairing.ambiguous(OPERATOR)
    assert {pair.study.id, *(half.id for half in pair.candidates)} == {rest, stresses[0]}


def test_a_pair_that_is_refused_as_a_whole_is_shown_to_a_person_with_the_reason(desk, monkeypatch):
    monkeypatch.setattr(limits, "STUDY_VOXELS", replace(limits.STUDY_VOXELS, most=COUNTS.size))
    stress, rest = desk.done(volume("Stress")), desk.done(volume("Rest", "1.2.4"))
    assert desk.states() == [(1, "done", 1)] * 2
    [pair] = desk.pairing.ambiguous(OPERATOR)
    assert {pair.study.id, pair.candidates[0].id} == {stress, rest}
    with pytest.raises(RefusedError, match=r"cannot be read together.*voxels"):
        desk.pairing.settle(OPERATOR, rest, stress)
    desk.pairing.settle(OPERATOR, rest, None)
    assert desk.pairing.ambiguous(OPERATOR) == []


def test_leaving_one_rival_alone_lets_the_other_pair(desk):
    rival = desk.done(volume("Stress", "1.2.1"), volume("Rest"), volume("Stress", "1.2.2"))
    desk.pairing.settle(OPERATOR, rival, None)
    desk.finish()
    assert desk.states() == [(2, "done", 2), (1, "done", 1)]
    assert desk.pairing.ambiguous(OPERATOR) == []


def test_a_person_waits_for_images_that_are_arriving(tmp_path):
    with open_desk(tmp_path) as desk, open_desk(tmp_path, quiet_s=600) as slow:
        rest = desk.done(volume("Stress", "1.2.1"), volume("Stress", "1.2.2"), volume("Rest"))
        slow.send(volume("Rest prone"))
        with pytest.raises(ConflictError, match="still arriving"):
            desk.pairing.settle(OPERATOR, rest, None)


@pytest.mark.parametrize("by", [0, 1])
def test_a_pairing_is_undone_by_either_id_and_stays_so_until_a_person_pairs_again(desk, by):
    ids = [desk.done(volume("Stress")), desk.done(volume("Rest", "1.2.4", AccessionNumber="R"))]
    with pytest.raises(ForbiddenError):
        desk.pairing.undo(PACS, ids[by])
    desk.pairing.undo(READER, ids[by])
    desk.done(volume("Rest prone", "1.2.4", AccessionNumber="R"))
    assert [sorted(phases.values()) for _, phases in desk.used()] == [["stress"], ["rest"] * 2]
    assert [study.id for study in desk.listed(accession="R")] == ids[1:]
    assert desk.pairing.ambiguous(OPERATOR) == []
    with pytest.raises(NotFoundError, match="nothing to undo"):
        desk.pairing.undo(READER, ids[by])
    desk.pairing.settle(READER, ids[by], ids[1 - by])
    assert [study.id for study in desk.listed()] == [ids[1 - by]]


@pytest.mark.parametrize("label", ["Stress", "Stress supine"])
def test_a_corrected_fit_lasts_until_its_own_volume_is_replaced(desk, label):
    def poses():
        [job] = [job for job in desk.finish() if job.study_id == holder]
        return [volume.pose for volume in perfusion.read(job.submission).volumes]

    pose = Pose(centre_mm=(0, 0, 90), axis=(1, 0, 0), base_mm=30)
    holder = rest_id = desk.done(volume("Rest", "1.2.4"))
    stress_id = desk.done(stress := volume(label))
    desk.service.submissions.reanalyse(OPERATOR, holder, [ViewPose(phase="stress", pose=pose)])
    assert poses() == [pose, None]
    desk.send(volume("Stress prone"))
    assert poses() == [None, pose, None]
    desk.pairing.undo(OPERATOR, holder := stress_id)
    assert poses() == [None, pose]
    uids = {keyword: stress.get(keyword) for keyword in ("SOPInstanceUID", "SeriesInstanceUID")}
    desk.send(volume(label, **uids))
    assert poses() == [None, None]
    history = desk.service.studies.history(OPERATOR, rest_id)
    assert [(record.cause, record.made_by) for record in history[1:]] == [
        ("paired", None),
        ("fit-corrected", OPERATOR.name),
        ("images-changed", None),
        ("unpaired", OPERATOR.name),
    ]


def test_workers_assemble_and_pair_each_study_once(desk):
    for number in range(6):
        desk.send(
            *(volume(p, f"1.{len(p)}.{number}", PatientID=f"P{number}") for p in ("Stress", "Rest"))
        )

    def work(_):
        while assemble_next(desk.service.settings, desk.database):
            pass

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    desk.close()
    assert desk.states() == [(1, "queued", 2)] * 6


def test_a_parting_can_be_taken_back_by_either_half(desk):
    whole = desk.done(volume("Stress"))
    half = desk.done(volume("Rest", "1.2.4"))
    with pytest.raises(ConflictError):
        desk.pairing.reopen(READER, whole)
    for study_id in (whole, half):
        desk.pairing.undo(READER, whole)
        assert [study.id for study in desk.pairing.set_aside(READER)] == [half, whole]
        desk.pairing.reopen(READER, study_id)
        assert [study.id for study in desk.listed()] == [whole]
        assert desk.pairing.set_aside(READER) == []
