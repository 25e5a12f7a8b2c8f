"""A plugin for runs of the whole suite, which `make test` loads."""

import gc

import pytest

# xdist would start with the files that have most tests, and end with one core on a long one.
LONGEST_FIRST = (
    "tests/training/site/test_adaptation.py",
    "tests/training/models/",
    "tests/test_going_live.py",
    "tests/jobs/",
    "tests/inference/",
    "tests/upgrade/",
    "tests/exchange/",
    "tests/web/",
    "tests/api/",
    "tests/training/",
    "tests/test_",
    "tests/benchmarks/",
    "tests/store/",
    "tests/service/",
    "tests/",
)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """This imports PyTorch and all else, which the garbage collector need never scan."""
    gc.set_threshold(20_000)
    try:
        return (yield)
    finally:
        gc.freeze()


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: [*map(item.nodeid.startswith, LONGEST_FIRST)].index(True))
