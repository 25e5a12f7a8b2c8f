import numpy as np
import pytest

from benchmarks.accuracy.ventricle.alterations import dimmed, flipped, positions
from benchmarks.accuracy.ventricle.orientation import outcome, patient_volume, with_defects
from benchmarks.accuracy.ventricle.patients import check_patient
from myopolar.domain.study import Voxels
from myopolar.inference.bundle import STARTERS, Bundle
from myopolar.inference.perfusion.analyser import PerfusionAnalyser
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
    voxels = patient_volume(path)
    assert v.mapped(voxels).findings == []
    for axes in "x", "y", "z", "xy", "xz", "yz", "xyz":
        assert outcome(flipped(voxels, axes)) != "passed", axes


def test_nor_does_one_with_a_defect(path):
    for voxels in with_defects(patient_volume(path)):
        assert "passed" not in {outcome(flipped(voxels, axes)) for axes in "xz"}


def test_the_fit_holds_with_a_third_of_the_wall_lost(check):
    assert check.infarcts.count(True) >= 6


def test_a_third_of_the_wall_lost_is_mapped_and_can_be_corrected(path):
    voxels = patient_volume(path)
    pose = v.pose_of(v.mapped(voxels))
    scarred = dimmed(voxels, pose, "anterior", share=0.15, wedge_deg=120)
    assert (v.pose_errors(v.mapped(scarred), pose) < [8, 6]).all()
    assert v.mapped(dimmed(voxels, pose, "inferior", share=0.1, wedge_deg=120), pose=pose).maps


def test_a_chest_whose_heart_is_erased_gives_no_map(path):
    voxels = patient_volume(path)
    centre_mm = v.pose_of(v.mapped(voxels)).centre_mm
    heart = np.linalg.norm(positions(voxels) - centre_mm, axis=-1) < 62
    counts = voxels.counts.copy()
    counts[heart] = np.minimum(counts[heart], np.median(counts[heart]))
    assert v.mapped(Voxels(counts, voxels.affine)).maps == []
