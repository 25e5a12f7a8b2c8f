import pytest

from myopolar.inference.bundle import holds_other_files
from tests.inference.hearts import starter
from tests.training.hospital import train


@pytest.mark.parametrize(
    "command",
    [
        ("adapt", "cohort.csv"),
        ("fit", "cohort.csv", "--network", "fcn"),
        ("mde", "."),
        ("starter",),
        ("mde-starter",),
    ],
)
def test_a_bundle_is_not_written_over_other_files(tmp_path, command):
    (theirs := tmp_path / "manifest.json").write_text("{}")
    result = train(*command, "--out", tmp_path)
    assert result.exit_code == 2
    assert "holds other files than a bundle" in result.output
    assert (list(tmp_path.iterdir()), theirs.read_text()) == ([theirs], "{}")


def test_a_new_folder_an_empty_one_and_a_damaged_bundle_may_be_written(tmp_path):
    assert not holds_other_files(tmp_path / "new")
    (tmp_path / ".DS_Store").touch()
    assert not holds_other_files(tmp_path)
    starter().write(tmp_path)
    (tmp_path / "rest.onnx").unlink()
    assert not holds_other_files(tmp_path)


def test_simulate_replaces_only_a_simulated_cohort(tmp_path):
    arguments = ("simulate", "--studies", 2, "--out", cohort := tmp_path / "cohort.csv")
    assert train(*arguments).exit_code == 0
    assert train(*arguments).exit_code == 0
    for kept in (cohort.read_text().replace("simulated", "patient"), "Notes"):
        cohort.write_text(kept)
        assert "is not a simulated cohort" in train(*arguments).output
        assert cohort.read_text() == kept
