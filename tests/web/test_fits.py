import json
import re

import numpy as np
import pypdfium2
import pytest
from playwright.sync_api import expect

from tests.sites import SAMPLES
from tests.web.rooms import assert_accessible, person, text_of

FILES = [("files", (p.name, p.read_bytes())) for p in sorted((SAMPLES / "dicom").glob("*.dcm"))]


def printed(client, path, revision):
    [sheet] = pypdfium2.PdfDocument(client.get(f"{path}/report.pdf?revision={revision}").content)
    return " ".join(sheet.get_textpage().get_text_range().split())


def revised(client, path, **change):
    client.post(f"{path}/revisions", json=change).raise_for_status()
    return client.get(path, params={"wait": 60}).json()


def test_a_fit_is_corrected_and_undone_and_each_step_is_on_record(browse, embedded):
    first = embedded.analysed(files=FILES)
    path, page = f"/studies/{first['id']}", browse(embedded, "read")
    page.goto(f"/room{path}/fit")
    apply, apex = page.get_by_role("button", name="Analyse with"), page.locator("[name=apex_mm]")
    expect(page.locator("output")).to_contain_text("Nothing has moved")
    expect(page.get_by_role("button", name="Return to")).to_have_count(0)

    fitted, stack = apex.input_value(), page.locator(".stack-of-slices").first
    middle = stack.get_attribute("transform")
    for slider in page.get_by_role("slider").all():
        slider.fill("30")
    assert stack.get_attribute("transform") != middle
    assert apex.input_value() == fitted
    expect(apply).to_be_disabled()
    page.get_by_role("button", name="Centre, short").press("ArrowLeft")
    expect(page.locator("output")).to_contain_text(re.compile(r"0°. Apex moved (1[6-9]|2\d) mm"))
    page.get_by_role("button", name="Reset").click()
    assert (apex.input_value(), stack.get_attribute("transform")) == (fitted, middle)

    for _ in range(2):
        page.get_by_role("button", name="Apex, vertical").press("Shift+ArrowLeft")
    expect(page.locator("output")).to_contain_text("turned by 0°. Apex moved 11 mm, base 0 mm")
    placed = json.loads(apex.input_value())
    page.get_by_label("Why the fit").fill("<b>gut</b> #at the apex")
    apply.click()
    expect(page.get_by_text("the corrected apex lies 11 mm").first).to_be_visible()
    history = page.get_by_role("list", name="Revisions")
    expect(history).to_contain_text(re.compile(r"Fit corrected by \w+ .*<b>gut</b> #at the apex"))
    assert_accessible(page)

    page.get_by_role("link", name="Correct fit: stress").click()
    expect(page.locator("output")).to_contain_text("Nothing has moved")
    assert json.loads(apex.input_value()) == pytest.approx(placed, abs=0.3)
    assert_accessible(page)
    page.get_by_role("button", name="Return to the automatic fit").click()
    expect(history).to_contain_text("Automatic fit restored by")
    assert embedded.admin.get(path, params={"wait": 60}).json()["report"] == first["report"]

    corrected, restored = (printed(embedded.admin, path, revision) for revision in (2, 3))
    assert "SUPERSEDED by revision 3. Automatic fit restored by" in corrected
    assert "Stress: the fit was corrected by hand" in corrected.replace(", supine", "")
    assert re.search(r"2: Fit corrected by \w+, .* UTC: <b>gut</b> #at the apex", corrected)
    assert "SUPERSEDED" not in restored
    assert "corrected by hand" not in restored


def test_an_axis_across_the_heart_is_refused_and_can_be_taken_back(browse, embedded):
    first = embedded.analysed(files=FILES[1:])
    pose = first["report"]["maps"][0]["ventricle"]["pose"]
    across = np.cross(pose["axis"], [0, 0, 1]) + 0.1 * np.array(pose["axis"])
    study = embedded.analysed(
        files=FILES[1:], data={"metadata": json.dumps({"pose": pose | {"axis": across.tolist()}})}
    )
    assert study["status"] == "nondiagnostic"
    page = browse(embedded, "read", 820)
    page.goto(f"/room/studies/{study['id']}/fit")
    page.get_by_role("button", name="Return to the automatic fit").click()
    expect(page.get_by_role("region", name="LAD territory")).to_be_visible()
    assert embedded.admin.get(f"/studies/{study['id']}").json()["report"] == first["report"]


def test_the_reported_poses_sent_back_correct_nothing(site):
    first, client = site.analysed(files=FILES), site.client("read", "poses")
    path = f"/studies/{first['id']}"
    poses = [{"phase": m["phase"], "pose": m["ventricle"]["pose"]} for m in first["report"]["maps"]]
    assert revised(client, path, poses=poses, note="a check")["report"] == first["report"]
    received, again = client.get(f"{path}/revisions").json()
    assert (received["cause"], received["note"]) == ("received", None)
    assert again | {"made_at": None} == {
        "revision": 2,
        "status": "done",
        "made_at": None,
        "made_by": "key:poses",
        "cause": "reanalysed",
        "note": "a check",
    }
    assert again["made_at"] > received["made_at"]


def test_a_note_is_hidden_with_the_opinion(blinded):
    path = f"/studies/{blinded.analysed()['id']}"
    revised(blinded.admin, path, note="the LAD defect looks false")
    assert "looks false" in text_of(person(blinded, "admin").get(f"/room{path}"))
    assert "looks false" not in text_of(person(blinded, "read").get(f"/room{path}"))
    assert "looks false" not in blinded.client("read").get(f"{path}/revisions").text
