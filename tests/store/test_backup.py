import re
import shutil
import sqlite3
from contextlib import closing

import pytest

from harness.deployment import Deployment
from harness.processes import eventually
from tests.sites import Site, request_of


def test_a_backup_of_the_running_embedded_service_opens_whole(embedded, tmp_path):
    study = embedded.analysed()
    (tmp_path / "data").mkdir()
    embedded.run("backup", tmp_path / "data" / "myopolar.db")
    with Site(tmp_path) as restored:
        answer = restored.client().get(f"/studies/{study['id']}", headers=embedded.admin.headers)
    assert answer.json() == study
    assert (tmp_path / "data" / "myopolar.db").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("service", ["crashed", "running"])
def test_a_backup_is_never_mixed_with_the_log_of_what_it_replaced(tmp_path, service):
    backup, file = tmp_path / "backup", tmp_path / "data" / "myopolar.db"
    with Deployment(tmp_path) as site:
        for name in ("kept", "later"):
            site.run("keys", "create", name, "--role", "admin")
            if name == "kept":
                site.run("backup", backup)
        if service == "crashed":
            site.api.kill()
        shutil.copy(backup, file)
        if service == "running":
            eventually(lambda: "overwritten while in use" in site.logs())
    assert file.read_bytes() == backup.read_bytes()
    with pytest.raises(RuntimeError, match=r"is a backup.*delete myopolar\.db\*"):
        site.run("migrate")
    for leftover in file.parent.glob("myopolar.db*"):
        leftover.unlink()
    shutil.copy(backup, file)
    assert re.findall("kept|later", site.run("keys", "list")) == ["kept"]
    with closing(sqlite3.connect(file)) as restored:
        assert restored.execute("PRAGMA journal_mode").fetchone() == ("wal",)


def test_nothing_is_accepted_into_a_database_that_has_been_deleted(tmp_path):
    with Site(tmp_path) as site:
        site.analysed()
        shutil.rmtree(tmp_path / "data")
        answer = site.admin.post("/classify", json=request_of())
        assert (answer.status_code, "deleted or replaced" in answer.text) == (503, True)
        assert site.admin.get("/readyz").status_code == 503
