import numpy as np
import pytest

from benchmarks.accuracy.ventricle.alterations import dimmed, positions
from benchmarks.accuracy.ventricle.patients import check_patient
from myopolar.domain.study import Voxels
from myopolar.inference.bundle import STARTERS, Bundle
from myopolar.inference.perfusion.analyser import PerfusionAnalyser
from myopolar.intake.paths import read_paths
from myopolar.intake.perfusion import read
from tests.inference import ventricles as v

MASKED = ["rest-1", "stress-prone-5"]


@pytest.fixture(scope="module", params=[*MASKED, "rest-2", "rest-3", "rest-4"])
def path(real_data, request):
    return real_data / "spect" / f"{request.param}.dcm"


@pytest.fixture(scope="module")
def check(path):
    return check_patient(path, PerfusionAnalyser(Bundle.read(STARTERS["perfusion"]), "cpu"))


def test_the_mid_wall_lies_inside_the_published_mask(path, check):
    assert check.inside_mask >= 0.95 if path.stem in MASKED else check.inside_mask is None


def test_halving_a_wall_names_its_vessel(check):
    assert check.vessels_named == 3


def test_halving_a_wall_leaves_the_fit_and_the_far_wall(check):
    assert check.axis_moved_deg < 3
    assert check.base_moved_mm < 3
    assert check.far_wall_points < 3


def test_the_way_a_volume_is_stored_does_not_matter(check):
    assert check.reordered_points < 0.1
    assert check.resliced_points < 5


def test_a_mirrored_or_upside_down_file_does_not_pass_in_silence(path):
    voxels = read(read_paths([path])).volumes[0].summed
    assert v.mapped(voxels).findings == []
    assert v.mapped(v.mirrored(voxels, 0)).maps == []
    if path.stem != "rest-4":  # whose gut is no hotter than the chest
        flipped = v.mapped(v.mirrored(voxels, 2))
        assert "upside down" in str([flipped.failures, flipped.findings])


def test_the_fit_holds_with_a_third_of_the_wall_lost(check):
    assert check.infarcts.count(True) >= 6


def test_a_third_of_the_wall_lost_is_mapped_and_can_be_corrected(path):
    voxels = read(read_paths([path])).volumes[0].summed
    pose = v.pose_of(v.mapped(voxels))
    scarred = dimmed(voxels, pose, "anterior", share=0.15, wedge_deg=120)
    assert (v.pose_errors(v.mapped(scarred), pose) < [8, 6]).all()
    assert v.mapped(dimmed(voxels, pose, "inferior", share=0.1, wedge_deg=120), pose=pose).maps


def test_a_chest_whose_heart_is_erased_gives_no_map(path):
    voxels = read(read_paths([path])).volumes[0].summed
    centre_mm = v.pose_of(v.mapped(voxels)).centre_mm
    heart = np.linalg.norm(positions(voxels) - centre_mm, axis=-1) < 62
    counts = voxels.counts.copy()
    counts[heart] = np.minimum(counts[heart], np.median(counts[heart]))
    assert v.mapped(Voxels(counts, voxels.affine)).maps == []
