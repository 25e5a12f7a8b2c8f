"""The real commands between Debian's Orthanc, DCMTK and dicomweb-client."""

import json
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from io import BytesIO
from types import SimpleNamespace

import pydicom
import pytest
import requests
from dicomweb_client import DICOMwebClient
from pydicom.uid import generate_uid

from harness.deployment import PROGRAMS
from harness.pacs import orthanc
from harness.processes import Process, eventually, free_port, listens
from tests.exchange.desk import ct, volume
from tests.exchange.evidence import LONG_NAMES
from tests.exchange.peers import Hook, dcmtk, errors_in
from tests.intake.exports import encoded
from tests.sites import SAMPLES, Site, request_of, unique

OURS = {"SR", "OT", "DOC"}


@pytest.fixture(scope="module")
def hospital(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("hospital"), free_port()
    with orthanc(folder, port) as (pacs, pacs_port), Hook() as hook:
        url = f"dicom://PACS@127.0.0.1:{pacs_port}"
        destinations = {
            "research": {"kind": "dicom", "url": url, "research": True},
            "clinic": {"kind": "dicom", "url": url},
            "hook": {"kind": "webhook", "url": hook.url, "secret": "k" * 32},
        }
        settings = {"dicom_senders": "PACS@127.0.0.1,CAMERA@localhost", "quiet_s": 0.5}
        with Site(folder, destinations=json.dumps(destinations), **settings) as site:
            command = [PROGRAMS / "myopolar", "listen", "--port", str(port)]
            listener = Process(command, folder / "listen.log", lambda: listens(port), site.env)
            listener.start()
            try:
                yield SimpleNamespace(site=site, pacs=pacs, port=port, listener=listener, hook=hook)
            finally:
                listener.stop()


def sample(phase, patient_id, study_uid=None):
    dataset = pydicom.dcmread(SAMPLES / "dicom" / f"{phase}.dcm")
    dataset.PatientID, dataset.StudyInstanceUID = patient_id, study_uid or generate_uid()
    dataset.SeriesInstanceUID = generate_uid()
    dataset.SOPInstanceUID = dataset.file_meta.MediaStorageSOPInstanceUID = generate_uid()
    return dataset


def forward(hospital, study):
    sent = hospital.pacs.post("/modalities/myopolar/store", json=[study], timeout=60)
    assert sent.json()["FailedInstancesCount"] == 0, sent.text


def send_from_pacs(hospital, data):
    study = hospital.pacs.post("/instances", content=data).json()["ParentStudy"]
    forward(hospital, study)
    return study


def results_in(hospital, study, count=3):
    def files():
        return hospital.pacs.get(f"/studies/{study}/instances").json()

    eventually(lambda: len(files()) == count + 1)
    found = [hospital.pacs.get(f"/instances/{one['ID']}/file").content for one in files()]
    return [data for data in found if pydicom.dcmread(BytesIO(data)).Modality in OURS]


def by_modality(files):
    return {(dataset := pydicom.dcmread(BytesIO(data))).Modality: dataset for data in files}


def studies_of(client, patient_id):
    return client.get("/studies", params={"patient": patient_id}).json()["items"]


def settled(hospital, study_id):
    found = hospital.site.admin.get(f"/studies/{study_id}/deliveries").json()
    return found if found and all(one["status"] != "pending" for one in found) else None


def test_a_real_volume_from_the_pacs_gets_its_report_in_the_same_study(
    hospital, real_data, tmp_path
):
    path = real_data / "spect" / "stress-prone-5.dcm"
    source = pydicom.dcmread(path)
    results = results_in(hospital, send_from_pacs(hospital, path.read_bytes()))
    assert [errors_in(data, tmp_path) for data in results] == [[]] * 3
    ours = by_modality(results)
    assert ours.keys() == OURS
    assert {one.StudyInstanceUID for one in ours.values()} == {source.StudyInstanceUID}
    [series] = ours["SR"].CurrentRequestedProcedureEvidenceSequence[0].ReferencedSeriesSequence
    assert series.ReferencedSOPSequence[0].ReferencedSOPInstanceUID == source.SOPInstanceUID


def test_a_two_day_study_from_the_pacs_and_the_camera(hospital, tmp_path):
    site, patient_id = hospital.site, unique()
    rest, stress = sample("rest", patient_id), sample("stress", patient_id)
    rest_study = send_from_pacs(hospital, encoded(rest))
    first = by_modality(results_in(hospital, rest_study))

    stress.save_as(tmp_path / "stress.dcm")
    address = ("-aet", "CAMERA", "-aec", "MYOPOLAR", "127.0.0.1", hospital.port)
    assert dcmtk("echoscu", *address).returncode == 0
    stress_study = hospital.pacs.post("/instances", content=encoded(stress)).json()["ParentStudy"]
    assert dcmtk("storescu", *address, tmp_path / "stress.dcm").returncode == 0
    results = results_in(hospital, stress_study)
    assert [errors_in(data, tmp_path) for data in results] == [[]] * 3
    second = by_modality(results)
    [replaced] = second["SR"].PredecessorDocumentsSequence[0].ReferencedSeriesSequence
    assert replaced.ReferencedSOPSequence[0].ReferencedSOPInstanceUID == first["SR"].SOPInstanceUID
    assert second["SR"].PertinentOtherEvidenceSequence[0].StudyInstanceUID == rest.StudyInstanceUID
    assert second["SR"].StudyTime == stress.StudyTime
    assert second["DOC"].EncapsulatedDocument.startswith(b"%PDF")

    for study in (rest_study, stress_study):  # the images again, and our own results with them
        forward(hospital, study)
    [study] = studies_of(site.admin, patient_id)
    assert (study["revision"], study["status"]) == (2, "done")
    found = eventually(lambda: settled(hospital, study["id"]))
    outcomes = {"research": "sent", "clinic": "withheld", "hook": "sent"}
    assert sorted((d["destination"], d["status"]) for d in found) == sorted([*outcomes.items()] * 2)
    fetched = site.admin.get(f"/studies/{study['id']}/report.dcm")
    assert pydicom.dcmread(BytesIO(fetched.content)).SOPInstanceUID == second["SR"].SOPInstanceUID
    assert "Withheld: the call on" in site.run("deliveries", "list", "--status", "withheld")
    logs = site.logs() + hospital.listener.log.read_text()
    assert not any(word in logs for word in (patient_id, "PHANTOM", stress.StudyInstanceUID))


@pytest.mark.parametrize("name", LONG_NAMES)
def test_a_name_comes_back_to_the_pacs_as_it_left(hospital, tmp_path, name):
    source = sample("stress", unique())
    source.SpecificCharacterSet, source.PatientName = "ISO_IR 192", name
    results = results_in(hospital, send_from_pacs(hospital, encoded(source)))
    assert {str(one.PatientName) for one in by_modality(results).values()} == {name}
    assert [errors_in(data, tmp_path) for data in results] == [[]] * 3


def test_a_result_of_ours_opens_no_study(hospital):
    patient_id = unique()
    study = hospital.site.analysed(request_of(patient={"id": patient_id}))
    forwarded = hospital.site.admin.get(f"/studies/{study['id']}/report.dcm").content
    send_from_pacs(hospital, forwarded)
    assert len(studies_of(hospital.site.admin, patient_id)) == 1
    found = eventually(lambda: settled(hospital, study["id"]))
    [skipped] = [one for one in found if one["destination"] == "research"]
    assert (skipped["status"], "no Study Instance UID" in skipped["detail"]) == ("skipped", True)
    again = hospital.site.admin.post(f"/deliveries/{skipped['id']}/retry").json()
    assert (again["status"], again["attempts"]) == ("pending", 0)


def test_dicomweb_client_stores_through_stow(hospital):
    client, patient_id, study_uid = hospital.site.client("submit"), unique(), generate_uid()
    datasets = [sample(phase, patient_id, study_uid) for phase in ("stress", "rest")]
    with requests.Session() as session:
        session.trust_env = False
        session.headers["Authorization"] = client.headers["Authorization"]
        web = DICOMwebClient(f"{hospital.site.url}/dicomweb", session, chunk_size=50_000)
        answer = web.store_instances(datasets)
        web.store_instances(datasets[:1], study_uid)
    stored = [item.ReferencedSOPInstanceUID for item in answer.ReferencedSOPSequence]
    assert stored == [dataset.SOPInstanceUID for dataset in datasets]
    [study] = studies_of(client, patient_id)
    study = client.get(f"/studies/{study['id']}?wait=60").json()
    assert [view["phase"] for view in study["report"]["maps"]] == ["stress", "rest"]


def stow(client, *files, path="", end=b"--B--\r\n", media_type="multipart/related; boundary=B"):
    parts = [b"--B\r\nContent-Type: application/dicom\r\n\r\n%s\r\n" % encoded(f) for f in files]
    headers = {"Content-Type": media_type}
    return client.post(f"/dicomweb/studies{path}", content=b"".join(parts) + end, headers=headers)


def test_stow_says_what_it_did_not_store(hospital):
    client, image = hospital.site.client("submit"), ct(PatientID=unique())
    assert stow(client, image, end=b"").status_code == 422
    assert stow(client).status_code == 422
    for boundary in ("", "; boundary*=utf-8''%E2%82%AC", "; boundary*=undefined''B"):
        assert stow(client, image, media_type=f"multipart/related{boundary}").status_code == 422
    assert stow(client, image, media_type="application/dicom").status_code == 415
    assert stow(client, image, path="/1.2.999").status_code == 409
    assert client.get("/studies").json()["items"] == []
    answer = stow(client, image, b"not DICOM")
    assert (answer.status_code, answer.headers["content-type"]) == (202, "application/dicom+json")
    [failed] = pydicom.Dataset.from_json(answer.json()).FailedSOPSequence
    assert failed.FailureReason == 0xC000
    [study] = client.get("/studies?status=ignored").json()["items"]
    assert "nuclear image of the heart" in study["reason"]
    for form in ("dcm", "fhir"):
        assert client.get(f"/studies/{study['id']}/report.{form}").status_code == 409


@pytest.mark.parametrize(
    ("boundary", "before", "after"),
    [
        ("B", b"\r\n", b""),
        ('"a:b=c d"', b"", b"\r\nAn epilogue."),
        ("B", b"A preamble.\r\n", b"\r\n"),
    ],
)
def test_stow_reads_multipart_as_clients_write_it(hospital, boundary, before, after):
    line, image = (
        b"--" + boundary.strip('"').encode(),
        ct(PatientID=unique(), SOPInstanceUID="a/.b"),
    )
    body = b"%s%s\r\ncontent-type: application/dicom\r\n\r\n%s\r\n%s--%s"
    body %= before, line, encoded(image), line, after
    headers = {"Content-Type": f"Multipart/Related; type=application/dicom; boundary={boundary}"}
    answer = hospital.site.admin.post("/dicomweb/studies", content=body, headers=headers)
    assert answer.status_code == 200, answer.text


@pytest.mark.parametrize(
    ("of_parts", "status"),
    [
        ('"application/dicom; transfer-syntax=1.2.840.10008.1.2.1"', 200),
        ('"application/dicom"; transfer-syntax=*', 200),
        ('"application/dicom+xml; transfer-syntax=1.2.840.10008.1.2.1"', 415),
    ],
)
def test_stow_takes_a_type_that_names_its_transfer_syntax(hospital, of_parts, status):
    media_type = f"multipart/related; type={of_parts}; boundary=B"
    answer = stow(hospital.site.admin, ct(PatientID=unique()), media_type=media_type)
    assert answer.status_code == status


def test_a_person_settles_an_ambiguous_pair(hospital):
    site, patient_id = hospital.site, unique()
    reader = site.client("read")
    stow(site.admin, *(volume("Stress", f"1.2.{n}", PatientID=patient_id) for n in (1, 2)))
    eventually(lambda: all(s["status"] != "receiving" for s in studies_of(reader, patient_id)))
    stow(site.admin, volume("Rest", PatientID=patient_id))
    [pair] = eventually(lambda: reader.get("/pairs").json())
    rest, (one, _) = pair["study"]["id"], (half["id"] for half in pair["candidates"])
    assert f"study\t{rest}\trest\t{patient_id}" in site.run("pairs", "list")
    assert reader.put(f"/pairs/{rest}", json={"partner": rest}).status_code == 422
    assert site.run("pairs", "settle", rest, "--with", one).startswith(f"{one}\trevision 2")
    assert reader.get("/pairs").json() == []


def test_a_pseudonym_is_not_given_away_by_the_report(hospital):
    dataset = sample("stress", unique())
    dataset.ReferringPhysicianName = "REFERRER^SIMULATED"
    metadata = json.dumps({"patient": {"id": "PSEUDONYM", "name": "X"}, "study_uid": "1.2.77"})
    study = hospital.site.analysed(files={"files": encoded(dataset)}, data={"metadata": metadata})
    route = f"/studies/{study['id']}/report"
    for form in ("dcm", "fhir"):
        sent = hospital.site.admin.get(f"{route}.{form}").content
        assert b"PSEUDONYM" in sent
        for secret in (
            dataset.PatientID,
            dataset.SOPInstanceUID,
            dataset.StudyInstanceUID,
            "REFERRER",
        ):
            assert secret.encode() not in sent
        assert hospital.site.admin.get(f"{route}.{form}?clinical=true").status_code == 409


def test_senders_that_stall_hold_up_no_one(hospital):
    site = hospital.site
    headers = {
        "Authorization": site.admin.headers["Authorization"],
        "Content-Type": "multipart/related; boundary=B",
        "Content-Length": "1000",
    }
    with ExitStack() as stalled:
        for _ in range(3):
            sender = stalled.enter_context(closing(HTTPConnection("127.0.0.1", site.port)))
            sender.request("POST", "/dicomweb/studies", b"--B\r\n\r\n", headers)
        large = ct(PatientID=unique(), EncapsulatedDocument=bytes(2_000_000))
        assert stow(site.client("submit"), large).status_code == 200
