from sqlalchemy import func, select

from benchmarks.speed.commands import export
from myopolar import classify
from myopolar.store.tables import uploads
from tests.sites import SAMPLES, unique


def test_a_large_export_is_reported_whole_and_stored_without_its_ct(site, tmp_path):
    export(path := tmp_path / "export.zip", 18)
    key = {"Idempotency-Key": unique()}
    with path.open("rb") as file:
        study, again = (site.analysed(files={"files": file}, headers=key) for _ in range(2))
    assert again["id"] == study["id"]
    series = [one.model_dump() for one in classify(path).series]
    assert study["report"]["series"] == series
    assert "export.zip/CT/0 and 33 more" in series[0]["name"]

    with site.database.read() as connection:
        size = select(func.sum(func.length(uploads.c.data))).filter_by(study_id=study["id"])
        stored = connection.scalar(size)
    assert 0 < stored - sum(f.stat().st_size for f in (SAMPLES / "dicom").iterdir()) < 100_000

    assert site.admin.post(f"/studies/{study['id']}/revisions", json={}).is_success
    revised = site.admin.get(f"/studies/{study['id']}?wait=60").json()
    assert (revised["revision"], revised["report"]) == (2, study["report"])
