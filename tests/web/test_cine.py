import json
import re

import pypdfium2
import pytest
from playwright.sync_api import expect
from sqlalchemy import select

from myopolar.domain.study import Voxels
from myopolar.domain.wording import whole
from myopolar.store.tables import revisions
from myopolar_train.simulation.volumes.dicom import to_dicom
from tests import beating, pictures
from tests.web.rooms import assert_accessible


@pytest.fixture(scope="module")
def study(embedded):
    return beating.posted(embedded, wall="septal", still=True)


def opened(browse, site, study, motion="reduce", width=1440):
    page = browse(site, "read", width)
    page.emulate_media(reduced_motion=motion)
    page.goto(f"/room/studies/{study['id']}")
    return page


def pixels(locator):
    return pictures.rgb_of(locator.screenshot())


def showing(page, *gates):
    """Each view's caption names this gate, and that is the only one drawn."""
    for cine, gate in zip(page.locator(".cine").all(), gates, strict=True):
        expect(cine.locator("span")).to_contain_text(f"gate {gate} of")
        expect(cine.locator("[data-gate]:visible")).to_have_attribute("data-gate", str(gate - 1))


def test_it_plays_by_itself_and_pauses(browse, embedded, study):
    page = browse(embedded, "read")
    page.clock.install(time=0)
    page.clock.pause_at(10)
    page.goto(f"/room/studies/{study['id']}")
    page.clock.run_for(400)
    showing(page, 4, 4)
    page.get_by_label("Slow").check()
    page.clock.run_for(400)
    showing(page, 5, 5)
    page.get_by_role("button", name="Pause").click()
    page.clock.run_for(1300)
    showing(page, 5, 5)
    page.get_by_role("button", name="Play").click()
    page.clock.run_for(1600)
    showing(page, 1, 1)
    page.emulate_media(reduced_motion="reduce")
    expect(page.get_by_role("button", name="Play")).to_be_visible()


def test_with_reduced_motion_it_waits_and_steps_by_mouse_and_keys(browse, embedded, study):
    page = opened(browse, embedded, study, width=820)
    play, slider = page.get_by_role("button", name="Play"), page.get_by_role("slider", name="Gate")
    expect(play).to_be_visible()
    expect(slider).to_have_attribute("aria-valuetext", re.compile("gate 1 of 8, end-diastole"))
    assert_accessible(page)
    cine, cursor = page.locator(".cine svg").first, page.locator(".curves .cursor")
    relaxed = beating.cavity_pixels(pixels(cine))
    ring = cine.locator("[data-gate]:visible .contours path").first
    before, start = ring.get_attribute("d"), cursor.bounding_box()["x"]

    page.get_by_role("button", name="Next gate").click()
    page.keyboard.press("Enter")
    page.keyboard.press("ArrowRight")
    showing(page, 4, 4)
    expect(page.locator(".cine span").first).to_contain_text("end-systole")
    assert beating.cavity_pixels(pixels(cine)) < 0.8 * relaxed
    assert ring.get_attribute("d") != before
    assert cursor.bounding_box()["x"] > start + 30
    page.get_by_label("Moving contours").uncheck()
    expect(ring).to_be_hidden()

    slider.press("Home")
    showing(page, 1, 1)
    slider.press("ArrowLeft")
    showing(page, 8, 8)
    page.get_by_role("button", name="Previous gate").click()
    showing(page, 7, 7)
    slider.press("Space")
    expect(page.get_by_role("button", name="Pause")).to_be_visible()
    slider.press("ArrowRight")
    expect(play).to_be_visible()


def test_the_bullseyes_show_the_still_wall_and_the_reports_values(browse, embedded, study):
    page = opened(browse, embedded, study, width=390)
    for view in study["report"]["maps"]:
        for name, texts in {
            "Thickening": [str(whole(s["thickening"])) for s in view["segments"]],
            "Motion": [f"{s['motion_mm']:.1f}" for s in view["segments"]],
        }.items():
            eye = page.get_by_role("img", name=f"{name}: {view['phase']}")
            expect(eye.locator(".values text")).to_have_text(texts)
            assert beating.lowest_side(pixels(eye)) == "left"
    page.get_by_text("Thickening and motion in figures").click()
    expect(page.get_by_role("region", name="Thickening and motion")).to_contain_text(texts[-1])
    assert_accessible(page)


def test_unlike_starved_and_beatless_gates_keep_step(browse, embedded):
    stress, rest = beating.scans(gates=16)["stress"].voxels, beating.scans()["rest"].voxels
    starved = stress.counts.copy()
    starved[-1] *= 0.1
    volumes = {"stress": (starved, stress.affine), "rest": (rest.counts[[0] * 8], rest.affine)}
    files = [("files", (f"{p}.dcm", to_dicom(Voxels(*v), p))) for p, v in volumes.items()]
    page = opened(browse, embedded, embedded.analysed(files=files))
    page.get_by_role("slider", name="Gate").fill("7")
    showing(page, 7, 4)
    page.get_by_role("slider", name="Gate").press("End")
    showing(page, 15, 8)
    expect(page.get_by_text("no beat could be measured")).to_contain_text("Rest")
    expect(page.locator(".contraction figcaption")).to_contain_text(["stress", "stress"])
    expect(page.locator(".contraction figcaption")).to_have_count(2)


def test_a_blinded_reader_sees_the_gates_and_no_word_on_them(browse, blinded):
    study = beating.posted(blinded, wall="lateral", depth=0.45, still=True)
    assert "likely scar" in study["report"]["impression"]
    page = opened(browse, blinded, study)
    expect(page.get_by_role("img", name="the beating heart")).to_have_count(2)
    expect(page.get_by_role("img", name="Volume curve")).to_be_visible()
    expect(page.locator(".contraction .values text")).to_have_count(4 * 17)
    assert not re.search("likely scar|likely attenuation", page.content(), re.IGNORECASE)


def test_a_display_that_was_stored_without_gates_opens(browse, embedded):
    study = beating.posted(embedded, wall="septal", still=True)
    mine = revisions.c.study_id == study["id"]
    with embedded.database.write() as connection:
        display = json.loads(connection.scalar(select(revisions.c.display).where(mine)))
        for view in display["ventricles"]:
            del view["cine"]
        connection.execute(
            revisions.update().where(mine), {"display": json.dumps(display).encode()}
        )
    page = opened(browse, embedded, study)
    expect(page.get_by_role("img", name="short axis")).to_have_count(2)
    expect(page.get_by_role("region", name="Gates")).to_have_count(0)
    assert embedded.admin.get(f"/studies/{study['id']}/report.pdf").status_code == 200


def test_a_signed_report_carries_the_measurements_and_not_the_models_cause(embedded):
    study = beating.posted(embedded, wall="lateral", depth=0.45, still=True)
    assert study["report"]["defects"][0]["likely"] == "scar"
    signer, path = embedded.client("read", signs_as="SIGNER^TEST"), f"/studies/{study['id']}/final"
    said = {"verdict": "abnormal", "impression": "A fixed lateral defect."}
    signer.put(path, json=said).raise_for_status()
    [sheet] = pypdfium2.PdfDocument(embedded.admin.get(f"{path}.pdf").content)
    printed, coded = (
        sheet.get_textpage().get_text_range(),
        embedded.admin.get(f"{path}.dcm").content,
    )
    assert "Thickening: stress" in printed
    assert b"Segmental systolic wall thickening" in coded
    assert "scar" not in printed
    assert b"scar" not in coded
