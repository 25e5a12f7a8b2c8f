import numpy as np
from playwright.sync_api import expect

from myopolar.domain.mde import MdeReport
from myopolar.store.tables import revisions
from tests.mri import dicom_files, series
from tests.sites import request_of, unique
from tests.web.rooms import assert_accessible, person, text_of
from tests.web.test_browser import pixels


def posted(site, patient):
    files = [("files", file) for file in dicom_files(series(patient_id=patient)).items()]
    return site.admin.post("/classify/mde?wait=60", files=files).json()


def test_the_page_shows_the_slices_and_links_the_patients_perfusion_study(embedded, browse):
    mri = posted(embedded, patient := unique())
    embedded.analysed(request_of(patient={"id": patient}, origin=mri["origin"]))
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


def test_slices_open_without_burning_out_and_can_be_windowed_and_zoomed(embedded, browse):
    page = browse(embedded, "read")
    page.goto(f"/room/studies/{posted(embedded, unique())['id']}")
    square = page.locator(".square").nth(4)

    def middle():
        grey = pixels(square)[..., 0]
        third = len(grey) // 3
        return grey[third:-third, third:-third].astype(float)

    first = middle()
    assert np.mean(first == 255) < 0.02
    assert np.ptp(first) > 100
    square.hover(position={"x": 20, "y": 20})
    page.mouse.down()
    square.hover(position={"x": 20, "y": 120})
    page.mouse.up()
    assert middle().mean() < first.mean() - 30
    page.get_by_role("button", name="Reset").click()
    page.get_by_label("Zoom").fill("3")
    expect(page.get_by_text("is 47 mm wide")).to_be_visible()
    shrunk = pixels(square)[1::3, 1::3, 0]
    side = min(len(shrunk), len(first)) - 2
    assert np.corrcoef(shrunk[:side, :side].ravel(), first[:side, :side].ravel())[0, 1] > 0.9


def test_the_table_adds_up_to_the_figure_under_a_doubtful_slice(embedded, browse):
    study = posted(embedded, unique())
    doubtful = study["report"]["slices"][0]
    shares = {"nondiagnostic": 0.35, "transmural": 0.52, "subendocardial": 0.13}
    doubtful["probabilities"] = dict.fromkeys(doubtful["probabilities"], 0) | shares
    doubtful |= {"enhancement": 0.999, "pattern": "transmural"}
    stored = MdeReport.model_validate(study["report"]).model_dump_json().encode()
    with embedded.database.write() as connection:
        mine = revisions.update().where(revisions.c.study_id == study["id"])
        connection.execute(mine.values(report=stored))
    page = browse(embedded, "read", 390)
    page.goto(f"/room/studies/{study['id']}")
    expect(page.locator("figcaption").first).to_contain_text(">99% if readable (unreadable: 35%)")
    page.get_by_text("Each slice and class").click()
    names, row = (page.locator(".figures tr").nth(n).inner_text().split("\t") for n in (0, 1))
    wanted = {"Unreadable": "35%", "Enhanced": ">99%", "Transmural": "80%", "Subendocardial": "20%"}
    assert dict(zip(names, row, strict=True)).items() >= wanted.items()
    assert_accessible(page)
