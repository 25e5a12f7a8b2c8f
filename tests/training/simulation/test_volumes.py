import subprocess
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from myopolar.domain.submission import Submission, Upload
from myopolar.imaging.ventricle.frame import USUAL_AXIS, Frame
from myopolar.imaging.ventricle.rays import directions
from myopolar.inference.bundle import STARTERS, Bundle
from myopolar.inference.perfusion.analyser import PerfusionAnalyser
from myopolar.intake.paths import read_paths
from myopolar.intake.perfusion import read
from myopolar_train.cli.simulate import phantom
from myopolar_train.simulation.volumes.camera import random_camera
from myopolar_train.simulation.volumes.dicom import to_dicom
from myopolar_train.simulation.volumes.heart import random_heart
from myopolar_train.simulation.volumes.pairs import mapped_pairs
from myopolar_train.simulation.volumes.scan import beat, generator, scan

SAMPLES = Path(__file__).parents[3] / "samples" / "dicom"


def heart(number=0):
    return random_heart(generator("development", number), Frame.along(np.zeros(3), USUAL_AXIS), ())


@pytest.mark.parametrize("kind", ["cardiac", "short-axis"])
@pytest.mark.parametrize("contractions", [None, beat(8)], ids=["summed", "gated"])
def test_files_are_valid_dicom_and_read_back(tmp_path, kind, contractions):
    rng = generator("development", 1)
    voxels = scan(rng, heart(), random_camera(rng, kind), contractions=contractions).voxels
    (path := tmp_path / "phantom.dcm").write_bytes(to_dicom(voxels, "rest"))
    checked = subprocess.run(["dciodvfy", path], capture_output=True, text=True, check=True)
    assert checked.stderr.split() == ["NMImage"]

    study = read(Submission(uploads=(Upload("phantom", path.read_bytes()),)))
    (volume,) = study.volumes
    back = volume.summed if contractions is None else volume.gated
    assert (study.identity.origin, volume.acquisition.phase) == ("simulated", "rest")
    assert back.affine == pytest.approx(voxels.affine, abs=1e-5)
    assert np.abs(back.counts / 4095 - voxels.counts / voxels.counts.max()).max() < 1e-3


@pytest.mark.parametrize("number", range(3))
def test_the_drawn_heart_has_the_stated_cavity_and_keeps_its_muscle(number):
    drawn = heart(number)
    points = np.mgrid[-70:70:2.5, -70:90:2.5, -80:90:2.5].reshape(3, -1).T
    muscle, _ = drawn.muscle(points, "rest", np.array([0.0, 1.0]), 2.5)
    assert muscle[1].sum() == pytest.approx(muscle[0].sum(), rel=0.15)

    wall = drawn.wall(0)
    reach = np.linalg.norm(points, axis=1) + 1e-9
    near = reach < wall.inner_mm.max()
    rays = directions(72, 72)[::3, ::3].reshape(-1, 3).astype(np.float32)
    nearest = ((points[near] / reach[near, None]).astype(np.float32) @ rays.T).argmax(axis=1)
    inside = reach[near] < wall.inner_mm[::3, ::3].ravel()[nearest]
    counted_ml = (inside & (wall.above_valve_mm(points[near]) > 0)).sum() * 2.5**3 / 1000
    assert counted_ml == pytest.approx(wall.cavity_ml, rel=0.04)


def test_the_shipped_sample_is_what_the_command_writes_and_shows_lad_ischaemia(tmp_path):
    assert CliRunner().invoke(phantom, ["sample", "--out", str(tmp_path)]).exit_code == 0
    analyser = PerfusionAnalyser(Bundle.read(STARTERS["perfusion"]), "cpu")
    for outcome in analyser.analyse([read(read_paths([path])) for path in (tmp_path, SAMPLES)]):
        patterns = {name: vessel.pattern for name, vessel in outcome.report.vessels.items()}
        assert patterns == {"LAD": "reversible", "LCx": "none", "RCA": "none"}
        assert outcome.report.tid == pytest.approx(1, abs=0.1)


def test_mapped_pairs_are_seeded_and_show_their_true_defects():
    pairs = list(islice(mapped_pairs(0, diseased_share=1), 4))
    assert np.array_equal(next(mapped_pairs(0, diseased_share=1)).stress, pairs[0].stress)
    uptake, lost = np.array([(pair.stress, pair.stress_loss) for pair in pairs]).swapaxes(0, 1)
    assert np.corrcoef(uptake.ravel(), lost.ravel())[0, 1] < -0.6
    assert not next(mapped_pairs(0, diseased_share=0)).stress_loss.any()
