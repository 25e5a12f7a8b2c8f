import io
import random
import re
import zipfile

import psutil
import pydicom
import pytest

from benchmarks.speed import costly_inputs as inputs
from benchmarks.speed.limits import as_body, as_stow, as_upload
from harness import servers
from tests.intake.test_fuzz import damage, swell
from tests.sites import SAMPLES, Site, request_of

HEADROOM_BYTES = 400_000_000


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    """A service that cannot allocate what any of these inputs would unpack to."""
    with Site(tmp_path_factory.mktemp("capped"), max_upload_mb=20) as site:
        site.admin.post("/classify", files={"files": a_volume()})  # brings in the DICOM libraries
        api = psutil.Process(site.api.pid)
        cap = api.memory_info().data + HEADROOM_BYTES
        api.rlimit(psutil.RLIMIT_DATA, (cap, cap))
        yield site


def a_volume():
    return min((SAMPLES / "dicom").glob("*")).read_bytes()


def zipped(members, repeats=1):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, data in members.items():
            with archive.open(name, "w") as member:
                for _ in range(repeats):
                    member.write(data)
    return buffer.getvalue()


def nested(depth):
    return zipped({"inner.zip": nested(depth - 1)}) if depth else a_volume()


def vast_volume():
    dataset, buffer = pydicom.dcmread(io.BytesIO(a_volume())), io.BytesIO()
    dataset.Rows = dataset.Columns = 8192
    dataset.save_as(buffer)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: bytes(21_000_000), "20 MB"),
        (lambda: zipped({"a.dcm": bytes(10_000_000)}, repeats=101), "bytes"),
        (lambda: zipped({f"{n}.dcm": b"x" for n in range(10_001)}), "10,000 files"),
        (lambda: nested(5), "zips inside"),
        (vast_volume, "voxels"),
    ],
    ids=["body", "unzipped", "files", "nesting", "voxels"],
)
def test_input_past_a_limit_is_refused_within_a_memory_cap(capped, make, cause):
    answer = capped.admin.post("/classify", files={"files": ("export.zip", make())})
    assert answer.status_code == 413, answer.text
    assert cause in answer.json()["detail"]
    assert capped.analysed()["status"] == "done"


COSTLY = {
    **{name: (as_upload, make) for name, make in inputs.UPLOADS.items()},
    **{name: (as_body, make) for name, make in inputs.BODIES.items()},
    **{
        name: (lambda files: as_upload(files, "/classify/mde"), make)
        for name, make in inputs.MRI_UPLOADS.items()
    },
    **{
        name: (lambda data: as_upload({"a.dcm": data}), make)
        for name, make in inputs.INSTANCES.items()
        if "pixel" not in name  # a lone slice is refused before its pixels are looked at
    },
}


@pytest.mark.parametrize("name", COSTLY)
def test_costly_input_is_refused_within_a_memory_cap(capped, name):
    as_post, make = COSTLY[name]
    answer = capped.admin.post(**as_post(make()))
    cause = {413: "past the limit", 422: "damaged|needs correcting"}.get(answer.status_code)
    assert cause, answer.text
    assert re.search(cause, answer.json()["detail"])


@pytest.mark.parametrize("name", inputs.INSTANCES)
def test_a_costly_instance_is_refused_over_stow(capped, name):
    answer = capped.admin.post(**as_stow(inputs.INSTANCES[name]()))
    assert answer.status_code == 409
    assert ("damaged" if "pixel" in name else "past the limit") in answer.text


def test_every_route_refuses_costly_json(capped):
    paths = capped.admin.get("/openapi.json").json()["paths"]
    routes = [
        (method, re.sub("{.*?}", "a", path))
        for path, methods in paths.items()
        for method, described in methods.items()
        if "application/json" in described.get("requestBody", {}).get("content", ())
    ]
    assert len(routes) >= 4
    for body in (inputs.json_of_keys(99_000), inputs.json_of(b"[],")):
        for method, url in [*routes, ("post", "/classify/mde")]:
            assert capped.admin.request(method, **as_body(body, url)).status_code == 413, url
        assert capped.admin.post("/classify", files={"metadata": body}).status_code == 413


def test_text_parts_cannot_pile_up_in_memory(capped):
    answer = capped.admin.post("/classify", files=[("metadata", (None, "{}"))] * 100)
    assert (answer.status_code, "Too many fields" in answer.text) == (422, True)


@pytest.mark.parametrize("url", ["/classify", "/dicomweb/studies"])
def test_any_multipart_body_gets_an_answer(capped, url):
    part = b'--B\r\nContent-Disposition: form-data; name="%s"%s\r\n\r\n%s\r\n'
    body = part % (b"metadata", b"", b"{}") + part % (b"rest", b'; filename="a"', b"1,2") + b"--B--"
    kind = "form-data" if url == "/classify" else "related"
    headers, rng = {"Content-Type": f"multipart/{kind}; boundary=B"}, random.Random(0)
    for alter in [damage] * 60 + [swell] * 30:
        answer = capped.admin.post(url, content=alter(body, rng), headers=headers)
        assert answer.status_code in (409, 413, 422), answer.text


def test_a_full_temporary_folder_is_an_outage(capped):
    api, data = psutil.Process(capped.api.pid), bytes(10_000_000)
    before = api.rlimit(psutil.RLIMIT_FSIZE)
    api.rlimit(psutil.RLIMIT_FSIZE, (len(data) // 2, before[1]))
    related = {"Content-Type": "multipart/related; boundary=B"}
    try:
        answers = [
            capped.admin.post("/classify", files={"files": data}),
            capped.admin.post("/dicomweb/studies", content=b"--B\r\n\r\n" + data, headers=related),
        ]
    finally:
        api.rlimit(psutil.RLIMIT_FSIZE, before)
    assert [(a.status_code, "temporary folder" in a.text) for a in answers] == [(503, True)] * 2


def test_a_full_queue_refuses_and_stores_nothing(tmp_path, postgres):
    with servers.redis() as redis:
        urls = {"database_url": servers.new_database(postgres), "broker_url": redis.url}
        with Site(tmp_path, workers=0, max_queue=3, **urls) as site:
            answers = [site.admin.post("/classify", json=request_of()) for _ in range(5)]
            assert [answer.status_code for answer in answers] == [202, 202, 202, 429, 429]
            assert answers[-1].headers["retry-after"]
            assert len(site.admin.get("/studies").json()["items"]) == 3
            assert "myopolar_queue_depth 3.0" in site.admin.get("/metrics").text
