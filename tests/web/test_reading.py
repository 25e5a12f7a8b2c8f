"""Recording a read in a browser, and losing none of it on the way."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect
from sqlalchemy import select

from harness.browser import sign_in
from myopolar.store import sessions, tables
from tests.sites import NORMAL, request_of, unique
from tests.web.rooms import (
    PASSWORD,
    assert_accessible,
    button,
    expect_scores,
    give_new_images,
    new_account,
    person,
    press,
)

expect.set_options(timeout=20_000)
FLAT = {"maps": [{"phase": "stress", "values": [[1] * 20] * 23}]}  # nondiagnostic


def reads_of(site, study):
    return site.admin.get(f"/studies/{study['id']}/reads").json()


def opened(browse, site, body=None, **options):
    study, page = site.analysed(body), browse(site, "read", **options)
    page.goto(f"/room/studies/{study['id']}")
    return study, page


def test_digits_run_on_to_rest_and_a_high_sum_is_never_normal(browse, embedded):
    study, page = opened(browse, embedded)
    page.keyboard.type("s" + "3" * 7 + "0" * 10 + "1" + "0" * 16 + "44")
    expect_scores(page, "3333333")
    expect_scores(page, "1", "rest")
    tick = page.get_by_role("checkbox", name="Stress abnormal")
    tick.click()
    expect(tick).to_be_checked()
    tick.press("Enter")
    expect(button(page, "Normal")).to_be_disabled()
    page.keyboard.press("n")
    page.keyboard.press("Enter")
    page.get_by_label("Comment").fill(comment := "<b>Motion</b>?\nn s 3")
    assert_accessible(page)
    press(page, "Equivocal")

    [read] = reads_of(embedded, study)
    assert (read["perfusion"]["undecided"], read["perfusion"]["comment"]) == ("equivocal", comment)
    history = page.get_by_role("list", name="Recorded reads")
    expect(history).to_contain_text("<b>Motion</b>?")
    expect(history.get_by_role("img", name="Rest scores: basal anterior 1")).to_be_visible()
    expect(page.locator("[data-unfinished]:visible")).to_have_count(0)
    assert_accessible(page)
    refused = person(embedded, "read").submit(
        f"/room/studies/{study['id']}/read", verdict="normal", stress="3" * 7 + "0" * 10
    )
    assert (refused.status_code, "SSS is 21" in refused.text) == (422, True)


def test_two_keys_record_a_normal_study_and_open_the_next(browse, embedded):
    following = embedded.analysed()
    study, page = opened(browse, embedded, request_of(NORMAL))
    page.keyboard.press("n")
    page.keyboard.press("Enter")
    expect(page).to_have_url(re.compile(following["id"]))
    assert [read["perfusion"]["abnormal"] for read in reads_of(embedded, study)] == [False]


def test_a_draft_outlasts_other_steps_and_the_session_for_its_own_reader_alone(browse, embedded):
    embedded.analysed()
    path = f"/room/studies/{(study := embedded.analysed())['id']}"
    page, name = browse(embedded, refusals=True), new_account(embedded, "read")
    sign_in(page, embedded.url + path, name, PASSWORD)
    page.get_by_text("Add the angiography result").click()
    page.get_by_label("No obstructive CAD").check()
    page.keyboard.type("s12")
    press(page, "Record result")
    expect_scores(page, "12")

    page.keyboard.type("s123")
    with page.expect_navigation():
        page.get_by_role("link", name="Next unread").click()
    expect_scores(page, "")
    page.go_back()
    expect_scores(page, "123")

    page.get_by_label("Comment").fill("Half a thought")
    press(page, "Analyse again")
    expect(page.get_by_label("Comment")).to_have_value("Half a thought")

    with embedded.database.write() as connection:
        sessions.end_all(connection, name)
    button(page, "Record as abnormal").click()
    expect(button(page, "Sign in")).to_be_visible()
    assert page.evaluate("localStorage.length + sessionStorage.length") == 0
    sign_in(page, embedded.url + path, new_account(embedded, "admin"), PASSWORD)
    expect_scores(page, "")
    assert "Half a thought" not in page.content()
    press(page, "Sign out")
    sign_in(page, embedded.url + path, name, PASSWORD)
    expect_scores(page, "123")
    assert [read["perfusion"] for read in reads_of(embedded, study)] == [None]
    press(page, "Discard it")
    expect_scores(page, "")


def test_a_save_that_fails_or_is_stopped_can_be_tried_again(browse, embedded):
    study, page = opened(browse, embedded, refusals=True)
    busy = {"status": 429, "json": {"detail": "Too busy."}}
    page.route("**/draft", lambda route: route.fulfill(**busy))
    page.keyboard.type("s22")
    kept = page.locator("[data-kept]:visible")
    expect(kept).to_contain_text("not kept yet")
    page.unroute("**/draft")
    expect(kept).to_have_text("Your draft is kept.")

    page.route("**/read", lambda route: route.fulfill(**busy), times=1)
    button(page, "Record as abnormal").click()
    expect(page.get_by_role("alert")).to_contain_text("Too busy.")

    held = []
    page.route("**/read", lambda route: held.append(route), times=1)
    with page.expect_request("**/read"):
        button(page, "Record as abnormal").click()
    expect(button(page, "Stop")).to_be_visible()
    assert held[0].fetch().ok  # it is stored, but no answer comes
    button(page, "Stop").click()
    expect(page.get_by_role("alert")).to_contain_text("No answer came")
    expect_scores(page, "22")
    press(page, "Record as abnormal")
    assert len(reads_of(embedded, study)) == 1

    # A plain form whose request ends with no new page, as when it is stopped.
    page.route("**/revisions", lambda route: route.fulfill(status=204), times=1)
    with page.expect_response("**/revisions"):
        button(page, "Analyse again").click(no_wait_after=True)
    expect(page.locator("form[aria-busy]")).to_have_count(0)
    press(page, "Analyse again")


def test_a_study_that_cannot_be_read_leaves_the_unread_list_until_it_is_tried_again(browse, site):
    patient = unique()
    study, page = opened(browse, site, FLAT | {"patient": {"id": patient}})
    with site.database.write() as connection:
        own = tables.revisions.update().where(tables.revisions.c.study_id == study["id"])
        connection.execute(own.values(status="failed"))
    page.reload()

    def unread():
        return len(site.admin.get(f"/studies?unread=true&patient={patient}").json()["items"])

    expect(button(page, "Normal")).to_have_count(0)
    press(page, "Cannot be read")
    assert unread() == 0
    press(page, "Analyse again")
    expect(page.get_by_text("no longer counts")).to_be_visible()
    assert unread() == 1
    press(page, "Cannot be read")
    assert unread() == 0


def test_a_read_of_other_images_is_not_shown_as_the_readers_own(browse, blinded):
    study, page = opened(browse, blinded)
    press(page, "Normal")
    expect(page.get_by_role("heading", name="Your read Normal")).to_be_visible()
    page.keyboard.type("s2")
    give_new_images(blinded, study)
    page.reload()
    expect(page.get_by_role("heading", name="Your read", exact=True)).to_be_visible()
    expect(page.get_by_role("list", name="Recorded reads")).to_contain_text("lapsed")
    expect(page.get_by_text("The images have changed since you entered this")).to_be_visible()
    assert_accessible(page)


@pytest.mark.parametrize("erased", [False, True])
def test_simultaneous_reads_are_each_recorded_once(site, erased):
    study = site.analysed()
    path = f"/room/studies/{study['id']}"
    readers = [person(site, "read") for _ in range(3)]

    def read(number):
        reader, scores = readers[number % 3], str(number % 3 + 1) * 17
        if erased and number == 4:
            return site.admin.delete(path.removeprefix("/room")).status_code
        step = "read" if number < 6 else "read/draft"
        form = {"verdict": "abnormal", "stress": scores, "stress_abnormal": "on"}
        return reader.submit(f"{path}/{step}", **form).status_code

    with ThreadPoolExecutor(12) as pool:
        assert set(pool.map(read, range(12))) <= {204, 303} | ({404} if erased else set())
    if erased:
        with site.database.read() as connection:
            left = select(tables.drafts).where(tables.drafts.c.study_id == study["id"])
            assert connection.execute(left).all() == []
    else:
        firsts = [read["perfusion"]["stress"]["scores"][0] for read in reads_of(site, study)]
        assert sorted(firsts) == [1, 2, 3]
