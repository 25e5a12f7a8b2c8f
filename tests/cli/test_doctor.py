import os
import re
import ssl
from contextlib import ExitStack

import pytest
from click.testing import CliRunner
from pydicom import uid
from pynetdicom import AE, evt
from sqlalchemy import inspect, text

from harness import servers
from harness.processes import free_port
from myopolar.cli import main
from myopolar.inference.bundle import STARTERS
from myopolar.service import doctor as checks
from myopolar.settings import Settings
from myopolar.store.bundles import install_starters
from myopolar.store.database import Database
from tests.certificates import make_certificate
from tests.exchange.peers import Hook

SECRET = "ZZSECRET" * 4


@pytest.fixture
def doctor(tmp_path, monkeypatch):
    """Runs the command with these settings alone, and gives each part's state and message."""
    for name in [name for name in os.environ if name.startswith("MYOPOLAR_")]:
        monkeypatch.delenv(name)

    def run(**settings):
        settings = {"data_dir": tmp_path / "data", "device": "cpu"} | settings
        env = {f"MYOPOLAR_{name.upper()}": str(value) for name, value in settings.items()}
        result = CliRunner().invoke(main, ["doctor"], env=env, catch_exceptions=False)
        lines = re.findall(r"^(\w+) +(.+?): (.*)", result.stdout, re.M)
        assert result.exit_code == any(state == "fault" for state, _, _ in lines)
        assert "ZZSECRET" not in result.output
        return {part: f"{state}: {said}" for state, part, said in lines} | {"all": result.stdout}

    return run


def test_a_running_service_has_no_fault(doctor, site):
    found = doctor(**site.settings)
    parts = ("database", "schema", "workers", "perfusion bundle", "mde bundle", "broker")
    assert all(found[part].startswith("ok") for part in parts), found["all"]


def test_it_creates_no_store(doctor, tmp_path):
    assert re.match("fault: .*MYOPOLAR_DATA_DIR", doctor()["database"])
    assert not list(tmp_path.iterdir())


def test_it_migrates_nothing(doctor, postgres):
    url = servers.new_database(postgres)
    assert re.match("fault: .*`myopolar migrate`", doctor(database_url=url)["schema"])
    database = Database(Settings(database_url=url), migrate=False)
    with database.read() as connection:
        assert not inspect(connection).get_table_names()
    database.close()


@pytest.mark.parametrize(
    ("damage", "part", "cure"),
    [
        ("UPDATE alembic_version SET version_num = '9999'", "schema", "Upgrade this installation"),
        ("UPDATE alembic_version SET version_num = '0000'", "schema", "myopolar migrate"),
        ("DELETE FROM workers", "workers", "Start `myopolar serve`"),
        ("DELETE FROM activations WHERE kind = 'mde'", "mde bundle", "myopolar migrate"),
        ("UPDATE bundles SET archive = x'00'", "perfusion bundle", "myopolar models use"),
    ],
)
def test_a_fault_in_the_store_has_its_cure(doctor, tmp_path, damage, part, cure):
    install_starters(database := Database(Settings(data_dir=tmp_path)))
    with database.write() as connection:
        connection.execute(text(damage))
    database.close()
    assert re.match(f"fault: .*{cure}", doctor(data_dir=tmp_path)[part])


def test_a_file_that_is_no_database_is_named(doctor, tmp_path):
    (tmp_path / "myopolar.db").write_text("not SQLite" * 100)
    assert "no SQLite database" in doctor(data_dir=tmp_path)["database"]


def test_servers_that_are_down_or_refuse_are_told_apart(doctor, postgres, redis):
    nowhere = f"user:{SECRET}@127.0.0.1:{free_port()}"
    down = doctor(database_url=f"postgresql://{nowhere}/x", broker_url=f"redis://{nowhere}/0")
    assert all(re.match("fault: .* does not answer", down[part]) for part in ("database", "broker"))
    wrong = doctor(
        database_url=f"{postgres.url}/{SECRET}",
        broker_url=redis.url.replace("//", f"//user:{SECRET}@"),
    )
    assert wrong["database"].startswith("fault: The server has no such database")
    assert wrong["broker"].startswith("fault: It refuses the password")
    assert "database's number" in doctor(broker_url=redis.url.removesuffix("0") + "99")["broker"]


def test_a_ledger_that_cannot_be_kept_is_a_warning(doctor, tmp_path, postgres):
    Database(Settings(database_url=(url := servers.new_database(postgres)))).close()
    assert doctor(database_url=url)["ledger"].startswith("ok")
    (tmp_path / "data").write_text("A file, where the folder should be.")
    assert re.match("warning: .*MYOPOLAR_DATA_DIR", doctor(database_url=url)["ledger"])


def destinations(**each):
    return {f"destinations__{n}__{k}": v for n, fields in each.items() for k, v in fields.items()}


def test_web_destinations_are_reached_and_sent_nothing(doctor, tmp_path):
    certificate, key = make_certificate(tmp_path, "localhost")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with Hook(tls) as secure, Hook() as plain:
        hook = {"kind": "webhook", "secret": SECRET, "authorization": SECRET}
        url = f"https://user:{SECRET}@localhost:{secure.server_port}/{SECRET}"
        found = doctor(
            **destinations(
                trusted=hook | {"url": url, "ca_file": certificate},
                plain=hook | {"url": plain.url},
                unknown=hook | {"url": url},
                misnamed=hook | {"url": secure.url, "ca_file": certificate},
                unmounted=hook | {"url": url, "ca_file": tmp_path / "missing.pem"},
                down=hook | {"url": f"https://127.0.0.1:{free_port()}"},
            )
        )
    assert secure.requests == plain.requests == []
    assert found["destination trusted"].startswith("ok: Its certificate is trusted")
    assert re.match("ok: .*without TLS", found["destination plain"])
    assert re.match("fault: .*not trusted.*CA_FILE", found["destination unknown"])
    assert re.match("fault: .*for another host", found["destination misnamed"])
    assert re.match("fault: .*ca_file cannot be read", found["destination unmounted"])
    assert found["destination down"].startswith("fault: It does not answer")
    assert "127.0.0.1" not in found["all"]


def test_a_pacs_is_asked_what_it_takes_and_sent_nothing(doctor):
    pacs, messages = AE("PACS"), []
    pacs.require_called_aet = True
    pacs.add_supported_context(uid.ComprehensiveSRStorage)
    pacs.add_supported_context(uid.SecondaryCaptureImageStorage)
    handlers = [(evt.EVT_DIMSE_RECV, messages.append)]
    with ExitStack() as exits:
        server = pacs.start_server(("127.0.0.1", 0), block=False, evt_handlers=handlers)
        exits.callback(server.shutdown)
        at = f"127.0.0.1:{server.server_address[1]}"
        right = {"kind": "dicom", "url": f"dicom://PACS@{at}"}
        found = doctor(
            **destinations(
                some=right | {"objects": "sr,capture"},
                every=right,
                none=right | {"objects": "pdf"},
                misnamed=right | {"url": f"dicom://OTHER@{at}"},
            )
        )
    assert not messages
    assert found["destination some"].startswith("ok")
    for name in ("every", "none"):
        assert re.match("fault: .*not take Encapsulated PDF", found[f"destination {name}"])
    assert re.match("fault: .*AE title", found["destination misnamed"])


def test_a_sender_listed_by_the_gateway_is_warned_of(doctor, tmp_path, monkeypatch):
    (routes := tmp_path / "route").write_text("Iface Destination Gateway\neth0 00000000 010013AC\n")
    monkeypatch.setattr(checks, "ROUTES", routes)
    found = doctor(dicom_senders="PACS@172.19.0.1,CAMERA@172.19.0.7")
    assert re.match("warning: .*rootless Docker", found["sender PACS"])
    assert "sender CAMERA" not in found


@pytest.mark.parametrize(("device", "state"), [("cuda", "fault"), ("auto", "warning")])
def test_the_gpu_is_compared_and_timed(doctor, mock_gpu, device, state):
    mock_gpu("is wrong", (STARTERS["mde"] / "reader.onnx").read_bytes())
    found = doctor(device=device)
    assert found["perfusion on GPU"].startswith("ok")
    assert re.match(f"{state}: .*reader.onnx differs.*MYOPOLAR_DEVICE", found["mde on GPU"])
    assert re.search(
        r"stress.onnx +batch 64 +difference 0.0e\+00 +CPU .*ms +GPU .*ms", found["all"]
    )
