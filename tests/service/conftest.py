import pytest

from tests.exchange.desk import open_desk


@pytest.fixture(params=["sqlite", "postgresql"])
def desk(request, tmp_path):
    server = request.getfixturevalue("postgres") if request.param == "postgresql" else None
    with open_desk(tmp_path, server) as opened:
        yield opened
