import numpy as np
import pytest

from myopolar.domain.acquisition import Pose
from myopolar.imaging.ventricle.correction import LongAxis
from myopolar.imaging.ventricle.frame import Frame
from myopolar_train.simulation.volumes.pairs import sample_scans
from tests.inference import ventricles as v
from tests.inference.test_orientation import flipped


@pytest.fixture(scope="module")
def voxels():
    return sample_scans()["rest"].voxels


@pytest.fixture(scope="module")
def automatic(voxels):
    return v.mapped(voxels)


def axis_of(result):
    return LongAxis.of_view(result.display.ventricles[0])


def turned(pose, degrees, towards):
    axes, angle = Frame.along(pose.centre_mm, np.array(pose.axis)).axes, np.radians(degrees)
    axis = np.cos(angle) * axes[2] + np.sin(angle) * axes[towards]
    return pose.model_copy(update={"axis": tuple(axis)})


@pytest.mark.parametrize("towards", [0, 1])
@pytest.mark.parametrize(
    ("degrees", "outcome"), [(5, "passed"), (-20, "doubted"), (45, "refused"), (84, "refused")]
)
def test_a_turned_axis_is_doubted_and_then_refused(voxels, automatic, towards, degrees, outcome):
    result = v.mapped(voxels, pose=turned(v.pose_of(automatic), degrees, towards))
    doubts = [finding.message for finding in result.findings if finding.code == "fit-doubtful"]
    assert outcome == ("refused" if result.failures else "doubted" if doubts else "passed")
    assert all("turned 20°" in message for message in doubts)
    assert result.display.ventricles[0].corrected


@pytest.mark.parametrize("moved_mm", [-15, -5, 0.9, 12])
def test_the_apex_goes_where_it_is_put(voxels, automatic, moved_mm):
    pose, before = v.pose_of(automatic), axis_of(automatic)
    apex_mm = before.length_mm + moved_mm - pose.base_mm
    result = v.mapped(voxels, pose=pose.model_copy(update={"apex_mm": apex_mm}))
    assert axis_of(result).length_mm - before.length_mm == pytest.approx(moved_mm, abs=0.05)
    assert axis_of(result).base_mm == pytest.approx(before.base_mm, abs=0.05)
    far = abs(moved_mm) > 8
    assert any(f"apex lies {abs(moved_mm)} mm" in f.message for f in result.findings) == far
    if far:
        assert (result.maps[0][1].cavity_ml - automatic.maps[0][1].cavity_ml) * moved_mm > 0
        assert v.segments(result)[16] < v.segments(automatic)[16] - 3  # it is off the wall


def test_an_unchanged_fit_is_no_correction(voxels, automatic):
    shown = axis_of(automatic)
    centre_mm = (shown.base_mm + 20 * shown.direction).tolist()
    pose = Pose(
        centre_mm=centre_mm, axis=shown.direction.tolist(), base_mm=20, apex_mm=shown.length_mm - 20
    )
    result = v.mapped(voxels, pose=pose)
    assert (result.display, result.maps[0][1]) == (automatic.display, automatic.maps[0][1])


def test_an_unchanged_fit_lifts_no_refusal(voxels):
    refused = v.mapped(upside_down := flipped(voxels, "z"))
    assert "orientation may be wrong" in refused.failures[0][1]
    again = v.mapped(upside_down, pose=refused.display.ventricles[0].pose)
    assert again.failures == refused.failures


def test_a_rescued_heart_that_points_the_wrong_way_is_still_doubted():
    axis = np.array([-0.6, -0.8, 0])
    # The true base is at 24 mm, where the refused fit has it. To repeat that is no correction.
    pose = Pose(centre_mm=v.CENTRE_MM.tolist(), axis=axis.tolist(), base_mm=22.5)
    assert "orientation-doubtful" in {f.code for f in v.mapped(v.cup(axis), pose=pose).findings}
