from dataclasses import replace

import numpy as np
import pytest

from benchmarks.accuracy.ventricle.alterations import flipped, short_axis
from benchmarks.accuracy.ventricle.orientation import (
    FLIPS,
    outcome,
    outcomes,
    varied_phantom,
    with_defects,
)
from myopolar.domain.acquisition import Pose
from myopolar.domain.study import Voxels
from myopolar.imaging.ventricle.fit import find
from myopolar.imaging.ventricle.orientation import Orientation, contradiction, suspicion
from myopolar.inference.bundle import STARTERS, Bundle
from myopolar.inference.perfusion.analyser import PerfusionAnalyser
from myopolar.inference.perfusion.volumes import network
from myopolar_train.simulation.volumes.pairs import sample_scans
from tests.inference import ventricles as v


@pytest.fixture(scope="module")
def stress():
    return sample_scans()["stress"]


def test_flipped_phantoms_are_caught_and_true_ones_seldom():
    counts = outcomes(varied_phantom("development", number) for number in range(12))
    passed = [counts[name]["passed"] for name in FLIPS]
    assert passed[0] >= 10  # nine in ten pass, of many
    assert sum(passed[1:]) <= 1


def test_a_defect_in_any_wall_neither_hides_nor_mimics_a_flip(stress):
    for voxels in with_defects(stress.voxels):
        assert outcome(voxels) == "passed"
        assert outcome(flipped(voxels, "z")) != "passed"


@pytest.mark.parametrize(("array_axis", "fault"), [(1, "upside down"), (2, "mirrored")])
def test_flipped_short_axis_slices_are_named_although_the_apex_stays(stress, array_axis, fault):
    slices = short_axis(stress.voxels, stress.wall.pose, 36, 5)
    assert outcome(slices) == "passed"
    result = v.mapped(Voxels(np.flip(slices.counts, array_axis), slices.affine))
    assert fault in str([result.failures, result.findings])


def test_a_supplied_pose_gives_a_map_whose_territories_the_impression_doubts(stress):
    true = stress.wall.pose
    centre_mm, axis = (np.array([true.centre_mm, true.axis]) * [1, 1, -1]).tolist()
    pose = Pose(centre_mm=centre_mm, axis=axis, base_mm=true.base_mm)
    study = v.study(v.volume(flipped(stress.voxels, "z"), pose=pose))
    (ended,) = PerfusionAnalyser(Bundle.read(STARTERS["perfusion"]), "cpu").analyse([study])
    report = ended.perfusion
    assert "orientation-doubtful" in {finding.code for finding in report.quality}
    assert "RCA territory" in report.impression
    assert "may be upside down, so any wall or territory that is named" in report.impression


def test_a_slight_doubt_refuses_only_an_unsure_ventricle(stress):
    fit, slight = find(stress.voxels, network()), Orientation(upside_down=-9, mirrored=1)
    assert suspicion(slight) == "the heart may be mirrored"
    assert contradiction(fit, slight) is None
    assert "mirrored" in contradiction(replace(fit, logit=4), slight)
    assert "upside down and mirrored" in contradiction(fit, Orientation(9, 9))
