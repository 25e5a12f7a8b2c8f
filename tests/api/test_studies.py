import json
from datetime import UTC, datetime

import pytest

from tests.sites import NORMAL, REST_ONLY, Site, request_of, unique

NORMAL_READ = {"perfusion": {"abnormal": False}}


def listed(client, **params):
    return [
        s["id"] for s in client.get("/studies", params=params).raise_for_status().json()["items"]
    ]


def test_the_list_filters_and_pages(site):
    client, patient = site.client("submit"), {"id": unique(), "name": "SIMULATED^Åsa"}
    first = site.analysed(request_of(patient=patient, study_date="2020-02-03"), client)["id"]
    between = datetime.now(UTC).isoformat()
    second = site.analysed(request_of(stress=NORMAL, accession="N_7%"), client)["id"]
    third = site.analysed(request_of(stress=[50] * 17), client)["id"]
    assert listed(client) == [third, second, first]
    for params, expected in [
        ({"patient": patient["id"]}, [first]),
        ({"patient": patient["id"], "issuer": "elsewhere"}, []),
        ({"accession": "N_7%"}, [second]),
        ({"search": "simulated ås"}, [first]),
        ({"search": "n_7%"}, [second]),
        ({"search": "%"}, []),
        ({"status": "nondiagnostic"}, [third]),
        ({"finding": "abnormal"}, [first]),
        ({"finding": "normal"}, [second]),
        ({"date_to": "2020-02-03"}, [first]),
        ({"date_from": "2020-02-04"}, [third, second]),
        ({"updated_since": between}, [third, second]),
        ({"updated_since": "0001-01-01T00:00:00"}, [third, second, first]),
    ]:
        assert listed(client, **params) == expected, params
    page = client.get("/studies", params={"limit": 2}).json()
    last = client.get("/studies", params={"limit": 2, "cursor": page["next_cursor"]}).json()
    assert ([s["id"] for s in last["items"]], last["next_cursor"]) == ([first], None)
    for wrong in ({"patiant": "x"}, {"updated_since": "0001-01-01T00:00:00+14:00"}):
        assert client.get("/studies", params=wrong).status_code == 422


def test_the_study_the_list_and_the_filter_give_one_verdict(site):
    client = site.client("submit")
    bodies = {"normal": request_of(stress=NORMAL), "equivocal": REST_ONLY, "abnormal": request_of()}
    for verdict, body in bodies.items():
        study = site.analysed(body, client)
        assert study["verdict"] == study["report"]["verdict"] == verdict
        assert listed(client, finding=verdict) == [study["id"]]
    assert [listed(client, finding=verdict) for verdict in bodies] == [
        [s] for s in listed(client)[::-1]
    ]
    assert [s["verdict"] for s in client.get("/studies").json()["items"][::-1]] == [*bodies]


def test_a_new_revision_leaves_the_old_one(site):
    old = site.analysed()
    path = f"/studies/{old['id']}"
    assert site.admin.post(f"{path}/revisions").status_code == 202
    new = site.admin.get(path, params={"wait": 60}).json()
    assert (new["revision"], new["report"]) == (2, old["report"])
    assert site.admin.get(path, params={"revision": 1}).json() == old | {"latest_revision": 2}
    assert site.admin.get(path, params={"revision": 3}).status_code == 404
    assert site.admin.post(f"{path}/revisions?revision=1").status_code == 409
    assert site.admin.delete(f"{path}?revision=1").status_code == 409
    assert site.admin.delete(f"{path}?revision=2").status_code == 204


def test_a_read_notes_whether_the_opinion_had_been_shown(site):
    accession = unique()
    path = f"/studies/{site.analysed(request_of(accession=accession))['id']}"
    fresh, viewer, lister = (site.client("read") for _ in range(3))
    viewer.get(path)
    assert listed(lister, accession=accession, unread=True)
    for reader in (fresh, viewer, lister):
        reader.put(f"{path}/read", json=NORMAL_READ).raise_for_status()
    assert [r["opinion_shown"] for r in fresh.get(f"{path}/reads").json()] == [False, True, True]
    assert not listed(lister, accession=accession, unread=True)


SCORED = [2, 2] + [0] * 15


def test_a_read_may_be_undecided_and_have_a_comment(site):
    path = f"/studies/{site.analysed()['id']}"
    stress = {"abnormal": False, "scores": SCORED}
    for read in (
        {"undecided": "equivocal", "stress": stress, "comment": "Breast?\nRepeat prone."},
        {"undecided": "unreadable"},
        {"abnormal": False, "stress": stress | {"scores": [1, 2] + [0] * 15}},
    ):
        site.admin.put(f"{path}/read", json={"perfusion": read}).raise_for_status()
        stored = site.admin.get(f"{path}/reads").json()[-1]
        assert stored["perfusion"] == dict.fromkeys(("abnormal", "stress", "rest")) | read
        assert stored["lapsed"] is False


@pytest.mark.parametrize(
    "read",
    [
        {},
        {"perfusion": {"abnormal": False, "rest": {"abnormal": True}}},
        {"perfusion": {"abnormal": True, "stress": {"abnormal": True, "scores": [0] * 17}}},
        {"perfusion": {"abnormal": False, "stress": {"abnormal": False, "scores": SCORED}}},
        {"perfusion": {"abnormal": True, "rest": {"abnormal": False, "scores": SCORED}}},
        {"perfusion": {}},
        {"perfusion": {"abnormal": False, "undecided": "equivocal"}},
        {"perfusion": {"undecided": "unreadable", "rest": {"abnormal": False}}},
        {"perfusion": {"abnormal": False, "comment": "\0"}},
        {"angiography": {"cad": False, "cad_lad": True}},
    ],
)
def test_a_read_that_contradicts_itself_is_refused(embedded, read):
    path = f"/studies/{embedded.analysed()['id']}/read"
    assert embedded.admin.put(path, json=read).status_code == 422


def test_a_blinded_reader_sees_no_opinion_before_their_own(tmp_path):
    with Site(tmp_path, blind_reads=True) as site:
        study_id = site.analysed()["id"]
        path, reader, colleague = f"/studies/{study_id}", site.client("read"), site.client("read")
        colleague.put(f"{path}/read", json=NORMAL_READ).raise_for_status()
        reader.put(f"{path}/read", json={"angiography": {"cad": True}}).raise_for_status()
        hidden = reader.get(path).json()
        assert (hidden["opinion_hidden"], hidden["report"], hidden["abnormal"]) == (
            True,
            None,
            None,
        )
        assert len(hidden["images"]["maps"]) == 2
        assert "probability" not in json.dumps(hidden)
        assert reader.get(f"{path}/vessels/LAD").status_code == 403
        assert reader.get("/studies").json()["items"][0]["abnormal"] is None
        assert hidden["verdict"] is reader.get("/studies").json()["items"][0]["verdict"] is None
        for body in (REST_ONLY, request_of(stress=NORMAL)):
            site.analysed(body)
        for verdict in ("normal", "equivocal", "abnormal"):
            assert listed(reader, finding=verdict) == []
        assert [read["perfusion"] for read in reader.get(f"{path}/reads").json()] == [None]
        assert not reader.put(f"{path}/read", json=NORMAL_READ).json()["opinion_shown"]
        assert reader.get(path).json()["report"]["abnormal"]["positive"]
        assert listed(reader, finding="abnormal") == [study_id]


def test_erasure_leaves_only_our_id_in_the_audit_trail(site):
    name = unique()
    study_id = site.analysed(request_of(patient={"id": name, "name": name}))["id"]
    site.admin.put(f"/studies/{study_id}/read", json=NORMAL_READ).raise_for_status()
    assert site.admin.delete(f"/studies/{study_id}").status_code == 204
    assert site.admin.get(f"/studies/{study_id}").status_code == 404
    trail = site.run("audit", "--study", study_id).splitlines()
    assert [json.loads(line)["action"] for line in trail] == ["submit and view", "read", "erase"]
    for file in site.folder.rglob("*.*"):
        assert name.encode() not in file.read_bytes().upper(), file


@pytest.mark.parametrize("study_id", ["0", "%00", "'; --", "0" * 8 + "-0000" * 3 + "-" + "0" * 12])
def test_an_unknown_id_is_not_found(site, study_id):
    assert site.admin.get(f"/studies/{study_id}").status_code == 404
