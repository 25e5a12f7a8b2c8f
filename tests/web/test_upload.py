"""The upload dialog in Chromium: nothing lingers, and it never misstates what was stored."""

import re
import time
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO

import numpy as np
import pytest
from openpyxl import Workbook
from playwright.sync_api import expect

from tests.intake.drawing import draw, saved, truth
from tests.mri import dicom_files, series
from tests.sites import SAMPLES, request_of
from tests.web.rooms import assert_accessible, person

MAP = (SAMPLES / "lad-stress.csv").read_bytes()
TABLE = 100 * truth()
UPLOAD = re.compile(r"/room/studies\?")
STUDY = re.compile(r"/room/studies/[\w-]+$")
expect.set_options(timeout=20_000)

DROP = """([name, text]) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([text], name, {lastModified: 1}));
  for (const kind of ["dragover", "drop"]) {
    dispatchEvent(new DragEvent(kind, {dataTransfer, cancelable: true}));
  }
}"""


@pytest.fixture
def page(browse, embedded):
    """The worklist of someone who sees only their own studies, and has none."""
    page = browse(embedded, "submit", refusals=True)
    page.goto("/room/")
    return page


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def choose(page, files):
    press(page, "Upload a study")
    page.locator("#choose-files").set_input_files(
        [{"name": name, "mimeType": "text/plain", "buffer": data} for name, data in files.items()]
    )


def state_details(page):
    page.get_by_text("override the patient").click()
    page.get_by_label("Sex").select_option("F")
    page.get_by_label("Earlier infarction").check()


def analysed(page, site, button="Analyse"):
    press(page, button)
    page.wait_for_url(STUDY, timeout=20_000)
    return site.admin.get(page.url.partition("/room")[2] + "?wait=60").json()


def stored(page):
    return set(re.findall(r"/studies/([\w-]+)", page.request.get("/room/rows").text()))


def hold_upload(page):
    """Press Analyse, and return the request before it reaches the service."""
    held = []
    page.route(UPLOAD, lambda route: held.append(route), times=1)
    press(page, "Analyse")
    while not held:
        page.wait_for_timeout(20)
    return held[0]


def arrive(page, route):
    request = route.request
    return page.request.post(request.url, headers=request.headers, data=request.post_data_buffer)


def analyse_and_go_back(page):
    press(page, "Analyse")
    page.wait_for_url(STUDY)
    # The page reloads when the analysis ends, which would abort going back.
    expect(page.get_by_role("button", name="Analyse again")).to_be_visible()
    page.go_back()


def switch_kind_twice(page):
    page.get_by_label("Delayed-enhancement MRI").check()
    page.get_by_label("Perfusion SPECT").check()


LEAVINGS = {
    "back": analyse_and_go_back,
    "reload": lambda page: page.reload(),
    "escape": lambda page: page.keyboard.press("Escape"),
    "kind": switch_kind_twice,
    "remove": lambda page: press(page, "Remove stress.csv"),
}


@pytest.mark.parametrize("leave", LEAVINGS)
def test_nothing_stated_of_one_patient_reaches_the_next(page, embedded, leave):
    choose(page, {"stress.csv": MAP})
    state_details(page)
    LEAVINGS[leave](page)
    page.wait_for_timeout(100)  # the browser restores forms, and reports a closing, later
    page.evaluate(DROP, ["rest.csv", MAP.decode()])
    expect(page.get_by_role("button", name="Remove rest.csv")).to_be_visible()
    assert not any(analysed(page, embedded)["patient"].values())


def test_what_is_stated_stays_in_view_beside_the_button(page, embedded):
    page.set_viewport_size({"width": 820, "height": 420})
    choose(page, {"stress.csv": MAP})
    state_details(page)
    page.get_by_text("override the patient").click()
    page.get_by_role("dialog").evaluate("dialog => dialog.scrollTo(0, 0)")
    stated = page.get_by_text("Sex: Female; Earlier infarction")
    expect(stated).to_be_in_viewport(ratio=1)
    patient = analysed(page, embedded)["patient"]
    assert (patient["sex"], patient["known_cad"]) == ("F", True)


def test_an_answer_about_a_phase_does_not_follow_a_switch_to_mri(page, embedded):
    choose(page, {"map.csv": MAP} | dicom_files(series()))
    press(page, "Analyse")
    page.get_by_role("radiogroup", name="map.csv").get_by_label("Stress").check()
    page.get_by_label("Delayed-enhancement MRI").check()
    assert analysed(page, embedded)["kind"] == "mde"


@pytest.mark.parametrize("cancel", ["button", "escape"])
def test_a_cancelled_upload_is_not_stored_however_late_it_arrives(page, cancel):
    choose(page, {"stress.csv": MAP})
    route = hold_upload(page)
    press(page, "Cancel") if cancel == "button" else page.keyboard.press("Escape")
    expect(page.locator("dialog form")).to_have_count(0)
    assert arrive(page, route).status == 409
    assert not stored(page)


def test_a_cancel_that_comes_too_late_says_so(page):
    choose(page, {"stress.csv": MAP})
    study_id = arrive(page, hold_upload(page)).json()["id"]
    press(page, "Cancel")
    expect(page.get_by_role("alert")).to_contain_text("already stored")
    assert_accessible(page)
    page.get_by_role("link", name="Open the study").click()
    page.wait_for_url(f"**/{study_id}")


@pytest.mark.parametrize("arrived", [True, False])
def test_a_lost_answer_claims_nothing_and_the_retry_makes_one_study(page, embedded, arrived):
    choose(page, {"stress.csv": MAP})
    route = hold_upload(page)
    if arrived:
        arrive(page, route)
    route.fulfill(body="<h1>A proxy's page</h1>")
    expect(page.get_by_role("alert")).to_contain_text("may or may not be stored")
    expect(page.get_by_role("button", name="Remove stress.csv")).to_be_disabled()
    assert {analysed(page, embedded)["id"]} == stored(page)


def test_a_cancel_that_gets_no_answer_claims_nothing(page):
    choose(page, {"stress.csv": MAP})
    hold_upload(page)
    page.route("**/cancel", lambda route: route.fulfill(body=""))
    press(page, "Cancel")
    expect(page.get_by_role("alert")).to_contain_text("may still be stored")
    press(page, "Close")
    expect(page.get_by_role("dialog")).to_be_hidden()


def test_of_an_upload_and_its_cancelling_exactly_one_wins(site):
    client = person(site, "submit")
    with ThreadPoolExecutor(1) as pool:
        for key in (f"{n:032x}" for n in range(15)):
            headers = client.proof | {"Idempotency-Key": key}
            upload = pool.submit(client.post, "/room/studies", json=request_of(), headers=headers)
            time.sleep(int(key, 16) / 1000)  # from well before the commit to after it
            told = client.submit(f"/room/uploads/{key}/cancel").json()["id"]
            assert told == upload.result().json().get("id")
            assert upload.result().status_code == (202 if told else 409)


def test_files_of_one_name_size_and_time_are_merged_only_if_their_bytes_are_equal(page, embedded):
    other = b"\n".join(MAP.splitlines()[::-1]).ljust(len(MAP), b"\n")
    for data in (MAP, other, MAP):
        page.evaluate(DROP, ["map.csv", data.decode()])
    press(page, "Analyse")
    page.get_by_role("radiogroup", name="map.csv").get_by_label("Stress").check()
    page.get_by_role("radiogroup", name="map (2).csv").get_by_label("Rest").check()
    assert len(analysed(page, embedded)["report"]["maps"]) == 2


def test_a_map_with_no_phase_beside_dicom_is_asked_about(page, embedded):
    choose(page, {"stress.dcm": (SAMPLES / "dicom/stress.dcm").read_bytes(), "map.csv": MAP})
    press(page, "Analyse")
    page.get_by_role("radiogroup", name="map.csv").get_by_label("Rest").check()
    maps = analysed(page, embedded)["report"]["maps"]
    assert {one["phase"] for one in maps} == {"stress", "rest"}


def refusal(page):
    press(page, "Analyse")
    expect(page.get_by_role("alert")).to_be_visible()
    said = page.get_by_role("alert").inner_text()
    assert not re.search("[`_{]", said)
    return said


def stress_values(study):
    return np.array(next(m for m in study["report"]["maps"] if m["phase"] == "stress")["values"])


def test_a_picture_is_read_once_its_kind_and_scale_are_stated(page, embedded):
    choose(page, {"stress.png": saved(draw("jet"))})
    assert "is a picture" in refusal(page)
    expect(page.get_by_label("Each picture is one cropped")).to_be_focused()
    page.keyboard.press("Space")
    page.get_by_label("colour scale").select_option("Jet")
    assert_accessible(page)
    found = stress_values(analysed(page, embedded))
    assert np.corrcoef(found.ravel(), TABLE.ravel())[0, 1] > 0.95


def test_a_table_is_read_in_the_layout_that_is_chosen(page, embedded):
    turned = np.roll(TABLE, -5, axis=1)[::-1]  # from the base, and from the septum
    choose(page, {"stress.csv": "\n".join(",".join(map(str, row)) for row in turned).encode()})
    page.get_by_text("Layout of a table").click()
    page.get_by_label("First row").select_option("Base")
    page.get_by_label("First column").select_option("Septal")
    expect(page.get_by_text("First row: Base; First column: Septal")).to_be_visible()
    found = stress_values(analysed(page, embedded))
    assert np.corrcoef(found.ravel(), TABLE.ravel())[0, 1] > 0.999


def test_each_map_of_one_file_is_asked_about(page, embedded):
    book = Workbook()
    for sheet, table in ((book.active, 100 * truth(depth=0)), (book.create_sheet("B"), TABLE)):
        for row in table.tolist():
            sheet.append(row)
    book.save(file := BytesIO())
    choose(page, {"maps.xlsx": file.getvalue()})
    press(page, "Analyse")
    page.get_by_role("radiogroup", name="maps.xlsx, sheet Sheet").get_by_label("Rest").check()
    page.get_by_role("radiogroup", name="maps.xlsx, sheet B").get_by_label("Stress").check()
    found = stress_values(analysed(page, embedded))
    assert np.corrcoef(found.ravel(), TABLE.ravel())[0, 1] > 0.999


def test_a_refused_mri_leads_to_the_control_that_answers(page, embedded):
    choose(page, dicom_files(series(PixelSpacing=[9, 9])))
    page.get_by_label("Delayed-enhancement MRI").check()
    assert "state the pixel size" in refusal(page)
    page.keyboard.type("1.5")
    assert analysed(page, embedded)["kind"] == "mde"
