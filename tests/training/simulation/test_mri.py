import subprocess

import numpy as np

from myopolar.domain.mde import PATTERNS
from myopolar_train.simulation.mri.dicom import write_sample
from myopolar_train.simulation.mri.studies import simulate
from tests.sites import SAMPLES


def test_the_simulator_is_seeded_and_draws_every_pattern():
    assert np.array_equal(simulate(7).stack.pixels, simulate(7).stack.pixels)
    for pattern in PATTERNS:
        assert any(pattern in simulate(seed, pattern).patterns for seed in range(3))


def test_the_sample_is_the_simulators_and_valid_dicom(tmp_path):
    paths = write_sample(tmp_path)
    assert [p.stat().st_size for p in paths] == [
        (SAMPLES / "mri" / p.name).stat().st_size for p in paths
    ]
    checked = subprocess.run(["dciodvfy", paths[0]], capture_output=True, text=True, check=True)
    assert checked.stderr.split() == ["MRImage"]
