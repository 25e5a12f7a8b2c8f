from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from benchmarks.accuracy.ventricle import alterations
from benchmarks.accuracy.ventricle.orientation import patient_volume
from myopolar.domain.study import Voxels
from myopolar.imaging.segments import segment_means
from myopolar.imaging.ventricle.interpolation import crop, sample, to_index
from myopolar.inference.perfusion.volumes import map_volumes
from myopolar_train.simulation.volumes.beating import WALLS, true_contraction
from myopolar_train.simulation.volumes.scan import beat
from tests import beating
from tests.inference import ventricles as v


def measured(voxels):
    found = v.mapped(voxels).maps[0][0].contraction
    return segment_means(np.array([found.thickening, found.motion_mm]))


def gated(**options):
    return beating.scans(**options)["stress"].voxels


@pytest.fixture(scope="module")
def normal():
    return measured(gated())


def test_a_normal_heart_is_read_as_it_beats(normal):
    thickening, motion_mm = abs(normal - segment_means(true_contraction(beating.heart())))
    assert thickening.mean() < 8
    assert motion_mm.mean() < 1.3
    assert normal[0, 12:].mean() > normal[0, 1:3].mean() + 8


@pytest.mark.parametrize("wall", WALLS)
def test_a_still_wall_is_placed(normal, wall):
    for values, usual in zip(measured(gated(wall=wall, still=True)), normal, strict=True):
        assert values.argmin() + 1 in WALLS[wall][1]
        assert (values / usual).min() < 0.35


def test_a_shadow_does_not_look_still(normal):
    shaded = alterations.dimmed(gated(), v.pose_of(v.mapped(gated())), "anterior", 0.6)
    assert measured(shaded)[0] == pytest.approx(normal[0], abs=10)


@pytest.mark.parametrize(
    ("alter", "points"),
    [
        (lambda counts: np.roll(counts, 3, axis=0), 0.1),  # end-diastole is not first
        (lambda counts: counts * np.float32([1, 1, 2, 1, 1, 1, 0.8, 0.6])[:, None, None, None], 4),
    ],
)
def test_the_order_and_scale_of_the_gates_hardly_matter(normal, alter, points):
    altered = Voxels(alter(gated().counts), gated().affine)
    assert measured(altered)[0] == pytest.approx(normal[0], abs=points)


def test_a_starved_last_gate_is_left_out():
    starved = Voxels(
        gated().counts * np.float32([1] * 7 + [0.05])[:, None, None, None], gated().affine
    )
    assert v.mapped(starved).display.ventricles[0].cine.gates == [*range(7)]
    true = segment_means(true_contraction(beating.heart()))
    assert abs(measured(starved) - true)[0].mean() < 8  # as with all eight


def test_sixteen_gates_and_short_axis_slices_give_the_same(normal):
    pose = v.pose_of(v.mapped(gated()))
    gates = [alterations.short_axis(Voxels(g, gated().affine), pose, 32, 5) for g in gated().counts]
    resliced = Voxels(np.array([gate.counts for gate in gates]), gates[0].affine)
    for voxels in (resliced, gated(gates=16)):
        assert abs(measured(voxels)[0] - normal[0]).mean() < 6


def test_gates_beside_a_summed_series_give_the_same(normal):
    affine = gated().affine.copy()
    affine[:3, 3] += 30
    both = replace(v.volume(gated()), summed=Voxels(gated().counts.sum(axis=0), affine))
    found = map_volumes(v.study(both)).maps[0][0].contraction
    assert segment_means(found.thickening) == pytest.approx(normal[0], abs=0.1)


def test_gates_with_no_beat_are_shown_and_not_measured():
    result = v.mapped(Voxels(gated().counts[[0] * 8], gated().affine))
    cine = result.display.ventricles[0].cine
    assert (result.maps[0][0].contraction, cine.beat, cine.contours) == (None, None, [])
    assert cine.gates == [*range(8)]


def test_the_cines_contours_follow_the_wall():
    view = v.mapped(gated()).display.ventricles[0]
    counts = np.frombuffer(view.cine.counts, np.uint8).reshape(8, 5, view.side, view.side)
    for pictures, lines in zip(counts, view.cine.contours, strict=True):
        for picture, line in zip(pictures, lines, strict=True):
            on_wall = ndimage.map_coordinates(picture, np.transpose(line)[::-1], order=1)
            assert np.median(on_wall) > max(110, 1.5 * np.median(picture))
    relaxed, contracted = (np.array(view.cine.contours[gate][3]) for gate in (0, 3))
    assert (
        contracted[0, 0] > relaxed[0, 0] + 1.5
    )  # the base descends towards the apex, on the right


@pytest.mark.parametrize("seed", range(5))
def test_interpolation_is_scipys_in_every_gate(seed):
    rng = np.random.default_rng(seed)
    affine = np.vstack([rng.normal(0, 3, (3, 4)), [0, 0, 0, 1]])
    counts = rng.random((3, *rng.integers(1, 9, 3)), np.float32)
    points_mm = rng.uniform(-2, 9, (70, 90, 3)) @ affine[:3, :3].T + affine[:3, 3]
    points_mm[0, 0] = 1e12
    index = np.moveaxis(to_index(affine, points_mm), -1, 0)
    wanted = [ndimage.map_coordinates(g, index, order=1, mode="grid-constant") for g in counts]
    np.testing.assert_allclose(sample(Voxels(counts, affine), points_mm), wanted, atol=1e-5)


def test_a_frozen_wall_is_placed_in_patients_anatomy_that_is_made_to_beat(real_data):
    """No real gates are at hand, so each summed volume is squeezed and brightened."""
    for number, path in enumerate(sorted((real_data / "spect").glob("*.dcm"))):
        pose = v.pose_of(v.mapped(whole := patient_volume(path)))
        voxels = crop(whole, np.array(pose.centre_mm), 90)
        offsets = alterations.positions(voxels) - pose.centre_mm
        near = np.clip(3 - np.linalg.norm(offsets, axis=-1) / 25, 0, 1)
        counts = np.float32(
            [
                sample(voxels, pose.centre_mm + offsets * (1 + 0.18 * c * near[..., None]))
                * (1 + 0.4 * c * near)
                for c in beat(8) - 0.45
            ]
        )
        wall = list(WALLS)[number % 4]
        moving = alterations.dimmed(Voxels(counts - counts.mean(0), voxels.affine), pose, wall, 0)
        thickening, _ = measured(Voxels(moving.counts + counts.mean(0), voxels.affine))
        assert thickening.argmin() + 1 in WALLS[wall][1]
        assert thickening.min() < 0.4 * np.median(thickening)
