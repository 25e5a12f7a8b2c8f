"""The service as an integrator meets it: through a client generated from /openapi.json."""

import json
import os
import re
import subprocess
import sys
from importlib import import_module
from io import BytesIO
from pathlib import Path
from types import SimpleNamespace

import pydicom
import pytest

from myopolar.api.events import Event
from myopolar.domain.findings import FindingCode
from tests.exchange.desk import open_desk, volume
from tests.exchange.evidence import PARTS, fitted
from tests.exchange.peers import Hook
from tests.exchange.test_delivery import webhook, work
from tests.intake.exports import encoded
from tests.signing import ABNORMAL, FIRST, NORMAL
from tests.sites import LAD_DEFECT, SAMPLES, unique

GENERATOR = Path(__file__).parents[2] / "harness/peers/.venv/bin"


@pytest.fixture(scope="module")
def document(embedded):
    return embedded.client().get("/openapi.json").json()


@pytest.fixture(scope="module")
def api(embedded, document, tmp_path_factory):
    """Each operation's `sync_detailed` by its name, beside the models."""
    assert GENERATOR.is_dir(), "`make test` installs openapi-python-client."
    folder = tmp_path_factory.mktemp("generated")
    (folder / "openapi.json").write_text(json.dumps(document))
    command = ["generate", "--path", "openapi.json", "--meta", "none", "--fail-on-warning"]
    done = subprocess.run(
        [GENERATOR / "openapi-python-client", *command],
        cwd=folder,
        env=os.environ | {"PATH": str(GENERATOR)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    sys.path.append(str(folder))
    package = import_module("myopolar_client")
    sys.path.remove(str(folder))
    operations = {
        file.stem: import_module(
            f"myopolar_client.api.{file.parent.name}.{file.stem}"
        ).sync_detailed
        for file in folder.glob("myopolar_client/api/*/[!_]*.py")
    }

    def client(role=None, **rights):
        key = embedded.client(role, **rights).headers.get("authorization", "Bearer none").split()[1]
        options = {"verify_ssl": False, "httpx_args": {"trust_env": False}}
        return package.AuthenticatedClient(embedded.url, token=key, **options)

    def file(name, data=None):
        return package.types.File(BytesIO(data or (SAMPLES / name).read_bytes()), Path(name).name)

    models = vars(import_module("myopolar_client.models"))
    return SimpleNamespace(**models | operations, operations=operations, client=client, file=file)


def test_every_operation_is_generated_under_a_short_name(api, document):
    names = [one["operationId"] for path in document["paths"].values() for one in path.values()]
    assert sorted(names) == sorted(api.operations)
    assert max(map(len, names)) <= 25
    assert {code.value for code in api.FindingCode} == set(FindingCode)


def test_maps_are_submitted_listed_read_signed_and_downloaded(api):
    sender, physician = api.client("submit"), api.client("read", signs_as="Test^One")
    patient = unique()
    study = api.StudyRequest(
        patient=api.Patient(id=patient, sex=api.Sex.F),
        maps=[api.MapEntry(phase=api.Phase.STRESS, segments=LAD_DEFECT)],
    )
    stored = api.classify(client=sender, body=study, idempotency_key=patient)
    assert (stored.status_code, type(stored.parsed)) == (202, api.StudyDetail)
    study_id = stored.parsed.id
    assert api.classify(client=sender, body=study, idempotency_key=patient).parsed.id == study_id

    report = api.get_study(study_id, client=sender, wait=60).parsed.report
    assert report.verdict is api.Verdict.ABNORMAL
    assert api.FindingCode.STRESS_ONLY in [finding.code for finding in report.quality]
    assert api.get_vessel(study_id, api.Vessel.LAD, client=sender).parsed.defect.positive
    listed = api.list_studies(client=physician, patient=patient, finding=api.Verdict.ABNORMAL)
    assert [one.id for one in listed.parsed.items] == [study_id]

    read = api.Read(perfusion=api.PerfusionRead(abnormal=True))
    assert api.record_read(study_id, client=physician, body=read).parsed.opinion_shown
    signing = api.Signing(verdict=api.Call.ABNORMAL, impression="An anterior defect.")
    assert api.sign(study_id, client=physician, body=signing).parsed.signer == "Test^One"
    assert api.get_study(study_id, client=sender).parsed.final.version == 1

    for name in ("report", "final"):
        pdf, dicom, fhir, hl7 = (
            api.operations[f"get_{name}_{form}"](study_id, client=physician).parsed
            for form in ("pdf", "dicom", "fhir", "hl7")
        )
        assert pdf.payload.read(5) == b"%PDF-"
        assert pydicom.dcmread(dicom.payload).PatientID == patient
        assert fhir["resourceType"] == "Bundle"
        assert hl7.payload.read(4) == b"MSH|"
    assert api.erase_study(study_id, client=api.client("admin")).status_code == 204


def test_files_are_submitted(api):
    sender, patient = api.client("submit"), unique()
    files = api.ClassifyFilesBody(
        stress=[api.file("lad-stress.csv")],
        rest=[api.file("lad-rest.npy")],
        metadata=json.dumps({"patient": {"id": patient}}),
    )
    study = api.classify(client=sender, body=files, wait=60).parsed
    assert (study.patient.id, study.report.defects[0].territories[0]) == (patient, api.Vessel.LAD)

    slices = [api.file(f"mri/{path.name}") for path in sorted((SAMPLES / "mri").iterdir())]
    study = api.classify_mde(client=sender, body=api.ClassifyMdeBody(files=slices), wait=60).parsed
    assert (type(study.report), len(study.report.slices)) == (api.MdeReport, len(slices))

    image = volume("Stress", pydicom.uid.generate_uid(), PatientID=patient)
    stored = api.store_instances(client=sender, body=api.file("one.dcm", encoded(image))).parsed
    assert stored["00081199"]["Value"][0]["00081155"]["Value"] == [image.SOPInstanceUID]
    refused = api.store_instances(client=sender, body=api.file("normal.json"))
    assert (refused.status_code, "00081198" in refused.parsed) == (409, True)


def test_errors_are_problems_and_every_header_is_declared(api, document):
    sender = api.client("submit")
    normal = api.StudyRequest.from_dict(json.loads((SAMPLES / "normal.json").read_bytes()))
    ended = api.classify(client=sender, body=normal, wait=60)
    study_id = ended.parsed.id
    answers = {
        ("classify", 200): ended,
        ("reanalyse", 202): api.reanalyse(study_id, client=sender),
        ("get_report_pdf", 200): api.get_report_pdf(study_id, client=sender, revision=1),
        ("list_studies", 401): api.list_studies(client=api.client()),
        ("erase_study", 403): api.erase_study(study_id, client=sender),
        ("get_final_pdf", 404): api.get_final_pdf(study_id, client=sender),
        ("classify", 422): api.classify(client=sender, body=api.StudyRequest()),
    }
    described = {o["operationId"]: o for path in document["paths"].values() for o in path.values()}
    for (name, status), answer in answers.items():
        assert answer.status_code == status
        if status >= 400:
            assert (type(answer.parsed), answer.parsed.status) == (api.Problem, status)
        responses = described[name]["responses"]
        declared = (responses.get(str(status)) or responses["4XX"])["headers"]
        usual = "date|content-(type|length)|cache-control|referrer-policy|x-content-type-options"
        assert {*map(str.lower, declared)} == {
            header for header in answer.headers if not re.fullmatch(usual, header)
        }


@pytest.mark.parametrize("research", [False, True])
def test_the_webhook_sends_what_is_described(api, document, tmp_path, research):
    with Hook() as hook, open_desk(tmp_path, destinations=webhook(hook, research=research)) as desk:
        stress = volume("Stress")
        study_id = desk.done(stress, report=fitted(*PARTS))
        work(desk)
        for signing in (ABNORMAL, NORMAL):
            desk.service.finals.sign(FIRST, study_id, signing)
            work(desk)
        rest = volume("Rest")
        desk.done(rest)
        work(desk)
        stress.PatientID = rest.PatientID = "another"
        desk.done(stress, rest, status="nondiagnostic")
        work(desk)
    events = [api.Event.from_dict(json.loads(request.body)) for request in hook.requests]
    told = {"done", "signed", "amended", "images_changed", "withdrawn", "nondiagnostic"}
    assert {event.type_.removeprefix("study.") for event in events} == told
    assert events[0].data.opinions[0].positive
    assert events[1].data.final.measurements.maps
    headers = {one["name"] for one in document["webhooks"]["study"]["post"]["parameters"]}
    for request in hook.requests:
        Event.model_validate_json(request.body, extra="forbid")
        assert headers == {name for name in request.headers if name.startswith("webhook-")}
