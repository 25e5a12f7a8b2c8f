import os
import shutil
import subprocess
from pathlib import Path

import pytest

from benchmarks.speed import faults
from benchmarks.speed.load import distinct_studies
from harness import servers
from harness.processes import eventually
from tests.sites import Site, request_of

BODIES = distinct_studies(240)


@pytest.fixture(scope="module")
def fault_free():
    with faults.embedded() as (service, _):
        return faults.run(service, {}, BODIES)


@pytest.mark.parametrize("set_up", [faults.embedded, faults.clustered])
def test_no_fault_loses_repeats_or_changes_a_study(set_up, fault_free):
    with set_up(lease_s=3) as (service, strikes):
        account = faults.run(service, strikes, BODIES)
    assert faults.faults_found(account, fault_free) == []


@pytest.mark.parametrize("clustered", [False, True])
def test_a_study_that_crashes_or_hangs_fails_alone(tmp_path, monkeypatch, postgres, clustered):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).with_name("poison")))
    with servers.redis() as redis:
        urls = {"database_url": servers.new_database(postgres), "broker_url": redis.url}
        with Site(tmp_path, deadline_s=1.5, **(urls if clustered else {})) as site:
            # The first hangs its batch, so that the others are claimed together.
            names = ["HANG", "a", "CRASH", "b", "RAISE", "c"]
            posts = [site.admin.post("/classify", json=request_of(accession=n)) for n in names]
            ended = [site.admin.get(f"{p.headers['location']}?wait=60").json() for p in posts]
            assert [study["status"] for study in ended] == ["failed", "done"] * 3
            assert "crashed or ran out of time" in ended[0]["reason"]
            assert site.analysed()["report"] == ended[1]["report"]
            assert "ValueError" in site.logs()
            assert "SECRET" not in site.logs()


def test_readiness_names_what_is_missing(tmp_path):
    with servers.postgres() as postgres, servers.redis() as redis:
        urls = {"database_url": servers.new_database(postgres), "broker_url": redis.url}
        with Site(tmp_path, lease_s=2, **urls) as site:

            def complains_of(part):
                answer = site.admin.get("/readyz")
                return answer.status_code == 503 and part in answer.json()["detail"]

            assert site.admin.get("/readyz").status_code == 200
            redis.process.stop()
            assert complains_of("broker")
            assert site.analysed()["status"] == "done"
            site.workers[0].kill()
            eventually(lambda: complains_of("no worker"))
            assert site.admin.post("/classify?wait=0.1", json=request_of()).status_code == 202
            postgres.process.stop()
            assert complains_of("database")
            assert site.admin.post("/classify", json=request_of()).status_code == 503
            assert site.admin.get("/healthz").status_code == 200


@pytest.fixture
def small_disk(tmp_path_factory):
    if os.geteuid():
        pytest.skip("mounting a small file system needs root")
    disk = tmp_path_factory.mktemp("disk")
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=48m", "tmpfs", disk], check=True)
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_full_disk_gives_an_error_and_never_a_false_202(tmp_path, small_disk):
    with Site(tmp_path, data_dir=small_disk, lease_s=2) as site:
        accepted, admin = [], site.admin
        (small_disk / "ballast").write_bytes(bytes(shutil.disk_usage(small_disk).free - 200_000))
        for body in BODIES:
            answer = admin.post("/classify", content=body)
            if answer.status_code != 202:
                break
            accepted.append(answer.headers["location"])
        assert answer.status_code == 503
        assert "out of space" in answer.json()["detail"]
        subprocess.run(["mount", "-o", "remount,size=128m", small_disk], check=True)
        assert accepted
        assert {site.admin.get(f"{url}?wait=60").json()["status"] for url in accepted} == {"done"}
        assert len(site.admin.get("/studies?limit=500").json()["items"]) == len(accepted)
