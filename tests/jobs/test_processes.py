"""How many analysis processes a worker runs, and for how long."""

import json
import os
from pathlib import Path

import psutil
import pytest

from harness.processes import eventually
from myopolar.jobs import capacity
from myopolar.jobs.analysis_loop import AnalysisLoops
from myopolar.settings import Settings
from myopolar.store.queue import BATCH_SIZE
from tests.sites import Site, request_of


def test_a_process_starts_when_the_others_are_busy_and_ends_with_its_parent(tmp_path, monkeypatch):
    def large(accession):  # so that it is analysed alone
        return json.dumps(request_of(accession=accession)) + " " * 200_000

    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).with_name("poison")))
    with Site(tmp_path, processes=3) as site:
        assert len(site.api.family()[1:]) == 1
        for _ in range(2):
            site.analysed(content=large("a"))
        assert len(site.api.family()[1:]) == 2
        hung = site.admin.post("/classify", content=large("HANG")).headers["location"]
        eventually(lambda: site.admin.get(hung).json()["status"] == "running")
        assert site.analysed(content=large("b"))["status"] == "done"
        children = site.api.family()[1:]
        assert len(children) == 3
        site.api.kill()
        eventually(lambda: not any(map(_lives, children)), timeout_s=20)


def _lives(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize(("limit", "count"), [("max", 3), (str(3 * 2**30), 2), ("1000", 1)])
def test_memory_bounds_the_processes(tmp_path, monkeypatch, limit, count):
    (file := tmp_path / "memory.max").write_text(f"{limit}\n")
    monkeypatch.setattr(capacity, "_CGROUP_LIMITS", (file,))
    monkeypatch.setattr("joblib.cpu_count", lambda: 3)
    assert capacity.analysis_processes(Settings(device="cpu")) == count


def test_a_worker_keeps_to_the_cores_that_it_is_given():
    given = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(given)])
    try:
        assert capacity.analysis_processes(Settings(device="cpu")) == 1
    finally:
        os.sched_setaffinity(0, given)


def test_a_gpu_gets_one_process_unless_the_operator_asks_for_more(mock_gpu):
    mock_gpu("rounds")
    assert capacity.analysis_processes(Settings()) == 1
    assert capacity.analysis_processes(Settings(processes=4)) == 4


def test_batches_shrink_for_a_slow_bundle_and_grow_again_for_a_quick_one():
    loops = AnalysisLoops(False, 2, Settings(), None, None, None)
    for each_s, size in ((0.01, 8), (0.0002, BATCH_SIZE)):
        for _ in range(10):
            studies = min(20, loops.batch_size)
            loops.timed(studies, studies * each_s)
        assert loops.batch_size == size
