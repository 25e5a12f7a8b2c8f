import re

import pytest

from myopolar.service.keys import Keys
from tests.sites import unique

EVERYONE = {"submit", "read", "admin"}
OPEN = {"GET /healthz", "GET /readyz"}
ROLES = {
    "GET /metrics": EVERYONE,
    "POST /classify/mde": {"submit", "admin"},
    "POST /classify": {"submit", "admin"},
    "GET /studies": EVERYONE,
    "GET /studies/{study_id}": EVERYONE,
    "GET /studies/{study_id}/vessels/{vessel}": EVERYONE,
    "GET /studies/{study_id}/report.pdf": EVERYONE,
    "POST /studies/{study_id}/revisions": EVERYONE,
    "GET /studies/{study_id}/revisions": EVERYONE,
    "GET /studies/{study_id}/comparison": EVERYONE,
    "PUT /studies/{study_id}/read": {"read", "admin"},
    "GET /studies/{study_id}/reads": {"read", "admin"},
    "PUT /studies/{study_id}/final": {"signer"},
    "GET /studies/{study_id}/final": EVERYONE,
    "GET /studies/{study_id}/final.pdf": EVERYONE,
    "GET /studies/{study_id}/final.dcm": EVERYONE,
    "GET /studies/{study_id}/final.fhir": EVERYONE,
    "GET /studies/{study_id}/final.hl7": EVERYONE,
    "POST /dicomweb/studies": {"submit", "admin"},
    "POST /dicomweb/studies/{study_uid}": {"submit", "admin"},
    "GET /studies/{study_id}/report.dcm": EVERYONE,
    "GET /studies/{study_id}/report.fhir": EVERYONE,
    "GET /studies/{study_id}/report.hl7": EVERYONE,
    "GET /studies/{study_id}/deliveries": EVERYONE,
    "GET /deliveries": {"admin"},
    "POST /deliveries/{delivery_id}/retry": {"admin"},
    "GET /pairs": {"read", "admin"},
    "PUT /pairs/{study_id}": {"read", "admin"},
    "DELETE /pairs/{study_id}": {"read", "admin"},
    "DELETE /studies/{study_id}": {"admin"},
}


def call(client, route, study_id="none"):
    method, path = route.split()
    path = path.replace("{study_id}", study_id).replace("{vessel}", "LAD")
    return client.request(method, re.sub(r"{\w+}", "1", path))


@pytest.fixture(scope="module")
def clients(embedded):
    name = unique()
    revoked = embedded.client("admin", name)
    assert revoked.get("/studies").status_code == 200
    Keys(embedded.database).revoke(name)
    unknown = embedded.client()
    unknown.headers["Authorization"] = "Bearer myo_made-up"
    strangers = {"missing": embedded.client(), "revoked": revoked, "unknown": unknown}
    return strangers | {role: embedded.client(role) for role in EVERYONE}


def test_the_table_covers_every_route(embedded):
    paths = embedded.client().get("/openapi.json").json()["paths"]
    assert {f"{m.upper()} {path}" for path in paths for m in paths[path]} == OPEN | set(ROLES)


@pytest.mark.parametrize("route", ROLES)
def test_a_route_admits_only_its_roles(clients, route):
    for who, client in clients.items():
        response = call(client, route)
        if who in ROLES[route]:
            assert response.status_code not in (401, 403), who
            assert response.status_code < 500
        else:
            assert response.status_code == (403 if who in EVERYONE else 401), who
            assert response.headers["content-type"] == "application/problem+json"


def test_a_submitter_sees_only_its_own_studies(site):
    mine, theirs = site.client("submit"), site.client("submit")
    study_id = site.analysed(client=mine)["id"]
    assert [study["id"] for study in mine.get("/studies").json()["items"]] == [study_id]
    assert theirs.get("/studies").json()["items"] == []
    for route, roles in ROLES.items():
        if "{study_id}" in route and "submit" in roles:
            assert call(theirs, route, study_id).status_code == 404, route
    assert site.client("read").get(f"/studies/{study_id}").status_code == 200


def test_keys_are_stored_only_as_digests(embedded):
    key = embedded.run("keys", "create", "stored", "--role", "read")
    assert re.fullmatch(r"myo_[\w-]{43}", key)
    files = [path for path in (embedded.folder / "data").rglob("*") if path.is_file()]
    assert all(key.encode() not in file.read_bytes() for file in files)
    headers = {"Authorization": f"Bearer {key}"}
    assert embedded.client().get("/studies", headers=headers).status_code == 200
