import json
import re
from functools import partial
from io import BytesIO

import numpy as np
import pypdfium2
import pytest
from PIL import Image
from playwright.sync_api import expect

from harness.browser import sign_in
from myopolar.domain.report import Report
from myopolar.store.tables import revisions
from tests import pictures
from tests.sites import SAMPLES, request_of, unique
from tests.web.rooms import PASSWORD, assert_accessible, new_account

PAIR = sorted((SAMPLES / "dicom").glob("*.dcm"))
TABLET = 820
expect.set_options(timeout=20_000)


def pixels(locator):
    return np.asarray(Image.open(BytesIO(locator.screenshot())).convert("RGB"))


def press_on(page, role, name, key="Enter"):
    """Reach a control with the Tab key alone, and press a key on it."""
    control = page.get_by_role(role, name=name).first
    control.wait_for()
    for _ in range(60):
        if control.evaluate("control => control === document.activeElement"):
            return page.keyboard.press(key)
        page.keyboard.press("Tab")
    pytest.fail(f"the keyboard does not reach {name}")


def with_files(site, uploads, **metadata):
    files = [("files", (upload.name, upload.data)) for upload in uploads]
    return site.analysed(files=files, data={"metadata": json.dumps(metadata)})


def test_a_whole_reading_by_keyboard(browse, embedded):
    page = browse(embedded)
    sign_in(page, embedded.url, new_account(embedded, "admin"), PASSWORD)

    press_on(page, "button", "Upload a study")
    with page.expect_file_chooser() as chooser:
        press_on(page, "button", "Choose files", "Space")
    chooser.value.set_files(PAIR)
    assert_accessible(page)
    press_on(page, "button", "Analyse")
    expect(page.get_by_role("region", name="LAD territory")).to_contain_text("reversible")
    expect(page.get_by_role("region", name="RCA territory")).to_contain_text("No defect")
    assert_accessible(page)
    path = page.url.partition("/room")[2]
    before = embedded.admin.get(path).json()["report"]["maps"][0]["ventricle"]["pose"]

    with page.expect_navigation():
        press_on(page, "link", "Correct fit: stress")
    assert_accessible(page)
    press_on(page, "button", "Apex, vertical", "Shift+ArrowUp")
    expect(page.locator("output")).to_contain_text(re.compile("turned by [3-7]°"))
    press_on(page, "button", "Analyse with this fit")
    expect(page.get_by_text("the fit was corrected")).to_be_visible()
    study = embedded.admin.get(path).json()
    after = study["report"]["maps"][0]["ventricle"]["pose"]
    assert study["revision"] == 2
    assert 0.05 < after["axis"][2] - before["axis"][2] < 0.12  # the apex went towards the head

    press_on(page, "spinbutton", "Stress 1,", "1")
    page.keyboard.type("000003")
    press_on(page, "button", "Record as abnormal")
    expect(page.get_by_role("list", name="Recorded reads")).to_contain_text("SSS 4")
    page.get_by_text("Add the angiography result").press("Enter")
    press_on(page, "radio", re.compile("^Obstructive"), "Space")
    press_on(page, "checkbox", "LAD", "Space")
    press_on(page, "button", "Record result")
    expect(page.get_by_text("Angiography: obstructive CAD, LAD")).to_be_visible()
    read, angiography = embedded.admin.get(f"{path}/reads").json()
    assert (read["revision"], read["opinion_shown"]) == (2, True)
    assert read["perfusion"] == {
        "abnormal": True,
        "stress": {"abnormal": True, "scores": [1, 0, 0, 0, 0, 0, 3] + [0] * 10},
        "rest": {"abnormal": False, "scores": [0] * 17},
    }
    assert [angiography["angiography"][f"cad_{v}"] for v in ("lad", "rca")] == [True, False]

    with page.expect_download() as download:
        press_on(page, "link", "Download PDF")
    [sheet] = pypdfium2.PdfDocument(download.value.path())
    assert "revision 2" in sheet.get_textpage().get_text_range()

    press_on(page, "button", "Sign out")
    expect(page.get_by_role("button", name="Sign in")).to_be_visible()
    page.goto(f"/room{path}")
    assert "/sign-in" in page.url


@pytest.mark.parametrize("wall", pictures.SIDES)
def test_a_defect_is_drawn_on_its_own_side(browse, embedded, wall):
    page = browse(embedded, "read")
    page.goto(f"/room/studies/{with_files(embedded, pictures.pair_with_defect(wall))['id']}")
    pictures.assert_bullseyes_show(wall, *pictures.discs(pixels(page.locator(".eyes"))))
    scored = pictures.levels_by_side(pictures.discs(pixels(page.locator(".scorings")))[0])
    assert min(scored, key=scored.get) == pictures.SIDES[wall]

    def tile(plane, row):
        strip = pixels(page.locator(f".plane.{plane} .slices").nth(row))
        tiles = np.array_split(strip, 10 if plane == "short" else 5, axis=1)
        return tiles[len(tiles) // 2]

    pictures.assert_slices_show(wall, tile)

    # Clicking the wall that one sees scores that wall.
    x, y = {"top": (0, -1), "left": (-1, 0), "bottom": (0, 1), "right": (1, 0)}[
        pictures.SIDES[wall]
    ]
    disc = page.get_by_role("group", name="Your stress scores")
    size = disc.bounding_box()["width"]
    disc.click(position={"x": size * (0.5 + 0.16 * x), "y": size * (0.5 + 0.16 * y)})
    raised = disc.locator("[aria-valuenow='1']")
    expect(raised).to_have_accessible_name(re.compile(f"apical {wall}"))


def test_overlays_and_colours_switch_and_are_remembered(browse, embedded):
    study = embedded.analysed()
    stored = pictures.with_cad(Report.model_validate(study["report"])).model_dump_json().encode()
    with embedded.database.write() as connection:
        mine = revisions.update().where(revisions.c.study_id == study["id"])
        connection.execute(mine.values(report=stored))
    page = browse(embedded, "read")
    page.goto(f"/room/studies/{study['id']}")
    stress = page.get_by_role("img", name="Stress bull’s-eye")
    for numbers in ("scores", "aha", "uptake", "probabilities", "cad"):
        page.get_by_label("Numbers").select_option(numbers)
        expect(stress.locator(".numbers:visible")).to_have_class(f"numbers {numbers}")
    expect(stress.locator(".numbers:visible text")).to_have_text(["42"] * 17)
    page.get_by_label("Numbers").select_option("none")
    expect(stress.locator(".numbers:visible")).to_have_count(0)
    for switch, visible in (("Segments", False), ("Territories", True)):
        page.get_by_role("checkbox", name=switch).click()
        expect(stress.locator(f".{switch.lower()}")).to_be_visible(visible=visible)

    before = pixels(stress)
    page.get_by_label("CAD attention").check()
    rows, _ = np.nonzero((pixels(stress) - before.astype(int)).max(axis=2) > 90)
    assert rows.min() > len(before) / 2  # the attention is on the inferior wall

    page.get_by_label("Colours").select_option("Hot iron")
    page.reload()
    expect(page.get_by_label("Territories")).to_be_checked()
    rest = pictures.discs(pixels(page.get_by_role("img", name="Rest bull’s-eye")))[0]
    mid_inferior = study["report"]["maps"][1]["segments"][9]["uptake"]
    level = pictures.levels_by_side(rest, "hot-iron", radii=(0.55, 0.7))["bottom"]
    assert level == pytest.approx(2.55 * mid_inferior, abs=2)


def test_a_failed_fit_is_rescued_by_dragging(browse, embedded):
    [stress, _] = pictures.pair_with_defect("anterior")
    right = with_files(embedded, [stress])["report"]["maps"][0]["ventricle"]["pose"]
    away = right | {"centre_mm": (np.array(right["centre_mm"]) + [0, 0, 70]).tolist()}  # noqa: RUF005
    study = with_files(embedded, [stress], pose=away)
    page = browse(embedded, "read", TABLET)
    page.goto(f"/room/studies/{study['id']}")
    expect(page.get_by_role("heading", name="Nondiagnostic")).to_be_visible()
    expect(page.get_by_role("link", name="Download PDF")).to_have_count(0)
    assert_accessible(page)

    with page.expect_navigation():
        page.get_by_role("link", name="Correct fit").click()
    panel = page.locator("[data-frame]").nth(1)
    frame, picture = json.loads(panel.get_attribute("data-frame")), panel.locator("svg")
    half_mm = 35 * np.array(right["axis"])
    for marker, sign in (("Centre", 0), ("Apex", 1), ("Base", -1)):
        offset_mm = right["centre_mm"] + sign * half_mm - frame["origin"]
        x, y, _ = (offset_mm @ np.linalg.inv(frame["steps"]) + 0.5) / frame["side"]
        size = picture.bounding_box()["width"]
        handle = page.get_by_role("button", name=f"{marker}, vertical")
        handle.drag_to(picture, target_position={"x": x * size, "y": y * size})
    page.get_by_role("button", name="Analyse with this fit").click()
    expect(page.get_by_role("region", name="Defects")).to_contain_text("anterior")


DROP = """(files) => {
  const dataTransfer = new DataTransfer();
  for (const [name, text] of files) dataTransfer.items.add(new File([text], name));
  for (const kind of ["dragover", "drop"]) {
    dispatchEvent(new DragEvent(kind, {dataTransfer, cancelable: true}));
  }
}"""


def test_a_dropped_file_of_unknown_phase_is_asked_about(browse, embedded):
    page = browse(embedded, "submit", TABLET, refusals=True)
    page.goto("/")
    expect(page.get_by_text("No studies yet")).to_be_visible()
    page.evaluate(DROP, [["letter.pdf", "%PDF-1.4"]])
    page.get_by_role("button", name="Analyse").click()
    expect(page.get_by_role("alert")).to_contain_text("letter.pdf")
    page.get_by_role("button", name="Remove letter.pdf").click()

    page.evaluate(DROP, [["<b>map.csv", (SAMPLES / "lad-stress.csv").read_text()]])
    page.get_by_text("override the patient").click()
    page.get_by_role("dialog").get_by_label("Patient ID").fill(patient := unique())
    page.get_by_role("button", name="Analyse").click()
    page.get_by_role("radiogroup", name="<b>map.csv").get_by_label("Stress").check()
    assert_accessible(page)
    page.get_by_role("button", name="Analyse").click()
    expect(page.get_by_role("img", name="Stress bull’s-eye")).to_be_visible()
    expect(page.get_by_text(patient)).to_be_visible()
    expect(page.get_by_role("heading", name="Your read")).to_have_count(0)


def test_the_worklist_is_live_and_markup_stays_text(browse, embedded):
    page = browse(embedded, "read", TABLET)
    page.goto("/")
    page.get_by_role("searchbox").fill(patient := unique())
    page.keyboard.press("Enter")
    expect(page.get_by_text("No study matches")).to_be_visible()
    name = '<img src=x onerror="alert(1)">{{ 7*7 }}</td>'
    embedded.analysed(request_of(patient={"id": patient, "name": name}, accession="'><i>"))
    expect(page.get_by_role("row", name=name)).to_contain_text("Abnormal")
    assert_accessible(page)
    page.get_by_role("link", name=name).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(name)
    assert page.locator("main img, main i").count() == 0


def test_one_click_of_normal_lifts_the_blind(browse, blinded):
    page = browse(blinded, "read", TABLET)
    page.goto(f"/room/studies/{blinded.analysed()['id']}")
    expect(page.get_by_role("img", name="Stress bull’s-eye")).to_be_visible()
    assert_accessible(page)
    page.get_by_role("button", name="Normal", exact=True).click()
    expect(page.get_by_role("list", name="Recorded reads")).to_contain_text("Normal blinded")
    expect(page.get_by_role("region", name="LAD territory")).to_contain_text("reversible")
    page.get_by_text("Each map and segment").click()
    assert_accessible(page)
    with page.expect_navigation():
        page.get_by_role("link", name="Site performance").click()
    by_reader = page.get_by_role("region", name="Against blinded reads, by reader")
    expect(by_reader.get_by_role("row").last).to_contain_text("0% of 1")
    expect(page.get_by_role("img", name="Calibration")).to_be_visible()
    assert_accessible(page)


def test_the_small_pages_are_accessible(browse, embedded):
    page = browse(embedded, refusals=True)
    attempt = partial(sign_in, page, embedded.url, new_account(embedded, "read"))
    attempt("not the password")
    expect(page.get_by_role("alert")).to_contain_text("wrong")
    assert_accessible(page)
    attempt(PASSWORD)
    for path in ("/room/studies/none", "/room/pairs", "/room/account"):
        page.goto(path)
        assert_accessible(page)
    page.get_by_label("Present password").fill(PASSWORD)
    for field in page.get_by_label("new password").all():
        field.fill("quite different words")
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_contain_text("is changed")


def test_real_volumes_are_drawn(browse, embedded, real_data):
    page = browse(embedded, "read")
    for path in sorted((real_data / "spect").rglob("*.dcm")):
        page.goto(f"/room/studies/{embedded.analysed(files={'files': path.read_bytes()})['id']}")
        assert len(pictures.discs(pixels(page.locator(".eyes")))) == 1
        expect(page.get_by_role("img", name="axis")).to_have_count(3)
