import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from myopolar.domain.study import Voxels
from myopolar.imaging.ventricle.fit import Fit, harmonized
from myopolar.imaging.ventricle.frame import USUAL_AXIS, Frame, axis_angles_deg, long_axis
from myopolar.imaging.ventricle.interpolation import crop, regrid, sample
from myopolar.imaging.ventricle.wall import Wall


def sphere(radius_mm=30.0, base_mm=15.0, tilt=(0, 0)):
    radii = np.full((18, 20), radius_mm)
    return Wall(Frame.along(np.zeros(3), USUAL_AXIS), radii, radii, base_mm, np.array(tilt))


@given(st.floats(-170, 170), st.floats(-85, 85))
def test_a_frame_is_right_handed_with_anterior_towards_the_head(leftward, downward):
    frame = Frame.along(np.ones(3), 3 * long_axis(leftward, downward))
    anterior, septal, apical = frame.axes
    assert np.cross(anterior, septal) == pytest.approx(apical)
    assert anterior[2] > 0
    assert septal[2] == pytest.approx(0)
    assert axis_angles_deg(apical) == pytest.approx((leftward, downward), abs=1e-6)


@given(st.floats(5, 25), st.floats(-0.5, 0.5))
def test_a_cut_sphere_has_the_volume_of_the_formula(base_mm, tilt):
    cap_mm = 30 - base_mm / np.hypot(1, tilt)
    expected = np.pi * (4 * 30**3 - cap_mm**2 * (90 - cap_mm)) / 3000
    assert sphere(base_mm=base_mm, tilt=(0, tilt)).cavity_ml == pytest.approx(expected, rel=0.003)


def test_meridians_take_equal_steps_to_an_oblique_valve():
    wall = sphere(tilt=(0, 0.4))
    points = wall.meridians(np.linspace(0, 1, 12), short_mm=4)
    assert wall.above_valve_mm(points[-1]) == pytest.approx(4, abs=0.05)
    steps = np.linalg.norm(np.diff(points, axis=0), axis=-1)
    assert steps.std(axis=0).max() < 0.02
    assert steps[0, 5] < 0.8 * steps[0, 15]  # the septum is the short side


def test_cropping_and_regridding_leave_counts_where_they_were():
    affine = np.array([[0, 0, 2, 5], [0, -2.5, 0, 9], [3, 0, 0, -7], [0, 0, 0, 1.0]])
    i, j, k = np.indices((30, 41, 50), dtype=np.float32)
    voxels = Voxels(i + 2 * j + 3 * k, affine)
    point = affine[:3] @ [14.2, 20.5, 23.1, 1]
    for same in crop(voxels, point, 12), regrid(voxels, np.full(3, 6.0), np.full(3, 4.0)):
        assert sample(same, point[None]) == pytest.approx([14.2 + 41 + 69.3], abs=0.02)


def test_the_surer_view_sets_the_base_and_a_callers_base_stays():
    sure, unsure = Fit(sphere(base_mm=20), 9, 1, 0.6), Fit(sphere(base_mm=16), 9, 1, 3)
    assert [fit.wall.base_mm for fit in harmonized([sure, unsure])] == pytest.approx(
        [20, 20], abs=0.2
    )
    stated = Fit(sphere(base_mm=16), 9, 1, 3, corrected=True)
    assert harmonized([sure, stated])[1].wall.base_mm == 16
