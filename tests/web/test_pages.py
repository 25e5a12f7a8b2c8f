import re
import subprocess

import pytest
from fastapi import FastAPI
from fastapi.routing import iter_route_contexts

from harness.deployment import PROGRAMS
from myopolar.web.room import add_pages
from tests.exchange.desk import open_desk, volume
from tests.sites import NORMAL, REST_ONLY, Site, request_of, unique
from tests.web.rooms import COOKIE, PASSWORD, new_account, person, text_of

EVERYONE, READERS = {"submit", "read", "admin"}, {"read", "admin"}
SHOWN = ("all", "unread", "abnormal", "equivocal")
OPEN = {"GET /sign-in", "POST /sign-in", "POST /sign-out", "GET /static/{stamp}/sans.ttf"}
OPEN |= {"GET /sign-in/oidc", "GET /sign-in/oidc/callback"}
ROLES = {
    "GET /": EVERYONE,
    "GET /rows": EVERYONE,
    "GET /next": READERS,
    "GET /account": EVERYONE,
    "POST /account": EVERYONE,
    "GET /session": EVERYONE,
    "POST /session": EVERYONE,
    "POST /studies": {"submit", "admin"},
    "POST /uploads/{key}/cancel": {"submit", "admin"},
    "GET /studies/{study_id}": EVERYONE,
    "GET /studies/{study_id}/ending": EVERYONE,
    "GET /studies/{study_id}/report.pdf": EVERYONE,
    "POST /studies/{study_id}/revisions": EVERYONE,
    "GET /studies/{study_id}/comparison": EVERYONE,
    "GET /studies/{study_id}/fit": EVERYONE,
    "POST /studies/{study_id}/fit": EVERYONE,
    "POST /studies/{study_id}/read": READERS,
    "POST /studies/{study_id}/angiography": READERS,
    **{
        f"POST /studies/{{study_id}}/{form}/{step}": READERS
        for form in ("read", "angiography", "final")
        for step in ("draft", "discard")
    },
    **{
        f"POST /studies/{{study_id}}/final{step}": READERS for step in ("", "/start", "/impression")
    },
    **{
        f"GET /studies/{{study_id}}/final.{suffix}": EVERYONE
        for suffix in ("pdf", "dcm", "fhir", "hl7")
    },
    "POST /studies/{study_id}/pair": READERS,
    "POST /studies/{study_id}/unpair": READERS,
    "POST /studies/{study_id}/reopen": READERS,
    "GET /studies/{study_id}/details": {"admin"},
    "POST /studies/{study_id}/details": {"admin"},
    "GET /studies/{study_id}/erase": {"admin"},
    "POST /studies/{study_id}/erase": {"admin"},
    "GET /pairs": READERS,
    "GET /performance": READERS,
}


def test_the_table_covers_every_page():
    api = FastAPI()
    api.state.service = None
    add_pages(api)
    [room] = (route for route in api.routes if route.path == "/room")
    routes = iter_route_contexts(room.routes)
    served = {f"{method} {route.path}" for route in routes for method in route.methods or ()}
    assert served == OPEN | set(ROLES)
    assert api.openapi()["paths"] == {}


@pytest.mark.parametrize("route", ROLES)
def test_a_page_admits_only_its_roles_and_its_own_forms(embedded, route):
    method, path = route.replace("{study_id}", "none").split()
    path = f"/room{path}"
    for stranger in (embedded.client(), embedded.admin):  # a key opens no page
        assert stranger.request(method, path).headers["location"].startswith("/room/sign-in")
    for role in EVERYONE:
        client = person(embedded, role)
        if method == "POST":
            assert client.post(path).status_code == 403
            assert client.post(path, headers={"X-CSRF-Token": "0" * 64}).status_code == 403
            client.headers["Sec-Fetch-Site"] = "same-site"
            assert client.submit(path).status_code == 403
            del client.headers["Sec-Fetch-Site"]
        response = client.get(path) if method == "GET" else client.submit(path)
        assert response.status_code < 500
        assert ("role cannot" in response.text) == (role not in ROLES[route]), role
        assert "out of date or came" not in response.text


def sign_in(client, name, query=""):
    proof = re.search(r'name="csrf" value="(\w+)"', client.get("/room/sign-in").text)[1]
    form = {"csrf": proof, "name": name, "password": PASSWORD}
    return client.post(f"/room/sign-in{query}", data=form)


def test_signing_in_replaces_the_token_and_returns_to_the_page(site):
    client, name = site.client(), new_account(site, "read")
    assert (
        client.post("/room/sign-in", data={"name": name, "password": PASSWORD}).status_code == 403
    )
    query = client.get("/room/performance?origin=simulated", follow_redirects=True).url.query
    anonymous = client.cookies[COOKIE]
    response = sign_in(client, name, f"?{query.decode()}")
    assert response.headers["location"] == "/room/performance?origin=simulated"
    assert "HttpOnly; Path=/room; SameSite=lax" in response.headers["set-cookie"]
    assert client.cookies[COOKIE] != anonymous
    page = client.get("/room/")
    assert "default-src 'none'" in page.headers["content-security-policy"]
    assert page.headers["cache-control"] == "no-store"
    assert client.get("/studies").status_code == 401
    assert sign_in(client, name, "?next=//other.invalid").headers["location"].startswith("/room/")


def test_the_command_makes_and_disables_an_account(embedded):
    name, client = unique(), embedded.client()
    command = [PROGRAMS / "myopolar", "users", "create", name, "--role", "read"]
    subprocess.run(command, input=f"{PASSWORD}\r\n".encode(), env=embedded.env, check=True)
    assert sign_in(client, name).status_code == 303
    embedded.run("users", "disable", name)
    assert client.get("/room/").status_code == 303
    assert re.search(rf"{name.lower()}\tread\t.*\tdisabled", embedded.run("users", "list"))
    assert "myopolar users create" in embedded.logs()
    assert PASSWORD not in embedded.logs()


def listed(client, **query):
    return re.findall(r'id="study-([\w-]+)"', client.get("/room/", params=query).text)


def test_filters_and_other_studies(site):
    reader, patient = person(site, "read"), {"id": unique()}
    flat = {"maps": [{"phase": "stress", "values": [[1] * 20] * 23}], "patient": patient}
    namesake = patient | {"issuer": "elsewhere"}
    bodies = request_of(patient=patient), request_of(NORMAL, patient=namesake), flat
    abnormal, other_person, nondiagnostic = (site.analysed(body)["id"] for body in bodies)
    reader.submit(f"/room/studies/{abnormal}/read", verdict="abnormal")
    for show, expected in {
        "all": [nondiagnostic, other_person, abnormal],
        "unread": [nondiagnostic, other_person],
        "abnormal": [abnormal],
        "nondiagnostic": [nondiagnostic],
    }.items():
        assert listed(reader, search=patient["id"], show=show) == expected
    page = reader.get(f"/room/studies/{abnormal}").text
    assert nondiagnostic in page
    assert other_person not in page
    assert other_person in reader.get(f"/room/next?after={nondiagnostic}").headers["location"]
    assert person(site, "submit").get(f"/room/studies/{abnormal}").status_code == 404


@pytest.mark.parametrize(
    "path", ["/?show=x", "/?cursor=1", "/?search=%00", "/studies/x?revision=0", "/next?after=x"]
)
def test_a_bad_address_gets_a_page_that_says_so(embedded, path):
    response = person(embedded, "read").get(f"/room{path}")
    assert (response.status_code, "needs correcting" in response.text) == (422, True)


def test_a_blinded_reader_learns_nothing_of_the_opinion(blinded):
    """Every page is the same for an abnormal and a normal study, apart from the pictures."""
    reader, colleague = person(blinded, "read"), person(blinded, "admin")
    seen = []
    for stress in ({}, {"stress": NORMAL}):
        patient = unique()
        blinded.analysed(request_of(patient={"id": patient}) | (REST_ONLY if stress else {}))
        body = request_of(patient={"id": patient}, **stress)
        earlier, study = (f"/room/studies/{blinded.analysed(body)['id']}" for _ in range(2))
        colleague.submit(f"{earlier}/read", verdict="normal" if stress else "abnormal")
        colleague.submit(f"{study}/read", verdict="normal" if stress else "abnormal")
        reader.submit(f"{study}/angiography", result="clear")  # this is no read of the images
        paths = [study, f"{study}/ending", f"{study}/report.pdf", "/room/performance"]
        paths += [f"/room/{p}?search={patient}&show={s}" for p in ("", "rows") for s in SHOWN]
        varying = rf"data:[^\"]+|\w{{8}}(-\w{{4}}){{3}}-\w{{12}}|{patient}|<time.*?</time>"
        varying += r'|(?s:id="drift">.*?</section>)'  # it counts studies, and has its own test
        seen.append([re.sub(varying, "", reader.get(path).text) for path in paths])
        assert reader.get(f"{study}/report.pdf").status_code == 403
    assert seen[0] == seen[1]
    reader.submit(f"{study}/read", verdict="normal")
    assert "Impression Normal" in text_of(reader.get(study))
    assert "Hidden until read" in text_of(reader.get(study))  # the earlier study still is
    assert reader.get(f"{study}/report.pdf").status_code == 200


def test_the_worklist_and_the_page_are_green_only_for_a_normal_verdict(embedded):
    room = person(embedded, "read")
    bodies = {"normal": request_of(stress=NORMAL), "equivocal": REST_ONLY, "abnormal": request_of()}
    for verdict, body in bodies.items():
        patient = unique()
        study = embedded.analysed(body | {"patient": {"id": patient}})
        rows = room.get(f"/room/rows?search={patient}").text
        assert re.findall(r'class="badge (\w+)">(\w+)', rows) == [(verdict, verdict.capitalize())]
        for show in ("equivocal", "abnormal"):
            shown = room.get(f"/room/rows?search={patient}&show={show}").text
            assert (study["id"] in shown) == (show == verdict)
        page = room.get(f"/room/studies/{study['id']}")
        assert f"Impression {verdict.capitalize()}" in text_of(page)
        assert ("badge normal" in page.text) == (verdict == "normal")


def test_site_performance_keeps_blinded_reads_apart(blinded):
    reader = person(blinded, "read")

    def read(verdict, sex, day, **body):
        body = request_of(patient={"sex": sex}, study_date=day, **body)
        path = f"/room/studies/{blinded.analysed(body)['id']}"
        reader.submit(f"{path}/read", verdict=verdict)
        return path

    read("abnormal", "F", "2025-03-31")
    read("normal", "F", "2025-04-01", stress=NORMAL)
    read("abnormal", "M", "2025-04-02", stress=NORMAL)
    swayed = read("normal", "M", "2025-04-03")
    reader.get(swayed)
    reader.submit(f"{swayed}/read", verdict="abnormal")
    read("abnormal", "F", "2025-04-04", origin="simulated")

    text = text_of(reader.get("/room/performance"))
    fair, in_view = text.split("Against reads made with the opinion in view")
    rows = ("All 4 2 50% 50% 50%", "Women 2 1 100% 100% 100%", "Men 2 1 0% 0% 0%")
    for row in (*rows, "2025 Q1 1 1 100% 100% –", "2025 Q2 3 1 33% 0% 50%"):
        assert row in fair
    assert "Read as normal 1 0 1 Read as abnormal 1 0 1" in fair
    assert "16 more before adaptation can run" in fair
    assert "2 patients read as normal 2 patients read as abnormal" in fair
    assert "1 patient read as normal 3 patients read as abnormal" in fair  # with --unblinded
    assert in_view.count("Nothing to compare yet") == 2
    reader.submit(f"{swayed}/angiography", result="clear")
    against = text_of(reader.get("/room/performance")).partition("Against angiography")[2]
    assert "All 1 0 0% – 0%" in against
    assert "All 1 1 100%" in text_of(reader.get("/room/performance?origin=simulated"))


def test_a_person_settles_an_ambiguous_pair(tmp_path):
    with open_desk(tmp_path / "data") as desk:
        stress, _ = (desk.done(volume("Stress", f"1.2.{n}")) for n in (1, 2))
        rest = desk.done(volume("Rest", "1.2.3"))
    with Site(tmp_path) as site:
        reader = person(site, "read")
        assert "Confirm the pairs (1)" in reader.get("/room/").text
        assert reader.get("/room/pairs").text.count("Pair with this") == 2
        settled = reader.submit(f"/room/studies/{rest}/pair", partner=stress)
        assert settled.headers["location"] == f"/room/studies/{stress}"
        assert "No pair is waiting" in reader.get("/room/pairs").text
        assert (
            f'href="/room/studies/{stress}">Open the pair'
            in reader.get(f"/room/studies/{rest}").text
        )
        assert "Undo pairing" in reader.get(f"/room/studies/{stress}").text
        reader.submit(f"/room/studies/{stress}/unpair")
        assert "Undo pairing" not in reader.get(f"/room/studies/{stress}").text
        assert f"/room/studies/{rest}" in reader.get("/room/").text
