from playwright.sync_api import expect

from tests.sites import LAD_DEFECT, NORMAL, request_of, unique
from tests.web.rooms import assert_accessible, person

expect.set_options(timeout=20_000)


def test_an_admin_corrects_the_patient_the_phase_and_known_cad(browse, embedded):
    wrong, right = unique(), unique()
    patient = {"id": wrong, "name": "Wrong^Name", "age": 61}
    study = embedded.analysed(request_of(NORMAL, LAD_DEFECT, patient=patient))
    path = f"/studies/{study['id']}"
    embedded.admin.put(f"{path}/read", json={"perfusion": {"abnormal": False}}).raise_for_status()
    page = browse(embedded, "admin", 390, refusals=True)
    page.goto(f"/room{path}")
    page.get_by_role("link", name="Correct details").click()
    page.get_by_label("Why").fill("Typed for the next patient")
    page.get_by_role("button", name="Correct and analyse").click()
    expect(page.get_by_role("alert")).to_contain_text("Nothing differs")
    assert_accessible(page)

    page.get_by_label("Name").fill("<b>Right^Name")
    page.get_by_label("Patient ID").fill(right)
    page.get_by_label("Known CAD").check()
    page.get_by_label("The phase is wrong").check()
    page.get_by_role("button", name="Correct and analyse").click()
    expect(page.get_by_role("region", name="LAD territory")).to_contain_text("reversible")
    expect(page.get_by_role("heading", level=1)).to_have_text("<b>Right, Name")
    expect(page.get_by_role("list", name="Revisions")).to_contain_text("for the next patient")
    now = embedded.admin.get(path).json()["patient"]
    assert (now["id"], now["age"], now["known_cad"]) == (right, 61, True)
    for searched, found in ((wrong, 0), (right, 1)):
        unread = embedded.admin.get("/studies", params={"search": searched, "unread": True})
        assert len(unread.json()["items"]) == found


def test_an_admin_erases_a_study_unless_it_has_changed_since(browse, embedded):
    path = f"/studies/{embedded.analysed()['id']}"
    assert "Erase" not in person(embedded, "read").get(f"/room{path}").text
    assert person(embedded, "admin").submit(f"/room{path}/erase").status_code == 422
    page = browse(embedded, "admin", 390, refusals=True)

    def erase(meanwhile):
        page.goto(f"/room{path}")
        page.get_by_role("link", name="Erase").click()
        page.get_by_label("I have checked").check()
        meanwhile()
        page.get_by_role("button", name="Erase for good").click()

    erase(lambda: embedded.admin.post(f"{path}/revisions"))
    expect(page.get_by_text("later revision")).to_be_visible()
    assert embedded.admin.get(f"{path}?wait=60").status_code == 200
    erase(lambda: assert_accessible(page))
    expect(page.get_by_text("The study has been erased.")).to_be_visible()
    assert embedded.admin.get(path).status_code == 404
