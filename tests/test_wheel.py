import os
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

from tests.sites import SAMPLES

_USE = """
import sys, myopolar
from myopolar.cli import main
from myopolar.store.schema import MIGRATIONS
assert all(str(place).startswith(sys.argv[1]) for place in (myopolar.__file__, MIGRATIONS))
assert "<svg" in myopolar.classify(sys.argv[2])._repr_html_()
main(["migrate"])
"""


def test_the_wheel_holds_only_our_names_and_works_by_itself(tmp_path):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path]
    subprocess.run(build, cwd=Path(__file__).parents[1], check=True, capture_output=True)
    [built] = tmp_path.glob("*.whl")
    with ZipFile(built) as wheel:
        wheel.extractall(installed := tmp_path / "installed")
    names = {path.name.partition("-")[0] for path in installed.iterdir()}
    assert names == {"myopolar", "myopolar_migrations", "myopolar_train", "myopolar_worker"}
    env = os.environ | {"PYTHONPATH": str(installed), "MYOPOLAR_DATA_DIR": str(tmp_path / "data")}
    use = [sys.executable, "-c", _USE, installed, SAMPLES / "dicom"]
    done = subprocess.run(use, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert "The database has schema" in done.stdout, done.stderr
