"""Changes to a volume whose right effect is known, made without the fit's own geometry."""

import numpy as np
from scipy import ndimage

from myopolar.domain.acquisition import Pose
from myopolar.domain.study import Floats, Voxels


def walls(axis: Floats) -> dict[str, Floats]:
    """Which way each wall lies from the long axis, in patient coordinates."""
    head = np.array([0, 0, 1]) - axis[2] * axis
    left = np.array([-axis[1], axis[0], 0])
    head, left = head / np.linalg.norm(head), left / np.linalg.norm(left)
    return {"anterior": head, "septal": -left, "inferior": -head, "lateral": left}


def positions(voxels: Voxels) -> Floats:
    """Every voxel's patient coordinates."""
    index = np.moveaxis(np.indices(voxels.counts.shape[-3:]), 0, -1)
    points_mm: Floats = index @ voxels.affine[:3, :3].T + voxels.affine[:3, 3]
    return points_mm


def dimmed(voxels: Voxels, pose: Pose, wall: str, share: float, wedge_deg: float = 100) -> Voxels:
    """Keep `share` of the counts in a wedge of the heart."""
    offset, axis = positions(voxels) - np.array(pose.centre_mm), np.array(pose.axis)
    across = offset - (offset @ axis)[..., None] * axis
    cosine = across @ walls(axis)[wall] / (np.linalg.norm(across, axis=-1) + 1e-9)
    wedge = (cosine > np.cos(np.radians(wedge_deg / 2))) & (np.linalg.norm(offset, axis=-1) < 75)
    return Voxels(np.where(wedge, share * voxels.counts, voxels.counts), voxels.affine)


def infarcted(voxels: Voxels, pose: Pose, wall: str) -> tuple[Voxels, Voxels]:
    """A third of the wall lost from base to apex: cut out sharply, and faded to the background."""
    sharp = dimmed(voxels, pose, wall, share=0.1, wedge_deg=120)
    near = np.linalg.norm(positions(voxels) - pose.centre_mm, axis=-1) < 75
    background = np.minimum(voxels.counts, np.quantile(voxels.counts[near], 0.3))
    faded = ndimage.gaussian_filter(np.maximum(sharp.counts, background), 0.8)
    return sharp, Voxels(faded, voxels.affine)


def reversed_slices(voxels: Voxels) -> Voxels:
    """The same counts, stored last slice first."""
    flip = np.diag([-1.0, 1, 1, 1])
    flip[0, 3] = len(voxels.counts) - 1
    return Voxels(voxels.counts[::-1], voxels.affine @ flip)


def flipped(voxels: Voxels, axes: str) -> Voxels:
    """The same counts under a header that has some of "xyz" the wrong way round."""
    signs = [-1 if axis in axes else 1 for axis in "xyz"]
    return Voxels(voxels.counts, np.diag([*signs, 1]) @ voxels.affine)


def swapped_axes(voxels: Voxels) -> Voxels:
    """The same counts, stored as sagittal slices."""
    return Voxels(voxels.counts.transpose(2, 0, 1), voxels.affine[:, [2, 0, 1, 3]])


def short_axis(voxels: Voxels, pose: Pose, side: int, voxel_mm: float) -> Voxels:
    """Resliced and cropped as a workstation would, and zero outside a ball."""
    axis, affine = np.array(pose.axis), np.eye(4)
    affine[:3, :3] = np.array([-axis, walls(axis)["inferior"], walls(axis)["lateral"]]).T * voxel_mm
    affine[:3, 3] = 5 * axis + pose.centre_mm - affine[:3, :3].sum(axis=1) * (side - 1) / 2
    to_old = np.linalg.inv(voxels.affine) @ affine
    counts = ndimage.affine_transform(voxels.counts, to_old, output_shape=(side,) * 3, order=1)
    ball = np.linalg.norm(np.indices(counts.shape) - (side - 1) / 2, axis=0) < side / 2
    return Voxels(counts * ball, affine)
