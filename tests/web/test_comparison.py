import re

import numpy as np
from playwright.sync_api import expect

from myopolar.store import audit
from tests.priors import RCA_DEFECT, Patient, compared
from tests.sites import LAD_DEFECT, NORMAL, unique
from tests.web.rooms import assert_accessible
from tests.web.test_browser import TABLET, pixels


def colour_at(picture, x, y):
    """With the apex at (0, 0) and the base 1 away, and y down."""
    side = len(picture)
    row, column = (round(side * (0.5 + 100 / 236 * along)) for along in (y, x))
    return picture[row, column].astype(int)


def test_a_reader_chooses_a_prior_and_sees_what_changed_and_what_was_signed(browse, embedded):
    patient = Patient(embedded)
    now = patient.visit("2024-03-01", LAD_DEFECT, tracer="Tl-201")
    last = patient.visit("2022-05-02", RCA_DEFECT, tracer="MIBI")
    patient.visit("2019-01-03", LAD_DEFECT)
    signing = {"verdict": "equivocal", "impression": "<b>Likely</b> the diaphragm."}
    signer = embedded.client("read", signs_as="TEST^SIGNER")
    signer.put(f"/studies/{last}/final", json=signing).raise_for_status()

    page = browse(embedded, "read")
    page.goto(f"/room/studies/{now}")
    page.get_by_role("link", name="Compare").click()
    changed = page.get_by_role("region", name="What has changed")
    expect(changed).to_contain_text("new defect in the LAD territory at stress")
    expect(changed).to_contain_text("RCA territory has resolved")
    expect(page.get_by_role("row", name="Tracer")).to_contain_text("sestamibi")
    expect(page.get_by_role("region", name="Earlier")).to_contain_text("signed by SIGNER TEST")
    expect(page.get_by_role("region", name="Earlier")).to_contain_text(signing["impression"])
    assert_accessible(page)

    change = pixels(page.get_by_role("img", name="Change at stress"))
    anterior, inferior, lateral = (
        colour_at(change, *at) for at in ((0.2, -0.6), (0.2, 0.6), (0.6, 0.1))
    )
    assert anterior[0] - anterior[2] > 80
    assert inferior[2] - inferior[0] > 60
    assert lateral.max() < 30
    # The mid lateral wall is the hottest in both, and the basal one has not changed.
    then, later = (pixels(eye) for eye in page.get_by_role("img", name="Stress bull’s-eye").all())
    assert np.abs(colour_at(then, 0.85, 0.15) - colour_at(later, 0.85, 0.15)).max() < 6

    page.get_by_role("link", name="3 Jan 2019").click()
    expect(changed).to_contain_text("at stress and rest shows no change beyond noise")


def test_a_hot_spot_does_not_dim_the_later_map(browse, embedded):
    patient = Patient(embedded)
    patient.visit("2020-01-01")
    now = patient.visit("2024-01-01", [u * (1.5 if n == 4 else 1) for n, u in enumerate(NORMAL, 1)])
    page = browse(embedded, "read")
    page.goto(f"/room/studies/{now}/comparison")
    then, later = (pixels(eye) for eye in page.get_by_role("img", name="Stress bull’s-eye").all())
    assert np.abs(colour_at(then, 0.2, -0.6) - colour_at(later, 0.2, -0.6)).max() < 6


def test_a_blinded_reader_sees_the_maps_and_no_opinion_on_either(browse, blinded):
    patient = Patient(blinded)
    prior, now = patient.visit("2020-01-01", RCA_DEFECT), patient.visit("2024-01-01", LAD_DEFECT)
    page = browse(blinded, "read", TABLET)
    for study in (now, prior):
        page.goto(f"/room/studies/{now}/comparison")
        expect(page.get_by_role("img", name="Change at stress")).to_be_visible()
        assert page.locator(".scores, .beyond, .badge.abnormal").count() == 0
        assert not re.search("territory|SSS|TPD", re.sub('"data:[^"]*"', "", page.content()))
        assert_accessible(page)
        page.goto(f"/room/studies/{study}")
        page.get_by_role("button", name="Normal", exact=True).click()
        expect(page.get_by_role("list", name="Recorded reads")).to_contain_text("blinded")
    page.goto(f"/room/studies/{now}/comparison")
    expect(page.get_by_role("row", name="SSS")).to_be_visible()


def test_mri_a_nondiagnostic_prior_and_no_prior_each_say_so(browse, embedded):
    patient = Patient(embedded)
    first, refused = patient.mri("2018-01-01"), patient.nondiagnostic("2020-01-01")
    page = browse(embedded, "read", TABLET)
    for study, said, pictures in (
        (first, "no earlier study", 0),
        (patient.visit("2022-01-01"), "earlier study is nondiagnostic", 2),
        (refused, "This study is nondiagnostic", 8),
        (patient.mri("2024-01-01"), "No limit of noise is known for MRI", 16),
    ):
        page.goto(f"/room/studies/{study}/comparison")
        expect(page.get_by_role("region", name="What has changed")).to_contain_text(said)
        expect(page.get_by_role("region", name="Pictures").get_by_role("img")).to_have_count(
            pictures
        )
        assert_accessible(page)


def test_the_api_waits_for_both_reads_and_notes_both_sightings(blinded):
    patient, name = Patient(blinded), unique()
    reader = blinded.client("read", name)
    read = {"perfusion": {"abnormal": False}}
    for order in (1, -1):
        year = 2020 - order
        ids = [patient.visit(f"{year}-01-01"), patient.visit(f"{year}-06-01", LAD_DEFECT)]
        for one in ids[::order]:
            assert "LAD" not in compared(reader, ids[1], ids[0], 403)["detail"]
            assert not reader.put(f"/studies/{one}/read", json=read).json()["opinion_shown"]
        assert compared(reader, ids[1], ids[0])["changed"]
    with blinded.database.read() as connection:
        trail = [e for e in audit.trail(connection, None, f"key:{name}") if e.action == "compare"]
    assert {(e.subject, e.opinion_shown) for e in trail[2:]} == {(one, True) for one in ids}
