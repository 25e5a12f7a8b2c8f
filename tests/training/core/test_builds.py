import re
import subprocess
import sys

import onnx
import pytest

from myopolar.inference.bundle import STARTERS, Bundle
from myopolar.inference.manifest import Build
from myopolar.inference.perfusion import volumes
from myopolar_train.core import builds
from myopolar_train.core.builds import stamped, this_build


@pytest.mark.parametrize("out", [["--out", "/home/me/a b"], ["--out=/home/me"], []])
def test_the_command_is_recorded_without_the_builders_folders(monkeypatch, tmp_path, out):
    monkeypatch.setattr(sys, "argv", ["/opt/bin/myopolar-train", "starter", *out, "--steps", "9"])
    stamped(Bundle.read(STARTERS["mde"]), this_build()).write(tmp_path)
    bundle = Bundle.read(tmp_path)
    assert bundle.manifest.build.command == "myopolar-train starter --steps 9"
    assert Bundle.seal(bundle.manifest, bundle.files).manifest.build is None


def test_the_commit_is_that_of_the_source_and_says_when_it_was_edited(monkeypatch, tmp_path):
    def git(*arguments):
        who = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
        return subprocess.check_output(["git", *who, *arguments], cwd=tmp_path, text=True).strip()

    source = tmp_path / "builds.py"
    source.write_text("one")
    monkeypatch.setattr(builds, "__file__", str(source))
    git("init", "-q")
    git("commit", "--allow-empty", "-m", "Someone else's project")
    assert this_build().commit is None
    git("add", ".")
    git("commit", "-m", "Ours")
    git("tag", "-a", "v1", "-m", "A release")
    assert this_build().commit == git("rev-parse", "HEAD")
    source.write_text("two")
    assert this_build().commit == git("rev-parse", "HEAD") + "-dirty"


def test_each_shipped_model_names_a_clean_commit_and_its_default_command():
    networks = volumes.NETWORK_FILE, volumes.ORIENTATION_FILE, volumes.CONTRACTION_FILE
    records = (onnx.load_from_string(file.read_bytes()).metadata_props[-1] for file in networks)
    made = [Bundle.read(folder).manifest.build for folder in STARTERS.values()]
    made += [Build.model_validate_json(record.value) for record in records]
    assert all(re.fullmatch("[0-9a-f]{40}", build.commit) for build in made)
    assert [build.command.removeprefix("myopolar-train ") for build in made] == [
        *("starter", "mde-starter", "phantom train"),
        *("phantom train-orientation", "phantom train-contraction"),
    ]
