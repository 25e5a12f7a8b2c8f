"""Volumes for tests, drawn without the product's own geometry."""

import numpy as np
from scipy import ndimage

from benchmarks.accuracy.ventricle import phantoms
from benchmarks.accuracy.ventricle.alterations import positions
from myopolar.domain.acquisition import Acquisition, Pose
from myopolar.domain.patient import StudyIdentity
from myopolar.domain.study import Study, Volume, Voxels
from myopolar.imaging.segments import segment_means
from myopolar.inference.perfusion.volumes import map_volumes

AXIS = np.array([0.64, -0.72, -0.27]) / np.linalg.norm([0.64, -0.72, -0.27])
CENTRE_MM = np.array([20.0, -10, 5])


def filled(draw, side=48, voxel_mm=4.5, blur_mm=5.5):
    """Blurred counts from a function of the offset from CENTRE_MM."""
    affine = np.eye(4)
    affine[:3, :3] = np.array([[0, 0, 1], [0, 1, 0], [1, 0, 0]]) * voxel_mm
    affine[:3, 3] = -side * voxel_mm / 2
    counts = draw(positions(Voxels(np.empty((side,) * 3), affine)) - CENTRE_MM)
    counts = ndimage.gaussian_filter(counts.astype(np.float32), blur_mm / voxel_mm)
    return Voxels(counts, affine)


def cup(axis=AXIS, radius_mm=27, thickness_mm=10, **grid):
    """An ellipsoidal shell, cut square 0.9 of its radius behind its centre."""

    def draw(offset):
        along = offset @ axis
        across = np.linalg.norm(offset - along[..., None] * axis, axis=-1)

        def inside(more):
            reach = np.hypot(along / (1.9 * radius_mm + more), across / (radius_mm + more))
            return np.clip(0.5 + (1 - reach) * radius_mm / 4, 0, 1)

        wall = inside(thickness_mm / 2) - inside(-thickness_mm / 2)
        return 5 + 100 * wall * (along > -0.9 * radius_mm)

    return filled(draw, **grid)


def study(*volumes):
    return Study(StudyIdentity(), volumes=volumes)


def volume(voxels, phase="stress", pose=None, **conditions):
    summed, gated = (None, voxels) if voxels.counts.ndim == 4 else (voxels, None)
    return Volume(Acquisition(phase=phase, **conditions), summed, gated, pose)


def mapped(voxels, **options):
    return map_volumes(study(volume(voxels, **options)))


def segments(result, index=0):
    assert not result.failures
    values = result.maps[index][0].values
    return 100 * segment_means(values / values.max())


def pose_of(result):
    assert not result.failures
    return result.maps[0][1].pose


def true_pose(axis=AXIS, base_mm=0.9 * 27):
    return Pose(centre_mm=CENTRE_MM.tolist(), axis=axis.tolist(), base_mm=base_mm)


def pose_errors(result, true):
    return np.abs(phantoms.pose_errors(pose_of(result), true))
