"""The worklist, several tabs, Back and a phone's width, in Chromium."""

import pytest
from playwright.sync_api import expect

from harness.browser import sign_in
from tests.sites import SAMPLES, request_of, unique
from tests.web.rooms import COOKIE, PASSWORD, assert_accessible, new_account, person

PHONE, TABLET = 390, 768
expect.set_options(timeout=20_000)


def test_a_search_finds_any_word_of_a_name_and_an_id_in_any_case(browse, site):
    word, patient = unique(), f"aB{unique()}"
    site.analysed(request_of(patient={"id": patient, "name": f"MÜLLER^{word}=山田^太郎"}))
    page = browse(site, "read")
    page.goto("/")
    for text in (f"{word[:9].lower()} muller", f"太郎 {word}", patient.swapcase()):
        page.get_by_role("searchbox").fill(text)
        with page.expect_navigation():
            page.keyboard.press("Enter")
        expect(page.locator("tbody tr")).to_contain_text([patient])


def test_a_request_that_hangs_is_reported_and_the_list_carries_on(browse, embedded):
    page = browse(embedded, "read")
    page.add_init_script("{ const t = AbortSignal.timeout; AbortSignal.timeout = ms => t(ms / 5) }")
    page.route("**/rows?*", lambda _: None, times=1)
    page.goto(f"/room/?search={(patient := unique())}")
    expect(page.get_by_role("status")).to_contain_text("does not answer")
    embedded.analysed(request_of(patient={"id": patient}))
    expect(page.get_by_role("row", name=patient)).to_be_visible()
    expect(page.get_by_role("status")).to_be_hidden()


@pytest.fixture
def tabs(browse, embedded):
    """A tab from before its reader signed in again in a newer one."""
    older, name = browse(embedded), new_account(embedded, "read")
    sign_in(older, embedded.url, name, PASSWORD)
    older.goto(f"/room/studies/{embedded.analysed()['id']}")
    newer = older.context.new_page()
    sign_in(newer, f"{embedded.url}/room/sign-in", name, PASSWORD)
    return older, newer


def test_signing_out_in_an_older_tab_ends_the_session(tabs, embedded):
    older, newer = tabs
    [token] = (cookie["value"] for cookie in newer.context.cookies())
    older.route("**/session", lambda route: route.fulfill(body=""))  # so it learns nothing new
    older.get_by_role("button", name="Sign out").click()
    expect(older.get_by_role("button", name="Sign in")).to_be_visible()
    assert embedded.client().get("/room/", headers={"Cookie": f"{COOKIE}={token}"}).is_redirect


def test_an_older_tab_works_on_until_someone_else_signs_in(tabs, embedded):
    older, newer = tabs
    proof = newer.locator("html").get_attribute("data-csrf")
    older.evaluate("dispatchEvent(new Event('focus'))")
    expect(older.locator("html")).to_have_attribute("data-csrf", proof)
    older.get_by_role("button", name="Analyse again").click()
    expect(older.get_by_role("link", name="Revision 2")).to_be_visible()
    expect(older.get_by_role("button", name="Analyse again")).to_be_visible()
    other = new_account(embedded, "read")
    sign_in(newer, f"{embedded.url}/room/sign-in", other, PASSWORD)
    older.evaluate("dispatchEvent(new Event('focus'))")
    expect(older.get_by_role("banner")).to_contain_text(other)


def test_another_site_cannot_sign_a_reader_out(embedded):
    reader = person(embedded, "read")
    assert reader.post("/room/sign-out", headers={"Sec-Fetch-Site": "same-site"}).status_code == 403
    assert reader.get("/room/").status_code == 200
    assert "set-cookie" not in embedded.client().post("/room/sign-out").headers


def test_after_back_the_pictures_use_the_scale_that_the_box_names(browse, embedded):
    page = browse(embedded, "read")
    for scale in ("Grey", "Hot iron"):
        page.goto(f"/room/studies/{embedded.analysed()['id']}")
        page.get_by_label("Colours").select_option(scale)
    page.go_back()
    page.wait_for_timeout(200)  # the browser restores forms after the page has loaded
    expect(page.get_by_label("Colours")).to_have_value("Hot iron")
    used = page.locator("#scale [tableValues]").evaluate_all(
        "all => all.map(one => one.getAttribute('tableValues')).join()"
    )
    assert used == page.locator("#colours :checked").get_attribute("data-channels")


def test_nothing_overflows_on_a_phone(browse, embedded):
    long = unique() * 5
    study = embedded.analysed(request_of(patient={"id": long, "name": long}, accession=long))
    page = browse(embedded, "admin", PHONE)
    for path in (f"studies/{study['id']}", "performance", "account", f"?search={long}"):
        page.goto(f"/room/{path}")
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE, path
    assert_accessible(page)
    page.get_by_role("button", name="Upload a study").click()
    table = (SAMPLES / "lad-stress.csv").read_bytes()
    file = {"name": f"{long}.csv", "mimeType": "text/csv", "buffer": table}
    page.locator("#choose-files").set_input_files([file])
    page.get_by_role("button", name="Analyse").click()
    page.get_by_role("radiogroup", name=long).get_by_label("Stress").check()
    dialog = page.get_by_role("dialog")
    for summary in dialog.locator("summary:visible").all():
        summary.click()
    assert dialog.evaluate("dialog => dialog.scrollWidth <= dialog.clientWidth")
    assert dialog.bounding_box()["width"] <= PHONE


def test_ids_stay_on_one_line_on_a_tablet(browse, embedded):
    name, usual, long = (
        f"{unique()}-{unique()}^Simulated Given Names",
        "ACC2026030400123",
        unique() * 5,
    )
    page = browse(embedded, "admin", TABLET)
    for number in (long, usual):
        embedded.analysed(request_of(patient={"id": number, "name": name}, accession=number))
        page.goto(f"/room/?search={number}")
        assert page.evaluate("document.documentElement.scrollWidth") <= TABLET
    heights = [one.bounding_box()["height"] for one in page.get_by_text(usual, exact=True).all()]
    assert heights == [pytest.approx(20, abs=5)] * 2
