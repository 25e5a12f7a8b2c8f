import base64
import hashlib
import hmac
import json
import logging
import re
import shutil
import socket
import ssl
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from pydicom import uid
from pynetdicom import AE, evt
from standardwebhooks import Webhook

from harness.processes import free_port
from myopolar.domain.caller import OPERATOR, Caller
from myopolar.domain.errors import UndeliveredError
from myopolar.domain.outcome import Result
from myopolar.domain.patient import StudyIdentity
from myopolar.domain.report import Finding
from myopolar.domain.submission import Submission
from myopolar.jobs.delivery import attempts as delivering
from myopolar.jobs.delivery.attempts import deliver_next
from myopolar.jobs.delivery.http_sender import post
from myopolar.jobs.delivery.releases import release_of
from myopolar.reports.dicom.structured_report import structured_report
from myopolar.reports.fhir import fhir_bundle
from myopolar.service.deliveries import of_study, retry
from myopolar.service.doctor import examine
from myopolar.settings import Destination
from myopolar.store import audit, deliveries, queue, studies
from myopolar.store.columns import now
from myopolar.store.tables import deliveries as table
from tests.exchange.desk import open_desk, sample_report, volume
from tests.exchange.evidence import mde_report
from tests.exchange.peers import Hook

KEY = bytes(range(32))
SECRET = "whsec_" + base64.b64encode(KEY).decode()


@pytest.fixture
def hook():
    with Hook() as server:
        yield server


def webhook(hook, **more):
    return {"out": {"kind": "webhook", "url": f"{hook.url}/in?token=T0K", "secret": SECRET, **more}}


@pytest.fixture(params=["sqlite", "postgresql"])
def desk(request, tmp_path, hook):
    server = request.getfixturevalue("postgres") if request.param == "postgresql" else None
    with open_desk(tmp_path, server, destinations=webhook(hook, research=True)) as opened:
        yield opened


def work(desk):
    while deliver_next(desk.service.settings, desk.database, "out"):
        pass
    return [delivery.status for delivery in desk.deliveries()]


def let_time_pass(desk):
    with desk.database.write() as connection:
        connection.execute(table.update().where(table.c.due_at.is_not(None)).values(due_at=now()))


def test_a_webhook_is_signed_and_audited(desk, hook):
    study_id = desk.done(volume("Stress"))
    assert work(desk) == ["sent"]
    [request] = hook.requests
    signed = f"{request.headers['webhook-id']}.{request.headers['webhook-timestamp']}.".encode()
    signature = hmac.new(KEY, signed + request.body, hashlib.sha256).digest()
    assert request.headers["webhook-signature"] == f"v1,{base64.b64encode(signature).decode()}"
    data = json.loads(request.body)["data"]
    assert (data["id"], data["patient"]["id"], data["preliminary"]) == (study_id, "P1", True)
    assert data["report"]["vessels"]["LAD"]["defect"]["positive"]
    with desk.database.read() as connection:
        assert audit.saw_opinion(connection, "destination:out", study_id)


def test_a_refusal_is_retried_later_with_the_same_content(desk, hook):
    hook.answers = [(500, {}), (429, {})]
    desk.done(volume("Stress"))
    for attempt, status in enumerate((500, 429), 1):
        assert work(desk) == ["pending"]
        [delivery] = desk.deliveries()
        assert (delivery.attempts, delivery.detail) == (attempt, f"It answered {status}.")
        assert round((delivery.due_at - delivery.updated_at).total_seconds()) == 2**attempt
        let_time_pass(desk)
    assert work(desk) == ["sent"]
    assert len({(request.body, request.headers["webhook-id"]) for request in hook.requests}) == 1


def recommended_secret():
    page = (Path(__file__).parents[2] / "docs/reference/settings.md").read_text()
    [command] = re.findall(r"^\| `SECRET` .*?`([^`]*openssl[^`]*)`", page, re.MULTILINE)
    return subprocess.check_output(["sh", "-c", command], text=True).strip()


def test_the_standard_library_verifies_each_form_of_secret(tmp_path, hook):
    recommended, plain = recommended_secret(), KEY.hex()
    forms = {recommended: recommended, SECRET.rstrip("="): SECRET, plain: plain.encode()}
    for number, (ours, theirs) in enumerate(forms.items()):
        with open_desk(tmp_path / str(number), destinations=webhook(hook, secret=ours)) as desk:
            study_id = desk.done(volume("Stress"))
            assert work(desk) == ["sent"]
        request = hook.requests.pop()
        assert Webhook(theirs).verify(request.body, dict(request.headers))["data"]["id"] == study_id
        assert " " not in request.headers["webhook-signature"]  # some compare the whole header


def test_a_result_made_again_after_a_restore_has_ids_of_its_own(tmp_path, hook):
    settings = {"destinations": webhook(hook, research=True)}
    with open_desk(tmp_path / "live", **settings) as desk:
        study_id = desk.send(volume("Stress"))
        desk.close()
    shutil.copytree(tmp_path / "live", tmp_path / "restored")
    ids = []
    for folder, name in (("live", "lad-ischaemia"), ("restored", "normal")):
        with open_desk(tmp_path / folder, **settings) as desk:
            desk.finish(report=sample_report(name))
            assert work(desk) == ["sent"]
            given = release_of(desk.database, desk.service.studies.fetch(OPERATOR, study_id), True)
        ids.append(hook.requests.pop().headers["webhook-id"])
        ids.append(structured_report(given, []).SOPInstanceUID)
        ids.append(fhir_bundle(given)["entry"][0]["fullUrl"])
    assert len(set(ids)) == 6


def test_a_webhook_sent_again_with_more_in_it_has_another_id(tmp_path, hook):
    with open_desk(tmp_path, destinations=webhook(hook)) as desk:
        desk.done(volume("Stress"))
        work(desk)
    with open_desk(tmp_path, destinations=webhook(hook, research=True)) as desk:
        retry(desk.service, OPERATOR, desk.deliveries()[0].id)
        work(desk)
    assert len({request.headers["webhook-id"] for request in hook.requests}) == 2


def test_only_a_refusal_that_can_pass_is_tried_again(tmp_path, hook):
    fates = dict.fromkeys((400, 404, 410, 413, 422), "failed")
    fates |= dict.fromkeys((401, 403, 408, 429, 500), "pending")
    with open_desk(tmp_path, destinations=webhook(hook)) as desk:
        desk.done(volume("Stress"))
        for status, fate in fates.items():
            hook.answers = [(status, {}, b"Because.")]
            retry(desk.service, OPERATOR, desk.deliveries()[0].id)
            assert work(desk) == [fate], status
            assert desk.deliveries()[0].answer == "Because."
        let_time_pass(desk)
        assert (work(desk), desk.deliveries()[0].answer) == (["sent"], None)


@pytest.mark.parametrize(("asked", "waited_s"), [("120", 120), ("9" * 400, 3600), ("soon", 2)])
def test_a_busy_destination_says_when_to_come_back(tmp_path, hook, asked, waited_s):
    hook.answers = [(429, {"retry-after": asked})]
    with open_desk(tmp_path, destinations=webhook(hook)) as desk:
        desk.done(volume("Stress"))
        work(desk)
        [delivery] = desk.deliveries()
    assert round((delivery.due_at - delivery.updated_at).total_seconds()) == waited_s


def test_an_answer_is_kept_short_printable_and_without_our_secrets(desk, hook, caplog):
    said = f"No patient MÜLLER\x00\x1b[2J at {hook.url}/in?token=T0K for {SECRET}. ".encode()
    hook.answers = [(422, {"content-length": 10**12}, said + b"\xff" * 30_000)]
    desk.done(volume("Stress"))
    with caplog.at_level(logging.INFO, "myopolar"):
        assert work(desk) == ["failed"]
    [delivery] = desk.deliveries()
    assert re.match(r"No patient MÜLLER \[2J at http://\*+\?token=\*+ for \*+\. ", delivery.answer)
    assert len(delivery.answer) <= 2000
    assert caplog.records
    assert "LLER" not in delivery.detail + str([vars(record) for record in caplog.records])


def test_an_answer_is_as_confidential_as_the_opinion(tmp_path, hook):
    hook.answers = [(422, {}, b"LAD defect is no known code.")]
    reader, admin = Caller("user:reader", "read"), Caller("user:admin", "admin")
    with open_desk(tmp_path, destinations=webhook(hook), blind_reads=True) as desk:
        study_id = desk.done(volume("Stress"))
        work(desk)
        for caller, sees in ((reader, False), (admin, True)):
            [delivery] = of_study(desk.service, caller, study_id, None)
            assert ("LAD" in delivery.model_dump_json()) == sees
            with desk.database.read() as connection:
                assert audit.saw_opinion(connection, caller.name, study_id) == sees


def test_what_was_left_out_is_as_confidential_as_the_opinion(tmp_path, hook):
    with open_desk(tmp_path, destinations=webhook(hook), blind_reads=True) as desk:
        study_id = desk.done(volume("Stress"))
        work(desk)
        for role, sees in (("read", False), ("admin", True)):
            [delivery] = of_study(desk.service, Caller(f"user:{role}", role), study_id, None)
            assert (delivery.status, bool(delivery.withheld)) == ("sent", sees)


def test_an_answer_goes_with_the_images_that_it_may_describe(desk, hook):
    hook.answers = [(422, {})] * 9
    stress, rest = desk.done(volume("Stress")), desk.done(volume("Rest", "1.2.4"))
    work(desk)
    desk.pairing.undo(OPERATOR, stress)
    desk.service.studies.erase(OPERATOR, rest)
    assert [bool(delivery.answer) for delivery in desk.deliveries()] == [True, False]


def test_it_gives_up_visibly_and_can_be_told_to_try_again(desk, hook, monkeypatch):
    monkeypatch.setattr(delivering, "MAX_ATTEMPTS", 1)
    hook.answers = [(503, {})]
    desk.done(volume("Stress"))
    assert work(desk) == ["failed"]
    failed = b'myopolar_deliveries{destination="out",status="failed"} %d.0'
    assert failed % 1 in desk.service.metrics.text(OPERATOR)
    retry(desk.service, OPERATOR, desk.deliveries()[0].id)
    assert work(desk) == ["sent"]
    assert failed % 0 in desk.service.metrics.text(OPERATOR)


def test_a_later_revision_waits_for_the_one_that_it_replaces(desk, hook):
    hook.answers = [(503, {"retry-after": "600"})]  # so that a slow machine does not try again
    desk.done(volume("Stress"))
    desk.done(volume("Rest"))
    assert work(desk) == ["pending", "pending"]
    let_time_pass(desk)
    assert work(desk) == ["sent", "sent"]
    told = [json.loads(request.body)["data"] for request in hook.requests]
    assert [(data["revision"], data["replaces"]) for data in told] == [(1, None), (1, None), (2, 1)]


def test_erasure_removes_pending_deliveries(desk, hook):
    desk.service.studies.erase(OPERATOR, desk.done(volume("Stress")))
    assert (work(desk), hook.requests) == ([], [])


def test_a_worker_that_outlived_its_lease_owes_nothing(desk):
    desk.send(volume("Stress"))
    desk.close()
    with desk.database.write() as connection:
        claim = queue.claim(connection, True, lease_s=-1)
        queue.save(connection, claim, [Result("failed", "Late.", None, None, None)])
    assert desk.deliveries() == []


def test_an_attempt_that_outlived_its_lease_records_nothing(desk):
    desk.done(volume("Stress"))
    with desk.database.write() as connection:
        stalled = deliveries.claim(connection, "out", lease_s=-1)
    assert work(desk) == ["sent"]
    with desk.database.write() as connection:
        deliveries.end(connection, stalled, "pending", "Late.")
    assert work(desk) == ["sent"]


def test_replicas_send_each_delivery_once(desk, hook):
    desk.done(*(volume("Stress", PatientID=f"P{number}") for number in range(8)))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, [desk] * 4))
    assert work(desk) == ["sent"] * 8
    assert len(hook.requests) == 8


def test_neither_a_redirect_nor_a_proxy_variable_is_followed(tmp_path, hook, monkeypatch):
    with Hook() as elsewhere, open_desk(tmp_path, destinations=webhook(hook)) as desk:
        for name in ("HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"):
            monkeypatch.setenv(name, elsewhere.url)
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        hook.answers = [(307, {"location": elsewhere.url})]
        desk.done(volume("Stress"))
        assert work(desk) == ["pending"]
        assert "Redirects are not followed" in desk.deliveries()[0].detail
        assert (len(hook.requests), elsewhere.requests) == (1, [])


@pytest.mark.parametrize(
    ("kind", "url"),
    [
        ("fhir", "http://user:T0K@127.0.0.1:{}/"),
        ("dicom", "dicom://PACS@127.0.0.1:{}"),
        ("hl7", "mllp://127.0.0.1:{}"),
    ],
)
def test_a_destination_that_is_down_is_named_without_its_address(tmp_path, kind, url):
    out = {"kind": kind, "url": url.format(free_port()), "research": True, "objects": "pdf"}
    with open_desk(tmp_path, destinations={"out": out}) as desk:
        desk.done(volume("Stress"))
        assert work(desk) == ["pending"]
        detail = desk.deliveries()[0].detail
    assert "Check that it is up" in detail
    assert "T0K" not in detail


def test_a_clinical_webhook_hears_of_the_study_but_no_simulated_opinion(tmp_path, hook):
    with open_desk(tmp_path, destinations=webhook(hook)) as desk:
        desk.done(volume("Stress"))
        desk.done(volume("Stress", PatientID="P2"), status="nondiagnostic")
        assert work(desk) == ["sent", "sent"]
        assert "the call on perfusion" in desk.deliveries()[0].withheld
    done, unread = (json.loads(request.body) for request in hook.requests)
    assert (done["data"]["report"], done["data"]["opinions"]) == (None, [])
    assert "LAD" not in str(done)
    assert (unread["type"], unread["data"]["reason"]) == ("study.nondiagnostic", "A reason.")


@pytest.mark.parametrize(("kind", "status"), [("fhir", "withheld"), ("webhook", "sent")])
def test_a_site_is_told_when_its_scope_stops_an_opinion(tmp_path, hook, caplog, kind, status):
    why = Finding(code="outside-scope", message="It differs in camera (B here, A there).")
    out = webhook(hook) if kind == "webhook" else {"out": {"kind": kind, "url": hook.url}}
    with open_desk(tmp_path, destinations=out, device="cpu") as desk:
        desk.done(volume("Stress"))
        outside = sample_report().model_copy(update={"quality": [why]})
        desk.done(volume("Stress", PatientID="P2"), report=outside)
        assert work(desk) == [status] * 2
        assert [why.message in (d.detail or "") for d in desk.deliveries()] == [False, True]
        [check] = [c for c in examine(desk.service.settings) if c.part == "scope for out"]
    assert (check.state, check.message[:2]) == ("warning", "1 ")
    assert why.message in check.message
    assert caplog.text.count("outside the scope") == 1


@pytest.mark.parametrize(
    "evidence", [("simulated",) * 2, ("site-trained", "simulated"), ("site-trained",) * 2]
)
def test_an_mri_report_goes_whole_or_not_at_all_and_never_as_sr(tmp_path, hook, evidence):
    with open_desk(tmp_path, destinations=webhook(hook)) as desk:
        new = studies.NewStudy(
            "key:a", studies.Draft(Submission(kind="mde"), StudyIdentity(), True)
        )
        with desk.database.write() as connection:
            studies.add(connection, [new])
        desk.finish(report=mde_report(*evidence))
        assert work(desk) == ["sent"]
        study = desk.service.studies.fetch(OPERATOR, new.id)
        assert not release_of(desk.database, study, research=True).has_documents
    body = hook.requests[0].body
    assert (b"midwall" in body.lower()) == ("simulated" not in evidence)
    assert len(json.loads(body)["data"]["opinions"]) == ("site-trained" in evidence)


@pytest.mark.parametrize(
    ("start", "detail"),
    [(b"200 OK\r\nx: ", "No answer"), (b"422 No\r\n\r\n", "It answered 422")],
    ids=["headers", "body"],
)
def test_an_answer_that_comes_in_drips_is_given_up(start, detail):
    def drip(server):
        with server.accept()[0] as peer:
            peer.sendall(b"HTTP/1.1 " + start)
            for _ in range(100):
                time.sleep(0.1)
                peer.sendall(b"x")
            peer.sendall(b"\r\n\r\n")

    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor() as pool:
        dripping = pool.submit(drip, server)
        destination = Destination(kind="fhir", url=f"http://127.0.0.1:{server.getsockname()[1]}")
        with pytest.raises(UndeliveredError, match=detail):
            post(destination, b"{}", {}, timeout_s=1)
    assert isinstance(dripping.exception(), ConnectionError)


def test_a_certificate_must_be_trusted(tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    make = (
        "openssl req -x509 -newkey ed25519 -nodes -subj /CN=t -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run([*make.split(), "-keyout", key, "-out", certificate], check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with Hook(tls) as hook:
        for status, trust in (("pending", {}), ("sent", {"ca_file": certificate})):
            with open_desk(tmp_path / status, destinations=webhook(hook, **trust)) as desk:
                desk.done(volume("Stress"))
                assert work(desk) == [status]
        assert len(hook.requests) == 1


@pytest.mark.parametrize(
    ("title", "takes", "status", "detail"),
    [
        ("OTHER", uid.EncapsulatedPDFStorage, 0, "rejected the association"),
        ("PACS", uid.CTImageStorage, 0, "does not take Encapsulated PDF"),
        ("PACS", uid.EncapsulatedPDFStorage, 0xA700, "with status A700"),
        ("PACS", uid.EncapsulatedPDFStorage, 0xB000, None),  # stored, with attributes coerced
    ],
)
def test_what_a_pacs_answers_decides_the_delivery(tmp_path, title, takes, status, detail):
    pacs = AE(title)
    pacs.require_called_aet = True
    pacs.add_supported_context(takes)
    handlers = [(evt.EVT_C_STORE, lambda _: status)]
    server = pacs.start_server(("127.0.0.1", 0), block=False, evt_handlers=handlers)
    url = f"dicom://PACS@127.0.0.1:{server.server_address[1]}"
    out = {"kind": "dicom", "url": url, "research": True, "objects": "pdf"}
    try:
        with open_desk(tmp_path, destinations={"out": out}) as desk:
            desk.done(volume("Stress"))
            assert work(desk) == ["pending" if detail else "sent"]
            assert detail is None or detail in desk.deliveries()[0].detail
    finally:
        server.shutdown()
