import csv
import json
import shutil

import pytest
from click.testing import CliRunner

from myopolar.cli import main
from myopolar.inference.bundle import STARTERS
from tests.sites import LAD_DEFECT, NORMAL, request_of


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MYOPOLAR_DATA_DIR", str(tmp_path / "data"))
    return lambda *arguments: CliRunner().invoke(main, arguments, catch_exceptions=False)


def test_classify_prints_the_report_that_the_service_stores(run, tmp_path, embedded):
    (tmp_path / "study.json").write_text(json.dumps(request_of()))
    printed = json.loads(run("classify", "study.json", "--json").stdout)
    with (tmp_path / "study.json").open("rb") as file:
        assert printed == embedded.analysed(files={"files": file})["report"]
    text = run("classify", "study.json", "--pdf", "report.pdf").stdout
    assert (tmp_path / "report.pdf").read_bytes().startswith(b"%PDF")
    assert "reversible" in next(line for line in text.splitlines() if line.startswith("LAD "))
    assert "simulated" in text
    assert not (tmp_path / "data").exists()


def test_classify_tells_refused_from_nondiagnostic(run, tmp_path):
    (tmp_path / "map.csv").write_text(",".join(["50"] * 17))
    refused = run("classify", "map.csv")
    assert (refused.exit_code, refused.stdout) == (1, "")
    assert "phase" in refused.stderr
    flat = run("classify", "--stress", "map.csv", "--json")
    assert (flat.exit_code, json.loads(flat.stdout)["status"]) == (3, "nondiagnostic")


def test_classify_gives_each_study_of_a_cohort_a_row(run, tmp_path):
    heading = ["study", "phase", *(f"seg{n}" for n in range(1, 18))]
    maps = {"=well": NORMAL, "ill": LAD_DEFECT, "flat": [50] * 17, "bad": [-1] * 17}
    with (tmp_path / "cohort.csv").open("w") as file:
        csv.writer(file).writerows([heading, *([n, "stress", *v] for n, v in maps.items())])
    assert run("classify", "--cohort", "cohort.csv", "--out", "cohort.csv").exit_code == 2
    assert run("classify", "--cohort", "cohort.csv", "--out", "out.csv").exit_code == 0
    rows = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    assert [(row["study"], row["status"], row["lad_defect_positive"]) for row in rows] == [
        ("'=well", "done", "0"),
        ("ill", "done", "1"),
        ("flat", "nondiagnostic", ""),
        ("bad", "failed", ""),
    ]


def test_keys_are_listed_and_revoked(run):
    key = run("keys", "create", "pacs", "--role", "submit").stdout.strip()
    assert key not in (listing := run("keys", "list").stdout)
    assert listing.endswith("live\n")
    assert run("keys", "revoke", "pacs").exit_code == 0
    assert "revoked" in run("keys", "list").stdout
    assert run("keys", "revoke", "pacs").exit_code == 1


def test_a_damaged_bundle_is_never_activated(run, tmp_path):
    shutil.copytree(STARTERS["perfusion"], tmp_path / "bundle")
    assert "is sound" in run("models", "verify", "bundle").stdout
    before = run("models").stdout
    next((tmp_path / "bundle").glob("*.onnx")).write_bytes(b"damaged")
    assert "checksum" in run("models", "use", "bundle").stderr
    assert run("models").stdout == before


def test_a_wrong_setting_is_named(run, monkeypatch):
    monkeypatch.setenv("MYOPOLAR_DEVICE", "tpu")
    assert "device" in run("keys", "list").stderr
