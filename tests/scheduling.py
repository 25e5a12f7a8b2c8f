"""A plugin for runs of the whole suite, which `make test` loads."""

import gc

# xdist would start with the files that have most tests, and end with one core on a long one.
LONGEST_FIRST = (
    "tests/training/site/test_adaptation.py",
    "tests/training/models/",
    "tests/test_loop.py",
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


def pytest_collection():
    gc.disable()


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: [*map(item.nodeid.startswith, LONGEST_FIRST)].index(True))


def pytest_collection_finish():
    """By now PyTorch and all else is imported, and each full collection would scan it again."""
    gc.freeze()
    gc.set_threshold(20_000)
    gc.enable()
