import json

import pypdfium2
import pytest

from tests.mri import dicom_files, healthy, nifti, series
from tests.sites import SAMPLES, request_of, unique


def post(site, files, **metadata):
    parts = [("files", file) for file in files.items()]
    return site.admin.post(
        "/classify/mde?wait=60", files=parts, data={"metadata": json.dumps(metadata)}
    )


def test_mri_goes_through_the_same_queue_and_store_as_perfusion(site):
    patient = unique()
    response = post(site, dicom_files(series(patient_id=patient)))
    assert response.status_code == 200, response.text
    study = response.json()
    assert (study["kind"], study["status"], study["abnormal"]) == ("mde", "done", True)
    assert [one["number"] for one in study["report"]["slices"]] == [*range(1, 9)]
    assert site.admin.get(f"/studies/{study['id']}").json()["report"] == study["report"]
    site.analysed(request_of(patient={"id": patient}))
    listed = site.admin.get("/studies", params={"patient": patient}).json()["items"]
    assert [item["kind"] for item in listed] == ["perfusion", "mde"]


def test_nifti_is_read_and_printed_and_has_no_perfusion_renderings(embedded):
    files = {"lge.nii.gz": nifti(healthy().pixels, healthy().spacing_mm)}
    study = post(embedded, files, patient={"id": unique()}).json()
    assert (study["status"], study["abnormal"]) == ("done", False)
    here = f"/studies/{study['id']}"
    [page] = pypdfium2.PdfDocument(embedded.admin.get(f"{here}/report.pdf").content)
    assert study["report"]["impression"] in page.get_textpage().get_text_range()
    for path in ("vessels/LAD", "report.dcm", "report.fhir", "report.hl7"):
        assert embedded.admin.get(f"{here}/{path}").status_code in (404, 409)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (lambda: dicom_files(series(SeriesDescription="cine SAX")), "another sequence"),
        (lambda: {"a.nii.gz": b"not an image"}, "damaged"),
        (lambda: {"stress.dcm": (SAMPLES / "dicom/stress.dcm").read_bytes()}, "not MRI"),
    ],
)
def test_other_files_are_refused_before_they_are_stored(embedded, files, cause):
    response = post(embedded, files())
    assert response.status_code == 422
    assert cause in response.json()["detail"]


def test_the_command_tells_mri_by_its_files(embedded):
    report = json.loads(embedded.run("classify", str(SAMPLES / "mri"), "--json"))
    assert (report["kind"], report["abnormal"]["positive"]) == ("mde", True)
    assert "Any enhancement  yes" in embedded.run("classify", str(SAMPLES / "mri"))
