import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from socketserver import BaseServer

import pytest

from benchmarks.speed.costly_inputs import dicom, with_items
from myopolar.domain.errors import RefusedError
from myopolar.exchange import listener as module
from myopolar.exchange.listener import admits, listening
from myopolar.intake import limits, perfusion
from myopolar.settings import Sender
from tests.exchange.desk import ct, open_desk, volume
from tests.exchange.peers import dcmtk
from tests.intake.exports import COUNTS, encoded
from tests.sites import unique


def large_volume(**attributes):
    return volume("Stress", counts=COUNTS.repeat(20, 1).repeat(20, 2), **attributes)


@contextmanager
def listener(folder, senders="CAMERA@127.0.0.1", **settings):
    """Yields the desk, and a function that runs one of DCMTK's tools against the listener."""
    with (
        open_desk(folder, dicom_senders=senders, **settings) as desk,
        listening(desk.service, "127.0.0.1", 0) as server,
    ):
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()

        def call(*datasets, calling="CAMERA", called="MYOPOLAR", options=()):
            paths = [folder / f"{unique()}.dcm" for _ in datasets]
            for path, dataset in zip(paths, datasets, strict=True):
                path.write_bytes(encoded(dataset))
            address = ("-d", *options, "-aet", calling, "-aec", called, *server.server_address)
            return dcmtk("storescu" if paths else "echoscu", *address, *paths)

        try:
            yield desk, call
        finally:
            BaseServer.shutdown(server)


def test_only_a_listed_sender_at_its_own_address_is_heard(tmp_path):
    with listener(tmp_path, "CAMERA@127.0.0.0/8, PACS@192.0.2.1") as (desk, call):
        assert call().returncode == 0
        for stranger in ({"calling": "OTHER"}, {"calling": "PACS"}, {"called": "OTHER"}):
            assert "Association Rejected" in call(**stranger).stderr
            assert call(volume("Stress"), **stranger).returncode != 0
        assert desk.states() == []


def test_an_unlisted_address_gets_no_association(tmp_path):
    with listener(tmp_path, "CAMERA@192.0.2.1") as (desk, call):
        assert call(volume("Stress")).returncode != 0
        assert desk.states() == []


def test_with_no_senders_it_does_not_start(tmp_path):
    with (
        open_desk(tmp_path) as desk,
        pytest.raises(RefusedError, match="MYOPOLAR_DICOM_SENDERS"),
        listening(desk.service, "127.0.0.1", 0),
    ):
        pass


@pytest.mark.parametrize(
    ("host", "peer", "admitted"),
    [
        ("localhost", "127.0.0.1", True),
        ("localhost", "192.0.2.1", False),
        ("192.0.2.0/24", "::ffff:192.0.2.7", True),
        ("192.0.2.1", "192.0.2.10", False),
        ("2001:db8::/32", "192.0.2.1", False),
    ],
)
def test_a_host_is_a_name_an_address_or_a_network(host, peer, admitted):
    assert admits(Sender(ae_title="A", host=host), peer) == admitted


@pytest.mark.parametrize("syntax", ["-xi", "-xe", "-xb", "-xd"])
def test_what_is_acknowledged_is_stored(tmp_path, syntax):
    with listener(tmp_path) as (desk, call):
        assert call(ct(), volume("Stress", counts=COUNTS), options=[syntax]).returncode == 0
        [job] = desk.finish()
    assert (perfusion.read(job.submission).volumes[0].summed.counts == COUNTS).all()


def test_a_full_queue_is_a_failure_status(tmp_path):
    with listener(tmp_path, max_queue=1) as (desk, call):
        call(volume("Stress"))
        desk.close()
        assert "0xa700" in call(volume("Stress", PatientID="P2")).stderr
        assert len(desk.states()) == 1


def test_a_full_disk_is_a_failure_status(tmp_path):
    with listener(tmp_path) as (desk, call):
        with desk.database.write() as connection:
            connection.exec_driver_sql("PRAGMA max_page_count=1")  # SQLite then reports a full disk
        large = volume("Stress", counts=COUNTS.repeat(40, 1).repeat(40, 2))
        assert "0xa700" in call(large).stderr
        assert desk.states() == []


def test_a_damaged_instance_is_a_failure_status_with_a_comment(tmp_path):
    with listener(tmp_path) as (desk, call):
        said = call(volume("Stress", PixelData=b"\0" * 10)).stderr
        assert "0xc000" in said
        assert "truncated or damaged" in said
        assert desk.states() == []


def test_an_oversized_instance_is_cut_off_before_it_is_all_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "FILE_BYTES", limits.Limit(10_000, "bytes", "Send less."))
    monkeypatch.setattr(module, "_LARGE_BYTES", 100_000)
    monkeypatch.setattr(module, "_LARGE_AT_ONCE", 1)
    with listener(tmp_path) as (desk, call):
        sent = call(volume("Stress", counts=COUNTS.repeat(50, 1).repeat(50, 2)))
        assert sent.returncode != 0
        assert "Received Store Response" not in sent.stderr
        monkeypatch.setattr(limits, "FILE_BYTES", limits.Limit(limits.MB, "bytes", "Send less."))
        assert call(large_volume()).returncode == 0  # so the one turn was given back
        assert desk.states() == [(1, "receiving", 1)]


def test_large_instances_take_turns_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "_LARGE_BYTES", 100_000)
    monkeypatch.setattr(module, "_LARGE_AT_ONCE", 1)
    alone, check = threading.Lock(), module.check_instance

    def slow_check(data):
        assert len(data) > module._LARGE_BYTES + 4096
        assert alone.acquire(blocking=False)
        time.sleep(0.2)
        alone.release()
        return check(data)

    monkeypatch.setattr(module, "check_instance", slow_check)
    with listener(tmp_path) as (desk, call), ThreadPoolExecutor(3) as pool:
        list(pool.map(call, [large_volume(PatientID=f"P{number}") for number in range(3)]))
        assert desk.states() == [(1, "receiving", 1)] * 3


@pytest.mark.parametrize("syntax", ["-xe", "-xd"], ids=["plain", "deflated"])
def test_a_header_of_empty_items_is_refused(tmp_path, syntax):
    with listener(tmp_path) as (desk, call):
        answer = call(dicom(with_items(40_000)), options=[syntax])
        assert "past the limit of 300,000 DICOM" in answer.stderr
        assert desk.states() == []
