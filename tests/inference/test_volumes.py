from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from benchmarks.accuracy.ventricle.alterations import dimmed, infarcted, walls
from myopolar.domain.acquisition import Pose
from myopolar.domain.display import Display
from myopolar.domain.study import Voxels
from myopolar.imaging.ventricle import quality
from myopolar.imaging.ventricle.fit import find
from myopolar.imaging.ventricle.frame import long_axis
from myopolar.imaging.ventricle.orientation import Orientation
from myopolar.imaging.ventricle.sampling import sample_wall
from myopolar.imaging.ventricle.slices import cut, span
from myopolar.inference.perfusion.volumes import map_volumes, network
from myopolar_train.simulation.volumes.pairs import sample_scans, study_of_scans
from myopolar_train.simulation.volumes.scan import beat, generator, random_subject, scan
from tests.inference import ventricles as v

CUP = v.cup()
VALVE_MM = v.CENTRE_MM - 0.9 * 27 * v.AXIS


@pytest.fixture(scope="module")
def gated():
    return sample_scans(contractions=beat(8))["rest"]


def codes(result):
    return {finding.code for finding in result.findings}


def reason(result):
    assert result.maps == []
    assert [view.found for view in result.display.ventricles] == [False]
    return result.failures[0][1]


@settings(max_examples=15)
@given(st.floats(0, 90), st.floats(-15, 50), st.floats(19, 40), st.floats(0.01, 1e6))
def test_a_heart_of_any_size_pose_and_scale_is_found(leftward, downward, radius_mm, scale):
    axis = long_axis(leftward, downward)
    voxels = v.cup(axis, radius_mm)
    result = v.mapped(Voxels(voxels.counts * scale, voxels.affine))
    axis_deg, base_mm = v.pose_errors(result, v.true_pose(axis, 0.9 * radius_mm))
    assert axis_deg < 5
    assert base_mm < 4
    assert v.segments(result).min() > 80


@pytest.mark.parametrize(
    ("wall", "sector", "row", "column"),
    [("anterior", 0, -1, 0), ("septal", 5, 0, -1), ("inferior", 10, 1, 0), ("lateral", 15, 0, 1)],
)
def test_a_missing_third_lies_where_the_standard_display_puts_it(wall, sector, row, column):
    result = v.mapped(dimmed(CUP, v.true_pose(), wall, share=0.1, wedge_deg=120))
    ring = result.maps[0][0].values[14]
    assert ring[sector] < 0.2 * ring[(sector + 10) % 20]
    axis_deg, base_mm = v.pose_errors(result, v.true_pose())
    assert axis_deg < 8
    assert base_mm < 6

    (view,) = result.display.ventricles
    down, right = 9 * row, 9 * column
    planes = ["short", "vertical" if row else "horizontal"]
    for pixels in (cut(view, plane, 24).pixels for plane in planes):
        assert pixels[24 + down, 24 + right] < 0.3 * pixels[24 - down, 24 - right]


def test_slices_hold_the_wall_under_their_contours_and_lead_back_to_the_patient():
    stored = v.mapped(CUP).display.model_dump_json()
    (view,) = Display.model_validate_json(stored).ventricles
    for plane, towards_apex in ("short", (0, 0)), ("vertical", (1, 0)), ("horizontal", (0, -1)):
        picture = cut(view, plane, 24)
        x, y = np.rint(picture.wall.reshape(-1, 2)).astype(int).T
        assert np.median(picture.pixels[y, x]) > 200
        assert np.linalg.norm(picture.to_patient(23.5, 23.5) - view.pose.centre_mm) < 2
        step_mm = np.linalg.norm(view.steps_mm[0])
        assert picture.steps_mm @ v.AXIS / step_mm == pytest.approx(towards_apex, abs=0.08)
        assert len(picture.valve) == (0 if plane == "short" else 2)
        for end in picture.valve:
            assert abs((picture.to_patient(*end) - VALVE_MM) @ v.AXIS) < 5
        assert 24 in span(view, plane)
        assert len(cut(view, plane, span(view, plane).start - 1).wall) == 0


@settings(max_examples=6)
@given(st.floats(42, 58))
def test_a_huge_heart_is_found_and_can_be_corrected(radius_mm):
    voxels, true = (
        v.cup(radius_mm=radius_mm, side=52, voxel_mm=5.5),
        v.true_pose(base_mm=0.9 * radius_mm),
    )
    found, corrected = v.mapped(voxels), v.mapped(voxels, pose=true)
    assert (v.pose_errors(found, true) < [5, 6]).all()
    assert v.segments(found).min() > 80
    assert v.segments(corrected) == pytest.approx(v.segments(found), abs=5)


@pytest.mark.parametrize("number", [3, 7, 29, 32])
def test_a_huge_heart_is_measured(number):
    rng = generator("development", number, 4)
    true = scan(rng, *random_subject(rng, rng.random() < 0.8, huge=True), "rest", beat(8))
    assert 550 < true.edv_ml < 800
    result = v.mapped(true.voxels)
    assert (v.pose_errors(result, true.wall.pose) < [8, 6]).all()
    assert result.maps[0][1].edv_ml == pytest.approx(true.edv_ml, rel=0.15)
    assert result.maps[0][1].ef == pytest.approx(true.ef, abs=6)


@pytest.mark.parametrize("scale", [1.4, 1.6, 1.8, 2])
def test_an_enlarged_chest_keeps_its_shape(scale):
    voxels = sample_scans()["rest"].voxels
    enlarged = v.mapped(Voxels(voxels.counts, np.diag([scale, scale, scale, 1]) @ voxels.affine))
    assert v.segments(enlarged) == pytest.approx(v.segments(v.mapped(voxels)), abs=8)


def test_the_same_study_gives_the_same_bytes():
    first, second = v.mapped(CUP), v.mapped(CUP)
    assert first.display == second.display
    assert np.array_equal(first.maps[0][0].values, second.maps[0][0].values)


def test_fine_voxels_give_the_map_of_coarse_ones():
    fine = v.cup(side=100, voxel_mm=2.2)
    coarse = Voxels(fine.counts[::3, ::3, ::3], fine.affine * [3, 3, 3, 1])
    assert v.segments(v.mapped(fine)) == pytest.approx(v.segments(v.mapped(coarse)), abs=5)


def test_hot_gut_is_named_and_does_not_dim_the_rest_of_the_map():
    below = 50 * walls(v.AXIS)["inferior"]
    gut = v.filled(lambda offset: 300 * (np.linalg.norm(offset - below, axis=-1) < 18))
    result = v.mapped(Voxels(CUP.counts + gut.counts, CUP.affine))
    assert codes(result) == {"extracardiac-activity"}
    assert v.segments(result)[[0, 6, 12]].min() > 75
    assert not codes(v.mapped(CUP))


def test_noise_is_named():
    counts = np.random.default_rng(0).poisson(CUP.counts / 5).astype(np.float32)
    assert codes(v.mapped(Voxels(counts, CUP.affine))) == {"low-counts"}


def ball(offset):
    return np.linalg.norm(offset, axis=-1)


NO_HEARTS = {
    "empty": v.filled(lambda offset: 0 * ball(offset)),
    "uniform": v.filled(lambda offset: 1 + 0 * ball(offset)),
    "noise": v.filled(lambda offset: np.random.default_rng(1).random(offset.shape[:3]) ** 30),
    "solid": v.filled(lambda offset: ball(offset) < 40),
    "closed": v.filled(lambda offset: abs(ball(offset) - 30) < 5),
    "brain": v.filled(lambda offset: abs(ball(offset) - 68) < 7),
    "tube": v.filled(lambda offset: abs(ball(np.cross(offset, v.AXIS)) - 27) < 5),
    "speck": v.filled(lambda offset: ball(offset) < 5),
    "two slices": Voxels(CUP.counts[24:26], CUP.affine),
}


@pytest.mark.parametrize("name", NO_HEARTS)
def test_what_is_no_ventricle_gives_no_map(name):
    assert reason(v.mapped(NO_HEARTS[name]))


@pytest.mark.parametrize("axis", [(-0.7, -0.7, -0.2), (0.6, 0.75, -0.2), (0, 0, 1), (0, 0, -1)])
def test_a_heart_that_points_the_wrong_way_gives_no_map(axis):
    assert reason(v.mapped(v.cup(np.array(axis) / np.linalg.norm(axis))))


@pytest.mark.parametrize("padded", [False, True])
def test_a_wall_outside_the_field_of_view_is_not_a_defect(padded):
    counts = CUP.counts.copy()
    counts[28:] = 0
    assert "outside" in reason(v.mapped(Voxels(counts if padded else counts[:28], CUP.affine)))


def test_a_supplied_pose_is_kept():
    axis = v.AXIS + 0.1 * walls(v.AXIS)["lateral"]
    unit = axis / np.linalg.norm(axis)
    pose = Pose(centre_mm=v.CENTRE_MM.tolist(), axis=(7 * axis).tolist(), base_mm=12)
    result = v.mapped(CUP, pose=pose)
    assert result.maps[0][1].corrected
    errors = v.pose_errors(result, v.true_pose(unit, 12))
    assert errors == pytest.approx((0, 0), abs=0.3)


def test_supplying_the_reported_pose_changes_nothing():
    voxels = sample_scans()["stress"].voxels
    first = v.mapped(voxels)
    again = v.mapped(voxels, pose=v.pose_of(first))
    assert v.segments(again) == pytest.approx(v.segments(first), abs=0.5)


def test_a_supplied_pose_rescues_a_refused_fit():
    axis = np.array([-0.6, -0.8, 0])
    # The true base is at 24 mm, where the refused fit has it. To repeat that is no correction.
    pose = Pose(centre_mm=v.CENTRE_MM.tolist(), axis=axis.tolist(), base_mm=22.5)
    assert v.segments(v.mapped(v.cup(axis), pose=pose)).min() > 80


@pytest.mark.parametrize("centre_mm", [(-60, 60, 60), (5000, 0, 0), (1e300, 0, 0)])
def test_a_supplied_pose_with_no_heart_in_it_gives_no_map(centre_mm):
    pose = Pose(centre_mm=centre_mm, axis=v.AXIS.tolist(), base_mm=30)
    result = v.mapped(CUP, pose=pose)
    assert "supplied" in reason(result)
    assert max(result.display.ventricles[0].counts) == 255  # the heart can be pointed out again


def test_gates_give_function_and_are_summed_for_perfusion(gated):
    result = v.mapped(gated.voxels)
    ventricle = result.maps[0][1]
    assert ventricle.ef == pytest.approx(gated.ef, abs=6)
    assert ventricle.edv_ml == pytest.approx(gated.edv_ml, rel=0.15)
    summed = Voxels(gated.voxels.counts.sum(axis=0), gated.voxels.affine)
    assert v.segments(result) == pytest.approx(v.segments(v.mapped(summed)))


def test_gates_with_another_origin_than_their_sum_give_the_same_function(gated):
    affine = gated.voxels.affine.copy()
    affine[:3, 3] += 80
    summed = Voxels(gated.voxels.counts.sum(axis=0), affine)
    both = replace(v.volume(gated.voxels), summed=summed)
    assert map_volumes(v.study(both)).maps[0][1].ef == v.mapped(gated.voxels).maps[0][1].ef


def test_an_empty_last_gate_is_passed_over(gated):
    counts = gated.voxels.counts.copy()
    counts[-1] = 0
    ef = v.mapped(Voxels(counts, gated.voxels.affine)).maps[0][1].ef
    assert ef == pytest.approx(v.mapped(gated.voxels).maps[0][1].ef, abs=3)


def test_the_scale_of_each_gate_does_not_matter(gated):
    scales = np.float32([1, 0.9, 0.7, 0.6, 0.8, 1, 1, 0.5])[:, None, None, None]
    ef = v.mapped(Voxels(gated.voxels.counts * scales, gated.voxels.affine)).maps[0][1].ef
    assert ef == pytest.approx(v.mapped(gated.voxels).maps[0][1].ef, abs=1)


@pytest.mark.parametrize("gates", [[0] * 8, [0, 3]])
def test_gates_that_show_no_beat_give_a_map_but_no_ef(gated, gates):
    result = v.mapped(Voxels(gated.voxels.counts[gates], gated.voxels.affine))
    assert result.maps[0][1].ef is None
    assert "gating" in codes(result)


@pytest.mark.parametrize("gates", [6, 8, 16])
def test_noise_is_not_taken_for_a_beat(gates):
    counts = np.random.default_rng(gates).poisson(CUP.counts / 250, (gates, *CUP.counts.shape))
    result = v.mapped(
        Voxels(ndimage.gaussian_filter(counts.astype(np.float32), (0, 1, 1, 1)), CUP.affine)
    )
    assert result.maps[0][1].ef is None
    assert "gating" in codes(result)


def test_a_weak_beat_is_not_taken_for_noise():
    cups = np.stack([v.cup(radius_mm=36 - 1.8 * moment).counts for moment in beat(8)])
    counts = np.random.default_rng(0).poisson(cups / 20).astype(np.float32)
    result = v.mapped(Voxels(ndimage.gaussian_filter(counts, (0, 1, 1, 1)), CUP.affine))
    assert 10 < result.maps[0][1].ef < 28


def test_stated_volumes_are_reported_without_gates():
    assert v.mapped(CUP, edv_ml=100, esv_ml=70).maps[0][1].ef == 30
    assert v.mapped(CUP, edv_ml=100).maps[0][1].edv_ml == 100


def test_tid_compares_like_with_like():
    stress, rest = v.volume(v.cup(radius_mm=29.5)), v.volume(CUP, "rest")
    assert map_volumes(v.study(rest, stress)).tid == pytest.approx(1.35, abs=0.12)
    assert map_volumes(v.study(rest, v.volume(CUP))).tid == 1
    assert map_volumes(v.study(rest, v.volume(CUP, position="prone"))).tid is None
    assert map_volumes(v.study(rest, v.volume(CUP, attenuation_corrected=True))).tid is None


def test_rest_and_stress_differ_only_in_the_defect_although_the_patient_moved():
    result = map_volumes(study_of_scans(sample_scans()))
    difference = v.segments(result, 1) - v.segments(result, 0)
    assert difference[[6, 12]].min() > 20
    assert np.ptp(difference[[2, 3, 4, 5, 9, 10]]) < 8


def test_one_failed_volume_leaves_the_other():
    result = map_volumes(v.study(v.volume(NO_HEARTS["noise"]), v.volume(CUP, "rest")))
    assert [polar.acquisition.phase for polar, _ in result.maps] == ["rest"]
    assert [acquisition.phase for acquisition, _ in result.failures] == ["stress"]
    assert result.tid is None


@pytest.mark.parametrize("wall", ["anterior", "septal", "inferior", "lateral"])
def test_a_heart_among_its_organs_is_fitted_with_a_third_of_its_wall_lost(wall):
    rest = sample_scans()["rest"]
    for voxels in infarcted(rest.voxels, rest.wall.pose, wall):
        assert (v.pose_errors(v.mapped(voxels), rest.wall.pose) < [8, 6]).all()


@pytest.mark.parametrize("doubt", [{"logit": 4.0}, {"axis_error_deg": 3.0}])
def test_a_usable_fit_that_the_network_doubts_is_named(doubt):
    fit = replace(find(CUP, network()), **doubt)
    samples = sample_wall(CUP, fit.wall)
    upright = Orientation(-9, -9)
    assert quality.failure(CUP, fit, samples, upright) is None
    assert list(quality.cautions(CUP, fit, samples, upright)) == ["fit-doubtful"]
