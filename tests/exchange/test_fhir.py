"""What a real FHIR server holds of a patient, as a study is revised, signed and withdrawn."""

import json
import logging
from base64 import b64decode, b64encode
from contextlib import ExitStack

import pytest
from pypdfium2 import PdfDocument

from harness.charts import CLIENT_SECRET
from myopolar.domain.errors import UndeliveredError
from myopolar.domain.patient import Patient
from myopolar.jobs.delivery.fhir_sender import find_subject
from myopolar.jobs.delivery.probe import probe
from myopolar.settings import Destination
from tests.exchange.charts import OID, QUALIFIED, again, reanalysed, site_report
from tests.exchange.desk import open_desk, volume
from tests.exchange.evidence import fitted
from tests.exchange.peers import Hook
from tests.exchange.test_delivery import let_time_pass, work
from tests.reports.test_pdf import words
from tests.signing import ABNORMAL, FIRST, NORMAL, SECOND

MRN, OTHER = "https://general.example/mrn", "https://other.example/mrn"
RETIRED = ("cancelled", "entered-in-error")


@pytest.fixture
def fhir(fhir_server):
    fhir_server.clear()
    return fhir_server


@pytest.fixture
def sending(tmp_path):
    """Opens a desk with this destination. It makes no PDF unless it is asked to."""
    with ExitStack() as stack:
        yield lambda out, **more: stack.enter_context(
            open_desk(tmp_path, destinations={"out": {"pdf": False} | out | more})
        )


def statuses(fhir, **wanted):
    return [report["status"] for report in fhir.search("DiagnosticReport", **wanted)]


def live(fhir, patient):
    """The one report that stands, whose Observations are the only ones that do."""
    reports, observations = (
        [one for one in fhir.search(kind, patient=patient) if one["status"] not in RETIRED]
        for kind in ("DiagnosticReport", "Observation")
    )
    [report] = reports
    assert {r["reference"] for r in report["result"]} == {
        f"Observation/{one['id']}" for one in observations
    }
    return report


def printed(report):
    [form] = report["presentedForm"]
    assert form["contentType"] == "application/pdf"
    return " ".join(map(words, PdfDocument(b64decode(form["data"]))))


def test_one_result_is_live_in_the_chart_from_opinion_to_amendment(fhir, sending):
    patient, other = fhir.add_patient("P1", f"urn:oid:{OID}"), fhir.add_patient("P1", OTHER)
    desk = sending(fhir.destination, pdf=True)
    study_id = desk.done(volume("Stress", **QUALIFIED), report=site_report())
    assert work(desk) == ["sent"]
    assert "revision 1" in printed(live(fhir, patient))

    reanalysed(desk, study_id)
    assert work(desk) == ["sent"] * 2
    assert "revision 2" in live(fhir, patient)["conclusion"]
    assert again(desk) == ["skipped", "sent"]
    assert statuses(fhir, patient=patient) == ["cancelled", "preliminary"]

    desk.service.finals.sign(FIRST, study_id, ABNORMAL)
    work(desk)
    final = live(fhir, patient)
    assert (final["status"], "Inferior ischaemia." in printed(final)) == ("final", True)
    desk.service.finals.sign(SECOND, study_id, NORMAL)
    work(desk)
    amended = live(fhir, patient)
    assert (amended["id"], amended["status"]) == (final["id"], "amended")
    assert "Inferior" not in printed(amended)
    assert statuses(fhir, patient=other) == []
    assert len(fhir.search("Patient")) == 2


def test_a_revision_retires_what_one_that_failed_could_not(fhir, sending):
    patient = fhir.add_patient("P1")
    desk = sending(fhir.destination)
    study_id = desk.done(volume("Stress"), report=site_report())
    work(desk)
    twin = fhir.add_patient("P1")
    reanalysed(desk, study_id)
    assert work(desk) == ["sent", "failed"]
    fhir.ask("DELETE", twin)
    reanalysed(desk, study_id)
    work(desk)
    assert "revision 3" in live(fhir, patient)["conclusion"]
    assert statuses(fhir) == ["cancelled", "preliminary"]


@pytest.mark.parametrize("patient_is_gone", [False, True])
def test_a_result_on_the_wrong_patient_is_withdrawn_whoever_can_be_found(
    fhir, sending, patient_is_gone
):
    patient = fhir.add_patient("P1")
    desk = sending(fhir.destination)
    desk.done(image := volume("Stress"), report=site_report())
    work(desk)
    if patient_is_gone:
        fhir.ask("DELETE", patient)
    image.PatientID = "P2"
    desk.done(image, report=site_report())
    assert sorted(again(desk)) == ["failed", "sent", "skipped"]
    assert statuses(fhir) == ["entered-in-error"]
    assert {one["status"] for one in fhir.search("Observation")} == {"entered-in-error"}
    assert bool(statuses(fhir, patient=patient)) != patient_is_gone


def test_a_patient_who_is_not_there_fails_clearly_and_leaves_nothing(fhir, sending):
    desk = sending(fhir.destination)
    desk.done(first := volume("Stress", PatientID="N-4711"), report=site_report())
    assert work(desk) == ["failed"]
    assert "No patient there has this id" in desk.deliveries()[0].detail
    assert "4711" not in desk.deliveries()[0].detail
    uids = {name: first.get(name) for name in ("SOPInstanceUID", "SeriesInstanceUID")}
    desk.done(volume("Stress", pixels="again", PatientID="N-4711", **uids), report=site_report())
    assert (work(desk), statuses(fhir)) == (["failed"] * 2, [])
    patient = fhir.add_patient("N-4711")
    assert again(desk, 1) == ["failed", "sent"]
    assert statuses(fhir, patient=patient) == statuses(fhir) == ["preliminary"]


BORN, NAMED = {"birthDate": "1950-03-04"}, {"name": [{"family": "Müller", "given": ["Test"]}]}
MAPPED = {"issuers": f"general={MRN}"}


@pytest.mark.parametrize(
    ("ours", "settings", "theirs", "found"),
    [
        ({}, {}, [(MRN, {})], 0),
        ({}, {}, [(MRN, {}), (OTHER, {})], "Several patients"),
        ({}, {"default_issuer": OTHER}, [(MRN, {}), (OTHER, {})], 1),
        ({"issuer": "GENERAL"}, MAPPED, [(OTHER, {}), (MRN, {})], 1),
        ({"issuer": "GENERAL"}, MAPPED, [(OTHER, BORN)], "No patient"),
        ({"issuer": "GENERAL"}, MAPPED, [(MRN, {}), (MRN, {})], "Several.*Merge"),
        ({"issuer": "GENERAL"}, {"default_issuer": MRN}, [(MRN, {})], "another issuer's"),
        ({"issuer": OID}, {}, [(MRN, {}), (f"urn:oid:{OID}", {})], 1),
        ({"issuer_oid": OID}, {"issuers": f"{OID}={MRN}"}, [(MRN, {}), (f"urn:oid:{OID}", {})], 0),
        ({"issuer": "GENERAL", "birth_date": "1950-03-04"}, {}, [(MRN, BORN)], 0),
        ({"issuer": MRN, "birth_date": "1950-04-03"}, {}, [(MRN, BORN)], "another birth date"),
        ({"birth_date": "1950-04-03"}, {}, [(MRN, {"birthDate": "1950"})], 0),
        ({"issuer": "GENERAL", "name": "MUELLER^TEST"}, {}, [(MRN, NAMED)], 0),
        ({"name": "OTHER^TEST"}, {}, [(MRN, NAMED)], "another name"),
        ({"name": "OTHER^TEST", "issuer": MRN}, {}, [(MRN, NAMED)], 0),
        ({"id": "p1"}, {}, [(MRN, {})], "No patient"),
        ({"id": "P1,P2"}, {}, [(MRN, {})], "No patient"),
        ({"id": f"{MRN}|P1"}, {}, [(MRN, {})], "No patient"),
        ({"id": "P1&_count=1"}, {}, [(MRN, {})], "No patient"),
    ],
)
def test_only_one_patient_who_is_surely_the_same_is_found(fhir, ours, settings, theirs, found):
    references = [fhir.add_patient("P1", system, **more) for system, more in theirs]
    asked = Destination(**fhir.destination, **settings), Patient(**{"id": "P1"} | ours)
    if isinstance(found, int):
        assert find_subject(*asked)["reference"] == references[found]
    else:
        with pytest.raises(UndeliveredError, match=found) as refusal:
            find_subject(*asked)
        assert refusal.value.final


def test_a_merged_record_leads_to_its_heir(fhir):
    heir = fhir.add_patient("P 1/Ü+#", MRN)
    for number in ("P 1/Ü+#", "OLD"):
        fhir.add_patient(number, MRN, link=[{"type": "replaced-by", "other": {"reference": heir}}])
        assert (
            find_subject(Destination(**fhir.destination), Patient(id=number))["reference"] == heir
        )


def test_a_server_with_no_patients_can_be_sent_to_by_identifier(fhir, sending):
    desk = sending(fhir.destination, find_patient=False, default_issuer=OID)
    desk.done(volume("Stress"), report=site_report())
    assert work(desk) == ["sent"]
    [report] = fhir.search("DiagnosticReport")
    assert report["subject"]["identifier"]["system"] == f"urn:oid:{OID}"
    assert not {"reference", "presentedForm"} & {*report, *report["subject"]}


def test_a_clinical_server_gets_only_what_the_site_has_fitted(fhir, sending):
    patient = fhir.add_patient("P1")
    desk = sending(fhir.destination, pdf=True)
    desk.done(volume("Stress"))
    desk.done(volume("Rest"), report=fitted("study"))
    desk.done(volume("Stress", PatientID=None), report=fitted("study"))
    desk.done(volume("Stress", PatientID="P3"), status="failed")
    assert work(desk) == ["withheld", "sent", "skipped", "skipped"]
    assert "obstructive CAD" in desk.deliveries()[1].withheld
    [report] = fhir.search("DiagnosticReport")
    held = json.dumps([report, fhir.search("Observation")])
    assert "site-calibrated" in held
    assert "simulated" not in held.lower()
    assert "replaces" not in held  # it never had the first revision
    assert "SSS" not in printed(live(fhir, patient))


def test_an_entry_that_fails_under_200_is_not_sent(sending):
    refused = {"status": "422", "outcome": {"issue": [{"diagnostics": "No such code, T0K."}]}}
    entries = [{"response": {"status": "201 Created"}}, {"response": refused}]
    with Hook() as hook:
        hook.answers = [
            (200, {}, json.dumps({"resourceType": "Bundle", "entry": entries}).encode())
        ]
        desk = sending({"kind": "fhir", "url": hook.url, "authorization": "Bearer T0K"})
        desk.done(volume("Stress"), report=site_report())
        assert work(desk) == ["failed"]
    assert hook.requests[0].headers["authorization"] == "Bearer T0K"
    assert "No such code, ***." in desk.deliveries()[0].answer


def test_client_credentials_open_a_guarded_server(fhir, sending):
    patient = fhir.add_patient("P1")
    for facts, cause in (
        ({"kind": "fhir", "url": fhir.guarded["url"]}, "401"),
        (fhir.guarded | {"client_secret": "wrong"}, "gave no token. It answered 401"),
        (fhir.guarded | {"url": fhir.guarded["url"] + "x"}, "404.*FIND_PATIENT"),
    ):
        with pytest.raises(UndeliveredError, match=cause):
            probe(Destination(**facts), "")
    assert "lets us search" in probe(Destination(**fhir.guarded), "")
    desk = sending(fhir.guarded)
    desk.done(volume("Stress"), report=site_report())
    assert (work(desk), statuses(fhir, patient=patient)) == (["sent"], ["preliminary"])


def test_a_token_is_kept_until_it_is_refused_and_no_secret_is_shown(fhir, sending, caplog):
    def grant(token):
        return 200, {}, json.dumps({"access_token": token, "expires_in": 3600}).encode()

    basic = b64encode(b"myopolar:a%20secret").decode()[:20]
    shown = []
    with Hook() as tokens, Hook() as chart, caplog.at_level(logging.INFO, "myopolar"):
        desk = sending(fhir.guarded, url=chart.url, token_url=f"{tokens.url}/token")
        tokens.answers = [(400, {}, f"Not {CLIENT_SECRET}".encode()), (200, {}, b"TOKEN0")]
        tokens.answers += [grant("TOKEN1"), grant("TOKEN2")]
        chart.answers = [(401, {}, b"TOKEN1 is revoked.")]
        for number in "12":
            desk.done(volume("Stress", PatientID=f"P{number}"), report=site_report())
        for expected in (["pending"] * 2, ["pending", "sent"], ["sent"] * 2):
            assert work(desk) == expected
            shown += [one.model_dump_json() for one in desk.deliveries()]
            let_time_pass(desk)
    assert [r.headers["authorization"][-1] for r in chart.requests] == ["1", "2", "2"]
    assert len(tokens.requests) == 4
    assert basic in tokens.requests[0].headers["authorization"]
    shown = str([shown, [vars(record) for record in caplog.records], desk.service.settings])
    assert "is revoked" in shown
    assert not [secret for secret in ("TOKEN", CLIENT_SECRET, basic) if secret in shown]
