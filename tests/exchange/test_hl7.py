"""What a real HL7 v2 receiver gets, and what each answer does to a delivery."""

import re
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest

from harness.charts import Hl7Receiver
from harness.processes import free_port
from myopolar.domain.caller import OPERATOR
from myopolar.domain.errors import UndeliveredError
from myopolar.jobs.delivery.charts import as_hl7
from myopolar.jobs.delivery.mllp_sender import send
from myopolar.jobs.delivery.probe import probe
from myopolar.jobs.delivery.releases import signed_release
from myopolar.settings import Destination
from tests.certificates import make_certificate
from tests.exchange.charts import OID, QUALIFIED, again, reanalysed, site_report
from tests.exchange.desk import open_desk, volume
from tests.exchange.evidence import fitted
from tests.exchange.test_delivery import let_time_pass, work
from tests.reports.test_hl7 import fields, printed, text_of, validate
from tests.signing import ABNORMAL, FIRST, NORMAL, SECOND, signing

MESSAGE = b"MSH|^~\\&|MYOPOLAR||||20260105||ORU^R01^ORU_R01|OURS|P|2.5.1\r"


@pytest.fixture(scope="module")
def receiver(tmp_path_factory):
    with Hl7Receiver(tmp_path_factory.mktemp("hl7")) as server:
        yield server


@pytest.fixture
def sending(tmp_path, receiver):
    """Opens a desk that sends to the receiver. It makes no PDF unless it is asked to."""
    receiver.clear()
    out = receiver.destination | {"pdf": False}
    with ExitStack() as stack:
        yield lambda **more: stack.enter_context(
            open_desk(tmp_path, destinations={"out": out | more})
        )


def story(receiver):
    """Each message as its patient, its result by order of appearance, and its status."""
    messages = receiver.messages()
    numbers = [*dict.fromkeys(one["OBR.F3"] for one in messages)]
    assert len({one["MSH.F10"] for one in messages}) == len(messages)
    return [f"{one['PID.F3']} {numbers.index(one['OBR.F3'])} {one['OBR.F25']}" for one in messages]


def test_one_result_goes_from_preliminary_to_corrected_and_is_withdrawn(sending, receiver):
    desk = sending(pdf=True, sending_facility=f"NUC^{OID}^ISO", receiving_application="A|B")
    study_id = desk.done(image := volume("Stress", **QUALIFIED), report=site_report())
    reanalysed(desk, study_id)
    work(desk)
    assert again(desk) == ["skipped", "sent"]
    desk.service.finals.sign(FIRST, study_id, ABNORMAL)
    awkward = "A|B^C~D\\E&F \\.br\\\n\nMSH|^~\\&|\nIschämie 模擬"
    desk.service.finals.sign(SECOND, study_id, signing("normal", impression=awkward))
    work(desk)
    image.PatientID = "P2"
    desk.done(image)
    work(desk)

    assert story(receiver) == ["P1 0 P", "P1 0 P", "P1 0 F", "P1 0 C", "P1 0 X"]
    _, opinion, final, corrected, notice = messages = receiver.messages()
    for message, status in zip(messages, "PPFCW", strict=True):
        assert set(fields(message, "OBX", 11)) == {status}
        assert fields(message, "PID", 3) == [f"P1^^^GENERAL&{OID}&ISO^MR"]
    for message in (final, notice):
        validate(message)
    assert fields(final, "MSH", 4) + fields(final, "MSH", 5) == [f"NUC^{OID}^ISO", "A\\F\\B"]
    assert fields(final, "OBR", 32) == ["&Test&One"]
    assert "Probability" in str(opinion)
    assert "robability" not in str(final)
    assert "Inferior ischaemia." in printed(final)
    assert text_of(corrected).startswith(awkward)
    assert "do not use the signed report" in text_of(notice)
    assert "do not use the signed report" in printed(notice)
    assert "NM" not in fields(notice, "OBX", 2)


def replaced_images(desk, first):
    uids = {name: first.get(name) for name in ("SOPInstanceUID", "SeriesInstanceUID")}
    desk.done(volume("Stress", pixels="again", **uids), report=site_report())


def test_a_recalled_opinion_is_cancelled_and_the_next_is_a_new_result(sending, receiver):
    desk = sending()
    study_id = desk.done(first := volume("Stress"), report=site_report())
    work(desk)
    replaced_images(desk, first)
    work(desk)
    desk.service.finals.sign(FIRST, study_id, NORMAL)
    work(desk)
    assert story(receiver) == ["P1 0 P", "P1 0 X", "P1 1 P", "P1 1 F"]


def test_a_result_that_outlives_a_recall_is_cancelled_by_the_next(sending, receiver):
    """Only the second revision is recalled, and it never went."""
    desk = sending()
    desk.done(volume("Stress"), report=site_report())
    desk.done(rest := volume("Rest"))
    work(desk)
    rest.PatientID = "P2"
    desk.done(rest, report=site_report())
    work(desk)
    told = [one.replace(" 2 ", " 1 ") for one in story(receiver) if one.startswith("P1")]
    assert told == ["P1 0 P", "P1 1 P", "P1 0 X"]


def test_an_amendment_on_new_images_corrects_the_same_result(sending, receiver):
    desk = sending()
    study_id = desk.done(first := volume("Stress"), report=site_report())
    work(desk)
    desk.service.finals.sign(FIRST, study_id, NORMAL)
    replaced_images(desk, first)
    desk.service.finals.sign(FIRST, study_id, ABNORMAL)
    work(desk)
    assert story(receiver) == ["P1 0 P", "P1 0 F", "P1 0 C"]
    lapsed = signed_release(desk.database, desk.service.finals.one(OPERATOR, study_id, 1))
    copy = as_hl7(desk.database, lapsed).decode()
    assert "Superseded by version 2." in copy
    assert receiver.messages()[-1]["OBR.F3"] not in copy


def test_a_pair_cancels_the_opinion_on_its_other_half(sending, receiver):
    desk = sending()
    rest, _ = (desk.done(volume("Rest", uid), report=site_report()) for uid in ("1.2.1", "1.2.2"))
    stress = desk.done(volume("Stress"), report=site_report())
    work(desk)
    desk.pairing.settle(OPERATOR, stress, rest)
    desk.finish(report=site_report())
    work(desk)
    told = story(receiver)
    assert (told[:3], sorted(told[3:])) == (["P1 0 P", "P1 1 P", "P1 2 P"], ["P1 0 P", "P1 2 X"])


def test_a_clinical_receiver_gets_only_what_the_site_has_fitted(sending, receiver):
    desk = sending(default_issuer="MAIN", issuers="GENERAL=GEN")
    desk.done(volume("Stress"))
    desk.done(volume("Stress", PatientID="P2"), report=fitted("study"))
    desk.done(volume("Stress", PatientID="P3", **QUALIFIED), report=fitted("study"))
    desk.done(volume("Stress", PatientID=None), report=fitted("study"))
    assert work(desk) == ["withheld", "sent", "sent", "skipped"]
    one, other = receiver.messages()
    assert fields(one, "PID", 3) + fields(other, "PID", 3) == ["P2^^^MAIN^MR", "P3^^^GEN^MR"]
    results = str(one.segments("OBX")).lower()
    assert "site-calibrated" in results
    assert not [word for word in ("simulated", "sss^", "cad^") if word in results]


@contextmanager
def answering(*answers):
    """A receiver that gives each of these in turn, with the message's own id for `%s`."""

    def serve(server):
        for answer in answers:
            with server.accept()[0] as peer:
                got = b""
                while not got.endswith(b"\x1c\r"):
                    got += peer.recv(2**20)
                received.append(got)
                if callable(answer):
                    answer(peer)
                else:
                    peer.sendall(answer.replace(b"%s", got.split(b"|")[9]))

    received = []
    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor() as pool:
        server.settimeout(60)
        pool.submit(serve, server)
        yield f"mllp://127.0.0.1:{server.getsockname()[1]}", received


def ack(rest):
    return b"\x0bMSH|^~\\&|||||20260105||ACK|THEIRS|P|2.5.1\r" + rest + b"\x1c\r"


def drip(peer):
    for _ in range(100):
        peer.sendall(b"\x0b")
        time.sleep(0.1)


@pytest.mark.parametrize(
    ("answer", "cause", "final"),
    [
        (ack(b"MSA|AA|OURS\r"), None, False),
        (ack(b"MSA|CA|OURS|Gr\xfc\xdfe").replace(b"1\r", b"1\r\n"), None, False),
        (ack(b"MSA|AE|OURS"), "answered AE", True),
        (ack(b"MSA|CR|OURS"), "answered CR", True),
        (ack(b"MSA|AR"), "answered AR", False),
        (ack(b"MSA|CE|OURS"), "answered CE", False),
        (ack(b"MSA|AA|OURS2"), "not acknowledge this message", False),
        (ack(b"MSA|AE|OTHER"), "not acknowledge this message", False),
        (ack(b"MSA|AA"), "not acknowledge this message", False),
        (ack(b"MSA|OK|OURS"), "no known code", False),
        (ack(b"MSA|AA|OURS\rMSA|AE|OURS"), "not an HL7 ack", False),
        (b"\x0b" + MESSAGE + b"\x1c\r", "not an HL7 ack", False),
        (b"\x0b\x06\x1c\r", "not an HL7 ack", False),
        (b"\x0b\x1c\r", "not an HL7 ack", False),
        (b"\x0bMSH\x1c\r", "not an HL7 ack", False),
        (ack(b"MSA|AA|OURS")[1:], "not MLLP", False),
        (ack(b"MSA|AA|OURS")[:-2], "No acknowledgement", False),
        (b"", "No acknowledgement", False),
        (drip, "No acknowledgement .TimeoutError", False),
    ],
)
def test_only_the_acceptance_of_this_very_message_counts(answer, cause, final):
    with answering(answer) as (url, _):
        destination = Destination(kind="hl7", url=url)
        if cause is None:
            send(destination, MESSAGE, 30)
            return
        with pytest.raises(UndeliveredError, match=cause) as refusal:
            send(destination, MESSAGE, 0.5 if answer is drip else 30)
    assert refusal.value.final == final


def test_a_refusal_is_kept_but_not_logged_and_the_same_bytes_go_again(sending, caplog):
    refusal = ack(b"MSA|AE|%s\rERR|||204|E||||No patient M\xc3\x9cLLER \\Z\\")
    with answering(ack(b"MSA|AR|%s"), refusal, ack(b"MSA|AA|%s")) as (url, received):
        desk = sending(url=url, pdf=True)
        desk.done(volume("Stress"), report=site_report())
        assert work(desk) == ["pending"]
        let_time_pass(desk)
        assert work(desk) == ["failed"]
        [delivery] = desk.deliveries()
        assert again(desk) == ["sent"]
    assert "No patient MÜLLER" in delivery.answer
    assert "LLER" not in delivery.detail + str([vars(record) for record in caplog.records])
    assert len(set(received)) == 1


def test_tls_checks_both_sides(tmp_path):
    theirs, ours = (make_certificate(tmp_path, name) for name in ("localhost", "myopolar"))
    (both := tmp_path / "ours.pem").write_bytes(b"".join(path.read_bytes() for path in ours))
    with Hl7Receiver(tmp_path, *theirs, ours[0]) as receiver:
        right = receiver.destination | {"cert_file": both}
        for wrong, cause in (
            ({"ca_file": None}, "not trusted"),
            ({"url": right["url"].replace("localhost", "127.0.0.1")}, "another host"),
            ({"cert_file": ours[0]}, "unencrypted key"),
            ({"url": f"mllps://localhost:{free_port()}"}, "does not answer"),
            ({"cert_file": None}, None),
        ):
            with pytest.raises(UndeliveredError):
                send(Destination(**right | wrong), MESSAGE, 30)
            if cause:
                with pytest.raises(UndeliveredError, match=cause):
                    probe(Destination(**right | wrong), "")
        assert re.match("Its certificate is trusted", probe(Destination(**right), ""))
        assert receiver.messages() == []
        send(Destination(**right), MESSAGE, 30)
        assert len(receiver.messages()) == 1
