from tests.mri import dicom_files, series
from tests.sites import request_of, unique
from tests.web.rooms import assert_accessible, person, text_of


def posted(site, patient):
    files = [("files", file) for file in dicom_files(series(patient_id=patient)).items()]
    return site.admin.post("/classify/mde?wait=60", files=files).json()


def test_the_page_shows_the_slices_and_links_the_patients_perfusion_study(embedded, browse):
    mri = posted(embedded, patient := unique())
    embedded.analysed(request_of(patient={"id": patient}))
    page = browse(embedded, "read")
    page.goto(f"/room/studies/{mri['id']}")
    pictures = page.get_by_role("img", name="Short-axis slice")
    assert pictures.evaluate_all("all => all.map(one => one.naturalWidth)") == [256] * 8
    assert mri["report"]["impression"] in page.inner_text("main")
    assert_accessible(page)
    page.get_by_role("link", name="Perfusion,").click()
    page.get_by_role("link", name="MRI,").click()
    page.wait_for_url(f"**/{mri['id']}")


def test_a_blinded_reader_sees_the_slices_and_no_opinion(blinded):
    response = person(blinded, "read").get(f"/room/studies/{posted(blinded, unique())['id']}")
    assert response.text.count('alt="Short-axis slice') == 8
    assert "transmural" not in text_of(response).lower()
