import os
from hashlib import sha256
from pathlib import Path

import pytest
from hypothesis import settings

from harness import servers
from harness.charts import FhirServer
from myopolar.settings import Settings
from myopolar.store.database import Database
from tests.databases import migrated
from tests.sites import Site

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of public patient data, which is never part of the repository."""
    if not (folder := os.environ.get("MYOPOLAR_TEST_DATA")):
        pytest.skip("set MYOPOLAR_TEST_DATA to the folder of public patient data")
    return Path(folder)


@pytest.fixture
def mock_gpu(monkeypatch):
    """Gives this process, and those that it starts, a mock GPU with a fault of some name."""
    from tests.mock_gpu import sitecustomize

    def give(fault, network=None):
        only = f":{sha256(network).hexdigest()}" if network else ""
        monkeypatch.setenv("MOCK_GPU", fault + only)
        monkeypatch.setenv("PYTHONPATH", str(Path(sitecustomize.__file__).parent), os.pathsep)
        sitecustomize.install(monkeypatch.setattr)

    return give


@pytest.fixture(scope="session")
def postgres():
    """No test crashes this one, so it need not wait for the disk, nor tidy old tests' databases."""
    options = "--fsync=off", "--autovacuum=off", "--default-toast-compression=lz4"
    with servers.postgres(*options) as server:
        yield server


@pytest.fixture(scope="session")
def redis():
    with servers.redis() as server:
        yield server


@pytest.fixture(scope="session")
def fhir_server(tmp_path_factory):
    """Shared, so clear it first."""
    with FhirServer(tmp_path_factory.mktemp("fhir")) as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, tmp_path):
    """An empty database of each kind."""
    server = request.getfixturevalue("postgres") if request.param == "postgresql" else None
    opened = Database(Settings(data_dir=tmp_path, database_url=migrated(tmp_path, server)))
    yield opened
    opened.close()


@pytest.fixture(scope="session")
def embedded(tmp_path_factory):
    """The running service with no settings. It is shared: look only at your own studies."""
    with Site(tmp_path_factory.mktemp("embedded")) as site:
        yield site


@pytest.fixture(scope="session")
def clustered(tmp_path_factory, postgres, redis):
    """The running service on PostgreSQL, Redis and a Celery worker. Shared, like `embedded`."""
    urls = {"database_url": servers.new_database(postgres), "broker_url": redis.url}
    with Site(tmp_path_factory.mktemp("clustered"), **urls) as site:
        yield site


@pytest.fixture(scope="session", params=["embedded", "clustered"])
def site(request):
    """Each of the two set-ups in turn."""
    return request.getfixturevalue(request.param)
