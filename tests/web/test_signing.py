"""Writing, signing and amending the final report in the reading room."""

import re
from concurrent.futures import ThreadPoolExecutor

import pypdfium2
from playwright.sync_api import expect

from myopolar.store import audit
from tests.sites import request_of, unique
from tests.web.rooms import (
    assert_accessible,
    button,
    expect_scores,
    give_new_images,
    person,
    press,
    text_of,
)

expect.set_options(timeout=20_000)
SIGN = "Sign as One Test"


def signer_on(browse, site, study, name="Test^One"):
    page = browse(site, "read", signs_as=name, refusals=True)
    page.goto(f"/room/studies/{study['id']}")
    return page, page.get_by_role("textbox", name="Impression")


def test_a_report_from_blank_follows_the_scores_keeps_edits_and_is_amended(browse, blinded):
    patient = unique()
    study = blinded.analysed(request_of(patient={"id": patient}))
    path = f"/studies/{study['id']}"
    page, impression = signer_on(browse, blinded, study)
    press(page, "Start from blank")
    expect(impression).to_have_value(re.compile("^Normal study.*No perfusion defect"))
    page.keyboard.type("s0003")
    expect(impression).to_have_value(re.compile("^Abnormal.*severe, reversible.*RCA.*SSS 3,"))

    words = f"{impression.input_value()}\n<b>Discussed</b> with the referrer."
    impression.fill(words)
    page.keyboard.press("Shift+Tab")
    page.keyboard.type("s0004")
    page.get_by_role("radio", name="Abnormal").check()
    page.keyboard.press("Enter")
    for _ in range(2):
        expect(page.locator("blockquote")).to_contain_text("SSS 4")
        expect(impression).to_have_value(words)
        expect(button(page, SIGN)).to_be_disabled()
        expect(page.get_by_role("radio", name="Normal", exact=True)).to_be_disabled()
        with page.expect_navigation():
            page.get_by_role("link", name="Revision 1").click()
    assert_accessible(page)
    button(page, "Keep my words").click()
    press(page, SIGN)

    report = page.get_by_role("region", name="Final report")
    expect(report).to_contain_text("Version 1, signed by One Test")
    expect(report).to_contain_text("<b>Discussed</b>")
    assert blinded.admin.get(f"{path}/final").json()["impression"] == words
    [read] = blinded.admin.get(f"{path}/reads").json()
    assert (read["opinion_shown"], read["perfusion"]["stress"]["scores"][3]) == (False, 4)
    with page.expect_download() as download:
        report.get_by_role("link", name="PDF").click()
    [sheet] = pypdfium2.PdfDocument(download.value.path())
    assert "with the referrer" in sheet.get_textpage().get_text_range()

    rows = f"/room/rows?search={patient}"
    colleague, admin = person(blinded, "read"), person(blinded, "admin")
    assert "Signed Abnormal" in text_of(admin.get(rows))
    assert "Hidden until read Unread Signed" in text_of(colleague.get(rows))
    assert "referrer" not in colleague.get(f"/room{path}").text
    assert colleague.get(f"/room{path}/final.pdf").status_code == 403

    give_new_images(blinded, study)
    assert "Signed Images changed" in text_of(admin.get(rows))
    page.reload()
    expect(report).to_contain_text("New images since signing")
    press(page, "Start from version 1")
    expect(impression).to_have_value(words)
    expect(page.locator("#signing")).to_contain_text("does not cover the present images")
    button(page, "Clear the scores").click()
    page.get_by_role("radio", name="Normal", exact=True).check()
    expect(page.locator("blockquote")).to_contain_text("Normal study")
    button(page, "Replace my words").click()
    press(page, "Sign version 2 as One Test")
    expect(report.get_by_role("heading")).to_contain_text("Normal Version 2")
    assert "Model: abnormal Signed Normal" in text_of(admin.get(rows))
    report.get_by_text("Version 1, signed").click()
    expect(report.get_by_text("Superseded by version 2")).to_be_visible()
    assert_accessible(page)


def test_the_models_scores_lift_the_blinding_and_give_its_sentences(browse, blinded):
    study = blinded.analysed()
    path = f"/studies/{study['id']}"
    reader = person(blinded, "read")
    assert "Start from" not in reader.get(f"/room{path}").text
    assert reader.submit(f"/room{path}/final/start", start="model").status_code == 403

    page, impression = signer_on(browse, blinded, study)
    expect(page.get_by_role("region", name="LAD territory")).to_have_count(0)
    press(page, "Start from the model’s scores")
    expect(page.get_by_role("region", name="LAD territory")).to_be_visible()
    expect_scores(page, "".join(str(s["score"]) for s in study["report"]["maps"][0]["segments"]))
    expect(impression).to_have_value(re.compile("LAD territory.*SDS"))
    assert study["report"]["impression"].startswith(impression.input_value())
    page.get_by_role("radio", name="Abnormal").check()
    press(page, SIGN)
    assert [read["opinion_shown"] for read in blinded.admin.get(f"{path}/reads").json()] == [True]
    with blinded.database.read() as connection:
        actions = [entry.action for entry in audit.trail(connection, study["id"], None)]
    assert actions.count("start from the model's scores") == 1


def test_of_two_who_sign_at_once_the_second_is_told_and_loses_nothing(browse, clustered):
    study = clustered.analysed()
    path = f"/room/studies/{study['id']}"
    page, impression = signer_on(browse, clustered, study)
    page.keyboard.type("s12")
    press(page, "Start from my read")
    expect(impression).to_have_value(re.compile("SSS 3"))
    page.get_by_role("radio", name="Equivocal").check()
    expect(impression).to_have_value(re.compile("^Equivocal"))
    impression.fill("My own words.")

    def sign(colleague):
        form = {"verdict": "normal", "impression": "Normal.", "amends": 0, "revision": 1}
        return colleague.submit(f"{path}/final", **form).status_code

    colleagues = [person(clustered, "read", "Test^Two") for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(sign, colleagues)) == [303, 409, 409, 409]

    button(page, SIGN).click()
    expect(page.get_by_role("alert").first).to_contain_text("Two Test has signed version 1")
    with page.expect_navigation():
        page.get_by_role("link", name="Load the study again").click()
    expect(page.get_by_text("signed version 1 after you began")).to_be_visible()
    press(page, "Sign version 2 as One Test")
    final = clustered.admin.get(f"/studies/{study['id']}/final").json()
    assert (final["version"], final["impression"]) == (2, "My own words.")
    assert final["perfusion"]["undecided"] == "equivocal"


def test_a_blinded_signer_whom_a_colleague_forestalls_reads_and_then_amends(browse, blinded):
    study = blinded.analysed()
    path = f"/studies/{study['id']}"
    page, impression = signer_on(browse, blinded, study)
    press(page, "Start from blank")
    page.keyboard.type("s13")
    page.get_by_role("radio", name="Abnormal").check()
    expect(impression).to_have_value(re.compile("^Abnormal.*SSS 4"))
    impression.fill("My own words.")
    theirs = {"verdict": "normal", "impression": "Their words."}
    blinded.client("read", signs_as="Test^Two").put(f"{path}/final", json=theirs)

    with page.expect_navigation():
        page.get_by_role("link", name="Revision 1").click()
    expect(page.locator("#signing")).to_contain_text("Your unsigned report is kept")
    assert "Their words." not in page.content()
    expect_scores(page, "13")
    press(page, "Record as abnormal")
    expect(page.get_by_role("region", name="Final report")).to_contain_text("Their words.")
    press(page, "Sign version 2 as One Test")
    assert blinded.admin.get(f"{path}/final").json()["impression"] == "My own words."


def test_the_page_says_what_a_correction_did_to_the_signed_report(embedded):
    patient = unique()
    study = embedded.analysed(request_of(patient={"id": patient}))
    other = embedded.analysed(request_of(patient={"id": patient}))
    path, admin = f"/studies/{study['id']}", person(embedded, "admin", "Test^One")
    admin.submit(f"/room{path}/final", verdict="normal", impression="Normal.", amends=0)
    assert "Signed Normal" in text_of(admin.get(f"/room/studies/{other['id']}"))

    def corrected(**details):
        assert admin.submit(f"/room{path}/details", **details).status_code == 303
        embedded.admin.get(f"{path}?wait=60")
        return text_of(admin.get(f"/room{path}"))

    assert "Details corrected since signing" in corrected(name="Right^Name")
    assert "Stress and rest were exchanged after signing" in corrected(phases_exchanged="on")
    assert "Sign again (" in text_of(admin.get("/room/rows?show=failed"))
    admin.submit(f"/room{path}/final/start", start="signed")
    assert "Version 1 has stress and rest the other way" in text_of(admin.get(f"/room{path}"))
    withdrawn = corrected(id=unique())
    assert "This study needs a new report" in withdrawn
    assert "Not verified by a physician" in withdrawn
    assert "Report withdrawn" in text_of(admin.get("/room/rows?show=sign-again"))
