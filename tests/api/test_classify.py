import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.sites import LAD_DEFECT, NORMAL, request_of, unique


def test_a_posted_study_gets_a_stored_opinion(site):
    response = site.admin.post("/classify", json=request_of(patient={"id": "A1", "sex": "F"}))
    assert (response.status_code, response.json()["status"]) == (202, "queued")
    location = response.headers["location"]
    study = site.admin.get(location, params={"wait": 60}).json()
    assert (study["status"], study["revision"], study["patient"]["id"]) == ("done", 1, "A1")
    report = study["report"]
    assert report["abnormal"]["positive"]
    assert report["abnormal"]["evidence"] == "simulated"
    patterns = {name: vessel["pattern"] for name, vessel in report["vessels"].items()}
    assert patterns == {"LAD": "reversible", "LCx": "none", "RCA": "none"}
    assert site.admin.get(f"{location}/vessels/lad").json() == report["vessels"]["LAD"]
    assert site.admin.get(f"{location}/vessels/LM").status_code == 404


def test_both_set_ups_give_one_report(embedded, clustered):
    assert embedded.analysed()["report"] == clustered.analysed()["report"]


def test_a_report_does_not_depend_on_the_company_it_was_queued_in(site):
    bodies = [request_of(stress=[*NORMAL[:16], 30 + n]) for n in range(24)]
    alone = [site.analysed(body)["report"] for body in bodies]
    with ThreadPoolExecutor(24) as pool:
        assert [study["report"] for study in pool.map(site.analysed, bodies)] == alone


def test_files_give_the_same_report_as_json(site):
    files = [
        (phase, (f"{n}.csv", ",".join(map(str, values))))
        for n, (phase, values) in enumerate((("stress", LAD_DEFECT), ("rest", NORMAL)))
    ]
    study = site.analysed(files=files, data={"metadata": json.dumps({"accession": "77"})})
    assert study["accession"] == "77"
    assert study["report"]["vessels"] == site.analysed()["report"]["vessels"]


@pytest.mark.parametrize(
    "values", [np.ones((23, 20)), np.zeros((23, 20)), np.random.default_rng(0).random((23, 20))]
)
def test_what_is_no_heart_is_nondiagnostic(embedded, values):
    study = embedded.analysed({"maps": [{"phase": "stress", "values": values.tolist()}]})
    assert (study["status"], study["report"], study["abnormal"]) == ("nondiagnostic", None, None)
    assert "stress" in study["reason"].lower()
    assert embedded.admin.get(f"/studies/{study['id']}/vessels/LAD").status_code == 409


@pytest.mark.parametrize(
    ("rest", "cause"),
    [
        ({"segments": [float("nan"), *NORMAL[1:]]}, "nan"),
        ({"segments": [-1, *NORMAL[1:]]}, "negative"),
        ({"segments": NORMAL[1:]}, "16"),
        ({"values": np.ones((20, 23)).tolist()}, "transposed"),
    ],
)
def test_a_bad_map_is_refused_by_name_and_cause(embedded, rest, cause):
    body = {"maps": [{"phase": "stress", "segments": NORMAL}, {"phase": "rest", **rest}]}
    response = embedded.admin.post("/classify", content=json.dumps(body))
    assert response.status_code == response.json()["status"] == 422
    assert "rest" in response.json()["detail"]
    assert cause in response.json()["detail"].lower()


@pytest.mark.parametrize(
    ("post", "cause"),
    [
        ({"content": b""}, "json"),
        ({"content": b"{"}, "json"),
        ({"files": {"file": ("a.csv", b"1")}}, "`files`"),
        ({"files": {"stress": (None, b"a.csv")}}, "not a file"),
        ({"content": b"x", "headers": {"content-type": "multipart/form-data"}}, "boundary"),
    ],
)
def test_a_bad_body_is_explained(embedded, post, cause):
    response = embedded.admin.post("/classify", **post)
    assert response.status_code == 422
    assert cause in response.json()["detail"].lower()


@pytest.mark.parametrize("chunked", [False, True])
def test_an_oversized_body_is_refused(embedded, chunked):
    body = b" " * 17_000_000
    response = embedded.admin.post("/classify", content=iter([body]) if chunked else body)
    assert response.status_code == 413
    assert "16 MB" in response.json()["detail"]


def test_an_idempotency_key_holds_in_a_race(site):
    client, key = site.client("submit"), {"Idempotency-Key": unique()}

    def post(body, sender=client):
        return sender.post("/classify", json=body, headers=key)

    with ThreadPoolExecutor(8) as pool:
        ids = {response.json()["id"] for response in pool.map(post, [request_of()] * 16)}
    assert ids == {study["id"] for study in client.get("/studies").json()["items"]}
    assert len(ids) == 1
    assert post(request_of(accession="other")).status_code == 422
    assert post(request_of(), site.client("submit")).json()["id"] not in ids


def test_files_under_each_others_names_are_other_content(embedded):
    key = {"Idempotency-Key": unique()}
    tables = [",".join(map(str, uptake)).encode() for uptake in (LAD_DEFECT, NORMAL)]

    def post(*names):
        files = [("files", pair) for pair in zip(names, tables, strict=True)]
        return embedded.admin.post("/classify", files=files, headers=key)

    assert len({post("stress.csv", "rest.csv").json()["id"] for _ in range(2)}) == 1
    assert post("rest.csv", "stress.csv").status_code == 422


@pytest.mark.parametrize(
    ("options", "disposition"),
    [
        ("boundary=B; charset=utf-7", b'name="metadata"'),
        ("boundary*=utf-8''%E2%82%AC", b'name="metadata"'),
        ("boundary=B", b"name=files; filename=a; filename*=utf-8''%E2%82%AC"),
        ("boundary=B", b"name=files; filename*=utf-8''%E2%82%AC"),
        ("boundary=B", b"name=files; filename*=undefined''a"),
    ],
)
def test_odd_multipart_headers_are_no_fault_of_the_service(embedded, options, disposition):
    body = b"--B\r\nContent-Disposition: form-data; %s\r\n\r\n+2AA-\r\n--B--\r\n" % disposition
    headers = {"Content-Type": f"multipart/form-data; {options}"}
    assert embedded.admin.post("/classify", content=body, headers=headers).status_code == 422


def test_the_examples_in_the_api_docs_work(embedded):
    document = embedded.client().get("/openapi.json").json()
    body = document["paths"]["/classify"]["post"]["requestBody"]["content"]["application/json"]
    found = {
        name: embedded.analysed(x["value"])["abnormal"] for name, x in body["examples"].items()
    }
    assert found == {"ischaemia": True, "normal": False}
    assert "StudyRequest" in document["components"]["schemas"]
    assert "https://" not in embedded.client().get("/docs").text


def test_the_service_is_alive_and_ready(site):
    assert site.client().get("/healthz").status_code == 200
    assert all(site.client().get("/readyz").raise_for_status().json().values())
