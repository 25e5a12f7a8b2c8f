"""docs/guide/go-live.md, between real peers: an OpenID provider, Orthanc, FHIR and HL7 servers."""

import csv
import json
from contextlib import ExitStack
from dataclasses import replace
from datetime import timedelta
from io import BytesIO
from types import SimpleNamespace

import pytest
from click.testing import CliRunner
from pydicom import dcmread
from pydicom.uid import generate_uid

from harness.charts import Hl7Receiver
from harness.deployment import PROGRAMS
from harness.pacs import orthanc
from harness.processes import Process, eventually, free_port, listens
from harness.provider import Provider
from myopolar.cli import main
from myopolar.store.columns import now
from myopolar_train.simulation.volumes.defects import Defect
from myopolar_train.simulation.volumes.dicom import to_dicom
from myopolar_train.simulation.volumes.pairs import SAMPLE_CAMERA, scan_pair
from myopolar_train.simulation.volumes.scan import generator, random_subject
from myopolar_train.site.adaptation import validation
from tests.intake.exports import encoded
from tests.sites import SAMPLES, Site, request_of
from tests.training.hospital import train
from tests.web.rooms import text_of

PATIENTS = 40
IMPRESSION = "Ischaemia in the LAD territory, new since last year."


def day(days_ago):
    return (now() - timedelta(days_ago)).date()


def visit(number, days_ago, ischaemic):
    """Rest and stress of a simulated patient. The files claim to be a patient's, from a camera."""
    rng = generator("development", 16, number)
    heart, _ = random_subject(rng, diseased=False)
    defect = Defect(radius=0.45, angle_deg=20 + 120 * number, along=0.45, across=0.38, depth=0.5)
    heart = replace(heart, defects=(defect,) * ischaemic)
    study_uid = generate_uid()
    for phase, scan in scan_pair(rng, heart, SAMPLE_CAMERA).items():
        image = dcmread(BytesIO(to_dicom(scan.voxels, phase, f"MRN{number}")))
        image.Manufacturer, image.ManufacturerModelName = "Maker", "Camera 1"
        image.StudyInstanceUID, image.AccessionNumber = study_uid, f"A{number}-{days_ago}"
        image.SeriesInstanceUID, image.SOPInstanceUID = generate_uid(), generate_uid()
        image.StudyDate = f"{day(days_ago):%Y%m%d}"
        yield encoded(image)


@pytest.fixture
def hospital(tmp_path, fhir_server):
    fhir_server.clear()
    port, import_port = free_port(), free_port()
    nodes = {
        "myopolar": ["MYOPOLAR", "127.0.0.1", port],
        "import": ["MYOPOLAR_IMPORT", "127.0.0.1", import_port],
    }
    with ExitStack() as stack:
        pacs, pacs_port = stack.enter_context(orthanc(tmp_path, port, DicomModalities=nodes))
        hl7 = stack.enter_context(Hl7Receiver(tmp_path))
        url = f"dicom://PACS@127.0.0.1:{pacs_port}"
        destinations = {
            "pacs": {"kind": "dicom", "url": url},
            "ehr": fhir_server.destination,
            "engine": hl7.destination,
        }
        settings = {"dicom_senders": "PACS@127.0.0.1", "quiet_s": 0.5, "old_after_days": 30}
        provider = stack.enter_context(Provider(tmp_path))
        site = Site(
            tmp_path, destinations=json.dumps(destinations), **settings, **provider.settings
        )
        stack.enter_context(site)
        listen = [PROGRAMS / "myopolar", "listen", "--port", str(port)]
        listener = Process(listen, tmp_path / "listen.log", lambda: listens(port), site.env)
        stack.callback(listener.start().stop)
        archive = url, "--port", str(import_port)
        peers = {"provider": provider, "pacs": pacs, "fhir": fhir_server, "hl7": hl7}
        yield SimpleNamespace(site=site, archive=archive, **peers)


def myopolar(site, *arguments):
    """In this process, which spares each command two seconds of imports."""
    return CliRunner(env=site.env).invoke(main, [*map(str, arguments)], catch_exceptions=False)


def file_in(pacs, files):
    return [pacs.post("/instances", content=data).json()["ParentStudy"] for data in files][-1]


def send(hospital, filed, accession):
    """By C-STORE. Returns the study and its deliveries, once they have ended."""
    hospital.pacs.post("/modalities/myopolar/store", json=[filed], timeout=60).raise_for_status()
    admin = hospital.site.admin
    [listed] = admin.get("/studies", params={"accession": accession}).json()["items"]
    ended = deliveries(hospital, listed["id"], 3)
    return admin.get(f"/studies/{listed['id']}").json(), ended


def deliveries(hospital, study_id, count):
    def ended():
        found = hospital.site.admin.get(f"/studies/{study_id}/deliveries").json()
        return found if sum(one["status"] != "pending" for one in found) == count else None

    return eventually(ended)


def test_going_live(hospital, tmp_path, monkeypatch):
    site, pacs, fhir, hl7 = hospital.site, hospital.pacs, hospital.fhir, hospital.hl7
    hospital.provider.set_person("1", "reader1", "readers", "signers", signer="Example^Reader")
    physician = hospital.provider.signed_in(site.url, "1")

    # The archive. One study is of yesterday, so that its age is not what keeps it from the chart.
    patients = [fhir.add_patient(f"MRN{number}") for number in range(PATIENTS + 1)]
    log = [("Accession No.", "MRN", "Scan date", "Read by", "Result")]
    for number in range(PATIENTS):
        days_ago, ischaemic = 1 if number == 1 else 400 + number, number % 2
        file_in(pacs, visit(number, days_ago, ischaemic))
        said = "Abnormal" if ischaemic else "Normal"
        log.append((f"A{number}-{days_ago}", f"MRN{number}", day(days_ago), "Reader 1", said))
    said = site.run("import", *hospital.archive, "--from", str(day(730)), "--wait")
    assert f"{PATIENTS}  imported" in said
    assert f"now here: {PATIENTS} done." in said
    assert "No study matches" in text_of(physician.get("/room/?show=unread"))

    # The lab's log, and a bundle that is fitted to it.
    sheet, cohort, bundle = (tmp_path / name for name in ("log.csv", "cohort.csv", "site"))
    with sheet.open("w", newline="") as file:
        csv.writer(file).writerows(log)
    assert "log.mapping.toml" in myopolar(site, "reads", "load", sheet).output
    assert myopolar(site, "reads", "load", sheet).exit_code == 0
    assert f"{PATIENTS} exported" in myopolar(site, "export", "--out", cohort).output
    monkeypatch.setattr(validation, "_STUDIES_IN_ALL_REPEATS", 1)  # one split in place of ten
    assert "site-calibrated, provisional" in train("adapt", cohort, "--out", bundle).output
    assert myopolar(site, "models", "use", bundle).exit_code == 0
    old = site.admin.get("/studies").json()["items"]
    assert myopolar(site, "reanalyse", old[0]["id"]).exit_code == 0
    first, again = (
        site.admin.get(f"/studies/{old[0]['id']}?{q}") for q in ("revision=1", "wait=60")
    )
    evidence = [one.json()["report"]["abnormal"]["evidence"] for one in (first, again)]
    assert evidence == ["simulated", "site-calibrated"]
    page = text_of(physician.get("/room/performance"))
    assert f"All {PATIENTS}" in page
    assert "site-calibrated" not in page  # that bundle was fitted on the read of this study
    assert "Imported from an archive" in text_of(physician.get(f"/room/studies/{old[0]['id']}"))

    # Last year's study of another patient is forwarded, and then one of the forty comes back.
    _, withheld = send(hospital, file_in(pacs, visit(PATIENTS, 365, True)), f"A{PATIENTS}-365")
    assert all(d["status"] == "withheld" and "old study" in d["detail"] for d in withheld)
    new, sent = send(hospital, filed := file_in(pacs, visit(0, 0, True)), "A0-0")
    assert (new["verdict"], new["report"]["model"]["name"]) == ("abnormal", "site")
    assert [delivery["status"] for delivery in sent] == ["sent"] * 3
    comparison = site.admin.get(f"/studies/{new['id']}/comparison")
    assert old[1]["id"] in comparison.text

    form = {"verdict": "abnormal", "impression": IMPRESSION, "amends": 0, "revision": 1}
    assert physician.post(f"/room/studies/{new['id']}/final", data=form).is_success
    assert [delivery["status"] for delivery in deliveries(hospital, new["id"], 6)] == ["sent"] * 6

    results = pacs.post("/tools/find", json={"Level": "Instance", "Query": {"Modality": "SR"}})
    reports = [dcmread(BytesIO(pacs.get(f"/instances/{n}/file").content)) for n in results.json()]
    assert sorted(report.PreliminaryFlag for report in reports) == ["FINAL", "PRELIMINARY"]
    [final] = (report for report in reports if report.PreliminaryFlag == "FINAL")
    assert IMPRESSION in [element.value for element in final.iterall()]
    [final] = fhir.search("DiagnosticReport", patient=patients[0], status="final")
    assert IMPRESSION in final["conclusion"]
    messages = hl7.messages()
    assert [(m["PID.F3"], m["OBR.F25"]) for m in messages] == [("MRN0", "P"), ("MRN0", "F")]
    assert IMPRESSION in str(messages[-1])

    # Nothing else went anywhere.
    assert pacs.get("/statistics").json()["CountInstances"] == 2 * (PATIENTS + 2) + 6
    assert len(pacs.get(f"/studies/{filed}/instances").json()) == 2 + 6
    assert [r["status"] for r in fhir.search("DiagnosticReport")] == ["cancelled", "final"]
    assert len(site.admin.get("/deliveries").json()) == 3 + 6

    # What the bundle must not claim, and the way back.
    myopolar(site, "export", "--out", tmp_path / "later.csv")
    refused = train("evaluate", bundle, tmp_path / "later.csv", "--out", tmp_path / "out")
    assert f"{PATIENTS + 1} of these studies" in refused.output
    other_kind = site.analysed(request_of())["report"]
    assert other_kind["quality"][0]["code"] == "outside-scope"
    assert other_kind["model"] == first.json()["report"]["model"]
    files = [("files", (path.name, path.read_bytes())) for path in (SAMPLES / "dicom").iterdir()]
    assert site.analysed(files=files)["report"]["model"] == other_kind["model"]  # another camera
    myopolar(site, "models", "back")
    myopolar(site, "reanalyse", old[0]["id"])
    back = site.admin.get(f"/studies/{old[0]['id']}?wait=60").json()
    assert back["report"] == first.json()["report"]
