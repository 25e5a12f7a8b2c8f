from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from threading import Barrier

import hl7
import numpy as np
import pydicom
import pypdfium2
import pytest
from fhir.resources.R4B.bundle import Bundle

from tests.api.test_mde import post
from tests.exchange.peers import errors_in
from tests.mri import dicom_files, series
from tests.reports.test_hl7 import text_of
from tests.reports.test_pdf import words
from tests.signing import ABNORMAL, NORMAL, signing
from tests.sites import REST_ONLY, SAMPLES, request_of, unique


def signer(site, name="Test^One"):
    return site.client("read", signs_as=name)


def sign(client, study, said, **params):
    return client.put(f"/studies/{study['id']}/final", json=said.model_dump(), params=params)


def documents(client, study, **params):
    found = {
        suffix: client.get(f"/studies/{study['id']}/final.{suffix}", params=params)
        for suffix in ("pdf", "dcm", "fhir", "hl7")
    }
    assert [answer.status_code for answer in found.values()] == [200] * 4
    return {suffix: answer.content for suffix, answer in found.items()}


def texts(found):
    pages = " ".join(map(words, pypdfium2.PdfDocument(found["pdf"])))
    report = pydicom.dcmread(BytesIO(found["dcm"]))
    written = " ".join(e.value for e in report.iterall() if e.keyword == "TextValue")
    concluded = Bundle.model_validate_json(found["fhir"]).entry[0].resource.conclusion
    return [pages, written, concluded, text_of(hl7.parse(found["hl7"].decode()))]


def together(calls):
    start = Barrier(len(calls))

    def call(one):
        start.wait()
        return one()

    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(call, calls))


def test_of_simultaneous_signers_one_signs_and_the_others_are_told(site):
    study = site.analysed()
    signers = [signer(site, f"Test^Number {n}") for n in range(6)]
    for client in signers:
        client.get(f"/studies/{study['id']}")
    said = [signing("abnormal", impression=f"Opinion {n}.") for n in range(6)]
    answers = together(
        [lambda c=c, s=s: sign(c, study, s) for c, s in zip(signers, said, strict=True)]
    )
    assert sorted(answer.status_code for answer in answers) == [200, *[409] * 5]
    [signed] = [answer.json() for answer in answers if answer.is_success]
    assert site.admin.get(f"/studies/{study['id']}/final").json() == signed
    assert all(signed["signer"].split("^")[1] in a.text for a in answers if a.is_error)
    assert len(site.admin.get(f"/studies/{study['id']}/reads").json()) == 1

    last = signer(site)
    answers = together([lambda: sign(last, study, NORMAL, amends=1)] * 6)
    assert [answer.json()["version"] for answer in answers] == [2] * 6


def test_a_version_never_changes_but_says_when_it_is_superseded(embedded, tmp_path):
    patient, client = {"id": unique()}, signer(embedded)
    study = embedded.analysed(request_of(patient=patient))
    here = f"/studies/{study['id']}"
    assert (study["final"], client.get(f"{here}/final.pdf").status_code) == (None, 404)
    said = signing("normal", impression="#strong[Artefact] <b>& 模擬</b>")
    assert sign(client, study, said).status_code == 200
    first = documents(client, study)
    assert all("#strong[Artefact] <b>& 模擬</b>" in text for text in texts(first))
    assert not any("LAD" in text or "robab" in text for text in texts(first))
    assert errors_in(first["dcm"], tmp_path) == []
    [listed] = client.get("/studies", params={"patient": patient["id"]}).json()["items"]
    assert (listed["verdict"], listed["final"]["verdict"]) == ("abnormal", "normal")
    [opinion] = pypdfium2.PdfDocument(client.get(f"{here}/report.pdf").content)
    assert "SUPERSEDED by the report that One Test has signed" in words(opinion)

    client.post(f"{here}/revisions")
    client.get(here, params={"wait": 60})
    assert documents(client, study) == first
    assert sign(client, study, ABNORMAL, revision=1).status_code == 409
    assert sign(client, study, ABNORMAL, revision=2).json()["amends"] == 1
    assert all("replaces version 1" in text for text in texts(documents(client, study)))
    for text in texts(documents(client, study, version=1)):
        assert "superseded by version 2" in text.lower()
        assert "Artefact" in text
    assert client.get(f"{here}/final", params={"version": 3}).status_code == 404
    embedded.admin.delete(here)
    assert client.get(f"{here}/final").status_code == 404


def test_a_nondiagnostic_study_and_an_mri_are_signed_too(embedded, tmp_path):
    client = signer(embedded)
    blank = embedded.analysed({"maps": [{"phase": "stress", "values": np.ones((23, 20)).tolist()}]})
    mri = post(embedded, dicom_files(series(patient_id=unique()))).json()
    assert sign(client, mri, ABNORMAL).status_code == 422
    for study, expected in ((blank, "nothing was measured"), (mri, "Delayed-enhancement MRI")):
        assert sign(client, study, NORMAL).status_code == 200
        found = documents(client, study)
        assert errors_in(found["dcm"], tmp_path) == []
        assert expected in texts(found)[0]
    assert b"Cardiac MRI" in found["fhir"]
    assert b"erfusion" not in found["fhir"] + found["dcm"] + found["hl7"]


@pytest.mark.parametrize("pseudonym", [None, "R-17"])
def test_the_report_names_its_images_unless_they_are_pseudonymised(embedded, pseudonym):
    image = pydicom.dcmread(SAMPLES / "dicom" / "stress.dcm")
    image.InstitutionName = "Test Hospital"
    image.save_as(file := BytesIO())
    data = {"metadata": f'{{"patient": {{"id": "{pseudonym}"}}}}'} if pseudonym else {}
    study = embedded.analysed(files={"files": ("stress.dcm", file.getvalue())}, data=data)
    sign(client := signer(embedded), study, NORMAL)
    found = documents(client, study)
    assert all("simulated study" in text.lower() for text in texts(found))
    for original in (image.SOPInstanceUID, "Test Hospital"):
        assert (original.encode() in found["dcm"]) == (pseudonym is None)


def test_a_long_impression_runs_on_to_a_page_that_names_the_patient(embedded):
    study = embedded.analysed(request_of(patient={"id": (patient_id := unique())}))
    lines = [f"Finding {number}." for number in range(60)]
    sign(client := signer(embedded), study, signing("normal", impression="\n".join(lines)))
    pdf = client.get(f"/studies/{study['id']}/final.pdf").content
    first, second = map(words, pypdfium2.PdfDocument(pdf))
    assert all(line in first + second for line in lines)
    assert patient_id in second


@pytest.mark.parametrize("impression", ["", " \n", "a\0b", "a\n" * 61, "a" * 4001], ids=range(5))
def test_an_impression_that_no_document_could_hold_is_refused(embedded, impression):
    body = {"verdict": "normal", "impression": impression}
    answer = signer(embedded).put("/studies/none/final", json=body)
    assert (answer.status_code, "impression" in answer.json()["detail"]) == (422, True)


def test_a_phase_that_the_study_lacks_is_not_signed(embedded):
    study, client = embedded.analysed(REST_ONLY), signer(embedded)
    refused = sign(client, study, ABNORMAL)
    assert refused.status_code == 422
    assert "no stress images" in refused.json()["detail"]
    rest = signing("abnormal", {"abnormal": True, "rest": {"abnormal": True}})
    assert sign(client, study, rest).json()["version"] == 1


def test_the_signed_pdf_says_how_the_study_was_made(embedded):
    [rest] = REST_ONLY["maps"]
    study = embedded.analysed({"maps": [rest | {"modality": "PET", "tracer": "Rb-82"}]})
    sign(client := signer(embedded), study, NORMAL)
    assert "Rest: PET, Rb-82" in texts(documents(client, study))[0]
