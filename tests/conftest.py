import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of public patient data, which is never part of the repository."""
    if not (folder := os.environ.get("MYOPOLAR_TEST_DATA")):
        pytest.skip("set MYOPOLAR_TEST_DATA to the folder of public patient data")
    return Path(folder)
