from playwright.sync_api import expect

from tests.exchange.desk import open_desk, volume
from tests.sites import unique
from tests.web.rooms import assert_accessible, person, text_of

expect.set_options(timeout=20_000)


def test_one_decision_is_one_card_and_can_be_taken_back(browse, embedded):
    patient = unique()
    scans = {"0815": "Stress", "1130": "Stress", "1405": "Rest"}
    with open_desk(embedded.settings["data_dir"]) as desk:
        for time, phase in scans.items():
            said = {"PatientID": patient, "AcquisitionDate": "20260105", "AcquisitionTime": time}
            desk.send(volume(phase, f"1.2.15.{int(time)}", **said))
        desk.close()
    page = browse(embedded, "read", 390)
    page.goto("/room/pairs")
    card = page.locator("form.card", has_text=patient)
    expect(card.get_by_role("link")).to_have_text(
        [
            "Rest acquired 5 Jan 2026, 14:05",
            "Stress acquired 5 Jan 2026, 08:15",
            "Stress acquired 5 Jan 2026, 11:30",
        ]
    )
    card.get_by_role("button", name="Leave it alone").click()
    expect(card).to_have_count(0)
    assert_accessible(page)
    page.get_by_role("listitem").filter(has_text=patient).get_by_text("Reconsider").click()
    card.get_by_role("button", name="Pair with this").last.click()
    expect(page.get_by_role("button", name="Undo pairing")).to_be_visible()


def test_a_pair_tells_of_a_half_that_was_signed_alone(embedded):
    patient, admin = unique(), person(embedded, "admin", "Test^One")
    with open_desk(embedded.settings["data_dir"]) as desk:
        phases = enumerate(("Rest", "Stress", "Stress"))
        half, pair, _ = [desk.send(volume(p, f"1.2.16.{n}", PatientID=patient)) for n, p in phases]
        desk.close()
    embedded.admin.get(f"/studies/{half}?wait=60")
    form = {"verdict": "unreadable", "impression": "Too few counts.", "amends": 0}
    assert admin.submit(f"/room/studies/{half}/final", **form).status_code == 303
    admin.submit(f"/room/studies/{half}/pair", partner=pair)
    assert "was signed alone" in text_of(admin.get(f"/room/studies/{pair}"))
    assert "takes its place" in text_of(admin.get(f"/room/studies/{half}"))
    assert "the signed report" in text_of(admin.get(f"/room/studies/{pair}/erase"))
