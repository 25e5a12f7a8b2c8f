"""What each kind of destination holds after a signature, under the simulated starter bundle."""

import json
from io import BytesIO

import pydicom
import pytest
from fhir.resources.R4B.bundle import Bundle
from pypdfium2 import PdfDocument
from sqlalchemy import select

from harness.pacs import orthanc
from harness.processes import free_port
from myopolar.domain.caller import OPERATOR, Caller
from myopolar.domain.errors import ConflictError
from myopolar.jobs.delivery.attempts import deliver_next
from myopolar.jobs.delivery.releases import signed_release
from myopolar.service.deliveries import retry
from myopolar.store import tables
from tests.exchange.desk import open_desk, volume
from tests.exchange.evidence import CAD_PROBABILITY, PARTS, fitted
from tests.exchange.peers import Hook, errors_in
from tests.exchange.test_delivery import let_time_pass, webhook, work
from tests.reports.test_pdf import words
from tests.signing import ABNORMAL, FIRST, NORMAL, SECOND, signing


@pytest.fixture
def hook():
    with Hook() as server:
        yield server


on_both = pytest.mark.parametrize("ehr", ["sqlite", "postgresql"], indirect=True)


@pytest.fixture
def ehr(request, tmp_path, hook):
    on_postgres = getattr(request, "param", None) == "postgresql"
    server = request.getfixturevalue("postgres") if on_postgres else None
    out = {"kind": "fhir", "url": hook.url, "pdf": False}
    with open_desk(tmp_path, server, destinations={"out": out}) as desk:
        yield desk


def held(hook, kind="DiagnosticReport"):
    """What a FHIR server would hold after these transactions, in order of first arrival."""
    resources = {}
    for request in hook.requests:
        Bundle.model_validate_json(request.body)
        entries = json.loads(request.body)["entry"]
        assert len({entry["request"]["url"] for entry in entries}) == len(entries)
        resources |= {entry["request"]["url"]: entry["resource"] for entry in entries}
    return [one for one in resources.values() if one["resourceType"] == kind]


def statuses(hook):
    return [report["status"] for report in held(hook)]


def test_the_ehr_gets_a_final_report_from_the_first_day(ehr, hook):
    study_id = ehr.done(volume("Stress"), report=fitted())
    ehr.service.finals.sign(FIRST, study_id, ABNORMAL)
    assert work(ehr) == ["skipped", "sent"]
    [report] = held(hook)
    assert (report["status"], report["resultsInterpreter"][0]["display"]) == ("final", "One Test")
    assert report["conclusion"].startswith(ABNORMAL.impression)
    numbers = {
        part["code"]["coding"][0]["code"]: part["valueQuantity"]["value"]
        for one in held(hook, "Observation")
        for part in one.get("component", ())
        if "valueQuantity" in part
    }
    assert [numbers[name] for name in ("sss", "srs", "sds", "70822001")] == [9, 3, 6, 31]
    sent = hook.requests[0].body.decode().lower()
    assert not [word for word in ("probab", "simulat", "tpd", str(CAD_PROBABILITY)) if word in sent]


def test_a_final_replaces_the_preliminary_and_an_amendment_the_final(ehr, hook):
    study_id = ehr.done(volume("Stress"), report=fitted(*PARTS))
    work(ehr)
    assert statuses(hook) == ["preliminary"]
    ehr.service.finals.sign(FIRST, study_id, ABNORMAL)
    work(ehr)
    assert statuses(hook) == ["cancelled", "final"]
    ehr.service.finals.sign(SECOND, study_id, NORMAL)
    work(ehr)
    assert statuses(hook) == ["cancelled", "amended"]
    live = {f"urn:uuid:{o['id']}" for o in held(hook, "Observation") if o["status"] != "cancelled"}
    assert live == {result["reference"] for result in held(hook)[1]["result"]}

    before = len(hook.requests)
    ehr.service.submissions.reanalyse(OPERATOR, study_id)
    ehr.finish(report=fitted(*PARTS))
    ehr.done(volume("Rest", "1.2.4"), report=fitted(*PARTS))
    for delivery in ehr.deliveries()[:2]:
        retry(ehr.service, OPERATOR, delivery.id)
    assert work(ehr) == ["skipped", "skipped", "sent", "skipped", "skipped"]
    assert len(hook.requests) == before


@on_both
def test_versions_go_in_order_and_the_same_on_every_attempt(ehr, hook):
    study_id = ehr.done(volume("Stress"))
    work(ehr)
    hook.answers = [(500, {})]
    ehr.service.finals.sign(FIRST, study_id, NORMAL)
    work(ehr)
    ehr.service.finals.sign(FIRST, study_id, ABNORMAL)
    assert work(ehr) == ["withheld", "pending", "pending"]
    let_time_pass(ehr)
    assert work(ehr) == ["withheld", "sent", "sent"]
    assert hook.requests[0].body == hook.requests[1].body
    assert statuses(hook) == ["amended"]


def test_better_images_of_the_same_patient_recall_nothing(ehr, hook):
    first = volume("Stress")
    study_id = ehr.done(first, report=fitted(*PARTS))
    work(ehr)
    ehr.service.finals.sign(FIRST, study_id, NORMAL)
    ehr.done(volume("Stress", pixels="again", **uids_of(first)), report=fitted(*PARTS))
    assert work(ehr) == ["sent", "sent", "skipped"]
    assert statuses(hook) == ["cancelled", "final"]
    assert ehr.listed()[0].final.new_images


def test_no_opinion_goes_over_it_from_a_second_copy_of_the_study(ehr, hook):
    ehr.service.finals.sign(FIRST, ehr.done(image := volume("Stress")), NORMAL)
    ehr.send(image, caller=Caller("key:other", "submit"))
    ehr.finish(report=fitted(*PARTS))
    assert work(ehr) == ["skipped", "sent", "skipped"]
    assert statuses(hook) == ["final"]


def uids_of(dataset):
    return {name: dataset.get(name) for name in ("SOPInstanceUID", "SeriesInstanceUID")}


@pytest.mark.parametrize("phases", [["Stress"], ["Stress", "Rest"]])
@on_both
def test_a_report_on_another_patients_image_is_withdrawn(ehr, hook, phases):
    images = [volume(phase) for phase in phases]
    study_id = ehr.done(*images)
    for said in (NORMAL, ABNORMAL):
        ehr.service.finals.sign(FIRST, study_id, said)
    work(ehr)
    images[-1].PatientID = "P2"
    ehr.done(images[-1])
    work(ehr)
    assert statuses(hook) == ["entered-in-error"]
    assert {one["status"] for one in held(hook, "Observation")} == {"entered-in-error"}
    final = ehr.service.finals.one(OPERATOR, study_id)
    assert (final.withdrawn_in, final.impression) == (2, ABNORMAL.impression)
    assert signed_release(ehr.database, final).notes[0].startswith("Withdrawn")
    retry(ehr.service, OPERATOR, next(d.id for d in ehr.deliveries() if d.final_version == 2))
    work(ehr)
    assert statuses(hook) == ["entered-in-error"]
    if len(images) == 2:
        assert ehr.service.finals.sign(FIRST, study_id, NORMAL, 2).amends is None
        work(ehr)
        assert statuses(hook) == ["entered-in-error", "final"]


@on_both
def test_pairing_and_parting_send_no_opinion_over_a_signed_report(ehr, hook):
    site = {"report": fitted(*PARTS)}
    rest, _ = (ehr.done(volume("Rest", uid), **site) for uid in ("1.2.1", "1.2.2"))
    stress = ehr.done(volume("Stress"), **site)
    ehr.service.finals.sign(FIRST, stress, NORMAL)
    work(ehr)
    ehr.pairing.settle(OPERATOR, stress, rest)
    ehr.finish(**site)
    work(ehr)
    assert statuses(hook) == ["preliminary", "preliminary", "final"]
    assert ehr.service.finals.one(OPERATOR, stress).new_images
    ehr.service.finals.sign(FIRST, rest, ABNORMAL)
    work(ehr)
    *_, of_half, of_pair = held(hook)
    assert of_half["identifier"][0] in [
        e["valueReference"]["identifier"] for e in of_pair["extension"]
    ]

    before = len(hook.requests)
    ehr.pairing.undo(OPERATOR, rest)
    ehr.finish(**site)
    work(ehr)
    assert len(hook.requests) == before

    ehr.service.studies.erase(OPERATOR, stress)
    with ehr.database.read() as connection:
        [row] = connection.execute(select(tables.finals))
    assert (row.study_id, row.verdict, row.perfusion, row.impression) == (rest, None, None, None)
    with pytest.raises(ConflictError, match="erased"):
        signed_release(ehr.database, ehr.service.finals.one(OPERATOR, rest))


def test_a_webhook_hears_of_signing_new_images_and_withdrawal(tmp_path, hook):
    with open_desk(tmp_path, destinations=webhook(hook)) as desk:
        stress = volume("Stress")
        study_id = desk.done(stress, report=fitted())
        work(desk)
        desk.service.finals.sign(FIRST, study_id, NORMAL)
        commented = signing("abnormal", {"abnormal": True, "comment": "For readers"})
        desk.service.finals.sign(FIRST, study_id, commented)
        desk.service.submissions.reanalyse(OPERATOR, study_id)
        desk.finish()
        desk.done(volume("Rest"))
        work(desk)
        stress.PatientID = "P2"
        desk.done(stress)
        work(desk)
    events = [e for r in hook.requests if (e := json.loads(r.body))["data"]["id"] == study_id]
    assert [(e["type"], e["data"]["preliminary"], e["data"]["verdict"]) for e in events] == [
        ("study.done", True, None),
        ("study.signed", False, "normal"),
        ("study.amended", False, "abnormal"),
        ("study.images_changed", False, "abnormal"),
        ("study.done", True, None),
    ]
    _, signed, _, changed, withdrawn = (event["data"]["final"] for event in events)
    assert (signed["signer"], signed["new_images"], changed["new_images"]) == (
        "Test^One",
        False,
        True,
    )
    assert signed["measurements"]["maps"][0]["ventricle"]["ef"] == 31
    assert withdrawn["withdrawn_in"] == 4
    assert len({request.headers["webhook-id"] for request in hook.requests}) == len(hook.requests)
    assert not [r for r in hook.requests if b"probability" in r.body or b"For readers" in r.body]


def test_the_pacs_gets_a_verified_report_its_amendment_and_its_withdrawal(tmp_path):
    with orthanc(tmp_path, free_port()) as (pacs, port):
        seen = set()

        def arrivals():
            while deliver_next(desk.service.settings, desk.database, "out"):
                pass
            new = set(pacs.get("/instances").json()) - seen
            seen.update(new)
            files = [pacs.get(f"/instances/{one}/file").content for one in new]
            assert [errors_in(data, tmp_path) for data in files] == [[]] * len(files)
            return {(one := pydicom.dcmread(BytesIO(data))).Modality: one for data in files}

        out = {"kind": "dicom", "url": f"dicom://PACS@127.0.0.1:{port}"}
        with open_desk(tmp_path / "data", destinations={"out": out}) as desk:
            image = volume("Stress")
            study_id = desk.done(image, report=fitted(*PARTS))
            preliminary = arrivals()
            desk.service.finals.sign(FIRST, study_id, ABNORMAL)
            final = arrivals()
            desk.service.finals.sign(SECOND, study_id, signing("unreadable"))
            amended = arrivals()
            desk.service.submissions.reanalyse(OPERATOR, study_id)
            desk.finish(report=fitted(*PARTS))
            assert arrivals() == {}
            image.PatientID = "P2"
            desk.done(image)
            notice = arrivals()

    report = final["SR"]
    flags = report.VerificationFlag, report.CompletionFlag, report.PreliminaryFlag
    assert flags == ("VERIFIED", "COMPLETE", "FINAL")
    [observer] = report.VerifyingObserverSequence
    assert observer.VerifyingObserverName == "Test^One"
    assert (report.StudyInstanceUID, final["DOC"].VerificationFlag) == ("1.2.3", "VERIFIED")
    assert "robabilit" in str(preliminary["SR"])
    assert "robabilit" not in str(report)
    for kind in ("SR", "DOC"):
        assert preliminary[kind].SOPInstanceUID in predecessors(final[kind])
        assert final[kind].SOPInstanceUID in predecessors(amended[kind])
        assert amended[kind].SOPInstanceUID in predecessors(notice[kind])
    assert "Inferior ischaemia." in printed(final)
    assert "Cannot be read" in printed(amended)
    assert "31%" in printed(final)
    assert "31%" not in printed(amended)
    assert "do not use the signed report" in printed(notice)
    assert {one.PatientID for one in notice.values()} == {"P1"}


def predecessors(document):
    return {
        reference.ReferencedSOPInstanceUID
        for study in document.PredecessorDocumentsSequence
        for series in study.ReferencedSeriesSequence
        for reference in series.ReferencedSOPSequence
    }


def printed(objects):
    [page] = PdfDocument(objects["DOC"].EncapsulatedDocument)
    return words(page)
