"""An administrator's corrections of a study's patient and phase."""

import json
from dataclasses import replace

import pytest

from myopolar.domain.acquisition import Pose
from myopolar.domain.caller import OPERATOR, Caller
from myopolar.domain.errors import ConflictError, ForbiddenError, RefusedError
from myopolar.domain.submission import Submission, Upload
from myopolar.inference.pipeline import inspect
from myopolar.intake import perfusion
from myopolar.intake.corrections import with_correction
from myopolar.intake.request import Correction, ViewPose, with_poses
from myopolar.service.corrections import correct
from myopolar.service.submissions import draft
from myopolar.store import studies
from tests import signing
from tests.exchange.desk import volume
from tests.intake.exports import encoded
from tests.mri import dicom_files, series, submission_of
from tests.sites import SAMPLES, request_of

EXCHANGE = Correction(phases_exchanged=True)
PAIR = Submission(uploads=tuple(Upload(p, encoded(volume(p))) for p in ("Stress", "Rest")))


def of_patient(**fields):
    return Correction(patient=fields)


def stored(desk, submission=PAIR):
    with desk.database.write() as connection:
        [new] = studies.add(connection, [studies.NewStudy("key:a", draft(submission))])
    desk.finish()
    return new.id


def recalls(desk, study_id):
    with desk.database.read() as connection:
        return studies.recalls(connection, study_id)


def test_a_correction_outranks_even_a_request_file_and_can_clear_a_field():
    patient = {"id": "P1", "name": "A^B", "bmi": 30, "known_cad": True}
    sent = Submission(uploads=(Upload("a.json", json.dumps(request_of(patient=patient)).encode()),))
    once = with_correction(sent, of_patient(known_cad=False, bmi=None))
    found = perfusion.read(with_correction(once, of_patient(id="P2")))
    assert found.identity.patient.model_dump(exclude_defaults=True) == {"id": "P2", "name": "A^B"}
    assert found.findings[-1].message.endswith("stored: ID, BMI, known CAD.")
    mri = with_correction(submission_of(dicom_files(series())), of_patient(name="C^D"))
    assert inspect(mri).identity.patient.name == "C^D"


def test_an_exchange_takes_each_image_and_its_fit_along_and_a_second_undoes_it():
    table = Upload("rest.csv", (SAMPLES / "lad-stress.csv").read_bytes())
    first, second = (Pose(centre_mm=(x, 0, 0), axis=(1, 0, 0), base_mm=30) for x in (1, 2))
    sent = replace(PAIR, uploads=(PAIR.uploads[0], table))

    def views(submission):
        study = perfusion.read(submission)
        [one], [other] = study.volumes, study.maps
        return one.acquisition.phase, one.pose, other.acquisition.phase, study.series[0].reason

    once = with_correction(with_poses(sent, [ViewPose(phase="stress", pose=first)]), EXCHANGE)
    assert views(once) == ("rest", first, "stress", "is the summed rest volume")
    twice = with_correction(with_poses(once, [ViewPose(phase="rest", pose=second)]), EXCHANGE)
    assert views(twice) == ("stress", second, "rest", "is the summed stress volume")


@pytest.mark.parametrize(
    ("change", "recalled", "filed"),
    [
        (of_patient(name="New^Name", known_cad=True), False, True),
        (of_patient(id="P2"), True, False),
        (EXCHANGE, True, True),
    ],
)
def test_only_another_patient_or_phase_takes_back_what_was_sent(desk, change, recalled, filed):
    study = correct(desk.service, OPERATOR, stored(desk), change)
    assert recalls(desk, study.id) == ({1: 2} if recalled else {})
    assert bool(study.identity.study_uid) == filed


@pytest.mark.parametrize(
    ("change", "withdrawn_in", "new_images"),
    [
        (of_patient(known_cad=True), None, False),
        (of_patient(id="P2"), 2, False),
        (EXCHANGE, None, True),
    ],
)
def test_a_signed_report_is_withdrawn_or_flagged_and_never_changed(
    desk, change, withdrawn_in, new_images
):
    signed = desk.service.finals.sign(signing.FIRST, stored(desk), signing.NORMAL)
    correct(desk.service, OPERATOR, signed.study_id, change)
    since = {"withdrawn_in": withdrawn_in, "new_images": new_images}
    assert desk.service.finals.one(OPERATOR, signed.study_id) == signed.model_copy(update=since)


def test_a_new_birth_date_gives_a_new_age(desk):
    study = correct(desk.service, OPERATOR, stored(desk), of_patient(birth_date="1960-06-01"))
    assert study.identity.patient.age == 65


def test_what_cannot_be_corrected_is_refused(desk):
    posted, sent = stored(desk), desk.done(volume("Stress"))
    with pytest.raises(ForbiddenError):
        correct(desk.service, Caller("user:reader", "read"), posted, EXCHANGE)
    with pytest.raises(RefusedError, match="Nothing differs"):
        correct(desk.service, OPERATOR, posted, of_patient(known_cad=False))
    for change in (EXCHANGE, of_patient(id="P2"), Correction(accession="A2")):
        with pytest.raises(RefusedError, match="came from a PACS"):
            correct(desk.service, OPERATOR, sent, change)
    correct(desk.service, OPERATOR, posted, EXCHANGE, revision=1)
    with pytest.raises(ConflictError):  # a form that is sent twice does not exchange them back
        correct(desk.service, OPERATOR, posted, EXCHANGE, revision=1)


@pytest.mark.parametrize("corrected_first", [True, False])
def test_known_cad_lasts_through_pairing_and_parting(desk, corrected_first):
    whole = desk.done(volume("Stress"))
    if corrected_first:
        correct(desk.service, OPERATOR, whole, of_patient(known_cad=True))
    desk.done(volume("Rest", "1.2.4"))
    if not corrected_first:
        correct(desk.service, OPERATOR, whole, of_patient(known_cad=True))
    assert [study.identity.patient.known_cad for study in desk.listed()] == [True]
    desk.finish()
    desk.pairing.undo(OPERATOR, whole)
    assert [study.identity.patient.known_cad for study in desk.listed()] == [True, True]
    assert [inspect(job.submission).identity.patient.known_cad for job in desk.finish()] == [
        True
    ] * 2
