from tests.sites import Site


def test_a_backup_of_the_running_embedded_service_opens_whole(embedded, tmp_path):
    study = embedded.analysed()
    (tmp_path / "data").mkdir()
    embedded.run("backup", tmp_path / "data" / "myopolar.db")
    with Site(tmp_path) as restored:
        answer = restored.client().get(f"/studies/{study['id']}", headers=embedded.admin.headers)
    assert answer.json() == study
    assert (tmp_path / "data" / "myopolar.db").stat().st_mode & 0o077 == 0
