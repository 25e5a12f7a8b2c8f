import io
import json
import re

import pydicom
import pytest
from prometheus_client.parser import text_string_to_metric_families

from harness import servers
from harness.processes import eventually
from tests.sites import SAMPLES, Site, request_of

MARK = "ZZPRIVATE"


def marked_volume():
    dataset, buffer = pydicom.dcmread(min((SAMPLES / "dicom").glob("*"))), io.BytesIO()
    dataset.PatientName = dataset.PatientID = dataset.AccessionNumber = MARK
    dataset.save_as(buffer)
    # An unknown character set makes pydicom warn, quoting the value.
    return re.sub(rb"ISO_IR 1\d\d", f"{MARK} ".encode(), buffer.getvalue())


def use(site):
    patient = {"id": MARK, "name": MARK}
    study_id = site.analysed(request_of(patient=patient, accession=MARK))["id"]
    volume = marked_volume()
    site.analysed(files={"files": (MARK, volume)})
    for method, path, options in [
        ("POST", "/classify", {"files": {"files": (MARK, volume[:-999])}}),
        ("POST", "/classify", {"json": request_of(patient=patient | {"age": MARK})}),
        ("POST", "/classify", {"json": request_of(), "headers": {"Idempotency-Key": MARK}}),
        ("GET", f"/studies?patient={MARK}&search={MARK}", {}),
        ("GET", f"/studies/{MARK}", {}),
        ("GET", f"/{MARK}", {}),
        ("GET", f"/studies/{study_id}/report.pdf", {}),
        ("GET", f"/studies/{study_id}/report.dcm", {}),
        ("GET", f"/studies/{study_id}/report.fhir", {}),
        ("PUT", f"/studies/{study_id}/read", {"json": {MARK: MARK}}),
    ]:
        assert site.admin.request(method, path, **options).status_code < 500


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    """A used deployment, its metrics, and a trace of every address that its processes turned to."""
    folder = tmp_path_factory.mktemp("watched")
    strace = [servers.program("strace", "strace"), "-fqq", "--seccomp-bpf", "-s0", "-D"]
    with servers.postgres() as postgres, servers.redis() as redis:
        urls = {"database_url": servers.new_database(postgres), "broker_url": redis.url}
        site = Site(folder, lease_s=5, **urls)
        for process in (site.api, *site.workers):
            trace = ["-e", "trace=connect,sendto,sendmsg,sendmmsg", "-o", f"{process.log}.trace"]
            process.command = [*strace, *trace, *process.command]
        with site:
            use(site)
            metrics = eventually(
                lambda: 'status="done"' in (text := site.admin.get("/metrics").text) and text
            )
            postgres.process.stop()
            assert site.admin.post("/classify", json=request_of(accession=MARK)).status_code == 503
    return site, metrics, {re.search(r":(\d+)", url)[1] for url in urls.values()}


def test_logs_and_metrics_name_no_patient(watched):
    site, metrics, _ = watched
    assert MARK not in (site.logs() + metrics).upper()
    lines = [json.loads(line) for line in site.api.log.read_text().splitlines() if line[0] == "{"]
    requests = [line for line in lines if line["message"] == "request"]
    assert "/studies/{study_id}" in {line["route"] for line in requests}
    assert len({line["request_id"] for line in requests}) == len(requests)


def test_metrics_cover_queue_stages_outcomes_and_provider(watched):
    samples = [s for family in text_string_to_metric_families(watched[1]) for s in family.samples]
    assert {"myopolar_queue_age_seconds", "myopolar_outcomes_total"} <= {s.name for s in samples}
    stages = {s.labels["stage"] for s in samples if "stage" in s.labels}
    assert stages == {"queue", "analysis", "save", "total"}
    assert any(s.labels.get("provider", "").endswith("ExecutionProvider") for s in samples)


def test_nothing_connects_to_an_address_that_the_operator_did_not_set(watched):
    site, _, configured_ports = watched
    trace = "".join(file.read_text() for file in site.folder.glob("*.trace"))
    addresses = set(re.findall(r'sin6?_port=htons\((\d+)\)[^}]*?"([^"]*)"', trace))
    assert addresses == {(port, "127.0.0.1") for port in configured_ports}
