"""Counts as a function of position, whatever grid they were stored on."""

import itertools

import numpy as np
from scipy import ndimage

from myopolar.domain.study import Floats, Voxels

FWHM_PER_SIGMA = 2.3548
FINEST_MM = 3.0  # finer grids, as in PET, hold noise rather than more of the wall
_AT_ONCE = 5040  # points: more would outgrow the processor's cache


def spacing_mm(affine: Floats) -> Floats:
    """The size of a voxel along each axis of its array."""
    spacing: Floats = np.linalg.norm(affine[:3, :3], axis=0)
    return spacing


def to_index(affine: Floats, points_mm: Floats) -> Floats:
    """Patient coordinates (..., 3) to fractional array indices (..., 3)."""
    return (points_mm - affine[:3, 3]) @ np.linalg.inv(affine[:3, :3]).T


def sample(voxels: Voxels, points_mm: Floats) -> Floats:
    """Interpolate linearly at (..., 3) patient coordinates, in every gate.

    Outside the volume there are no counts. SciPy gives the same numbers in twice the time.
    """
    counts, to_voxels = np.ascontiguousarray(voxels.counts), np.linalg.inv(voxels.affine)[:3]
    points = points_mm.reshape(-1, 3)
    parts = [
        _linear(counts, to_voxels[:, :3] @ points[at : at + _AT_ONCE].T + to_voxels[:, 3:])
        for at in range(0, len(points), _AT_ONCE)
    ]
    found: Floats = np.maximum(np.concatenate(parts, axis=-1), 0)
    return found.reshape(*counts.shape[:-3], *points_mm.shape[:-1])


def _linear(counts: Floats, index: Floats) -> Floats:
    """At (3, points) fractional indices."""
    shape = np.array(counts.shape[-3:], np.int32)[:, None]
    index = np.minimum(np.maximum(index.astype(np.float32), -1), shape.astype(np.float32))
    floor = np.floor(index)
    sides = floor.astype(np.int32) + np.arange(2, dtype=np.int32)[:, None, None]  # (2, 3, points)
    inside = np.minimum(np.maximum(sides, 0), shape - 1)
    beyond = index - floor
    weights = np.array([1 - beyond, beyond]) * (inside == sides)
    rows = (inside[:, None, 0] * shape[1] + inside[:, 1]) * shape[2]
    corners = rows[:, :, None] + inside[:, 2]  # (2, 2, 2, points)
    found: Floats = counts.reshape(*counts.shape[:-3], -1).take(corners, axis=-1)
    for axis in (2, 1, 0):
        found = found[..., 0, :] * weights[0, axis] + found[..., 1, :] * weights[1, axis]
    return found


def sample_cubic(voxels: Voxels, points_mm: Floats) -> Floats:
    """As `sample`, in one volume, without dimming a wall that passes between coarse voxels."""
    index = np.moveaxis(to_index(voxels.affine, points_mm), -1, 0)
    counts: Floats = ndimage.map_coordinates(voxels.counts, index, order=3, mode="grid-constant")
    return np.maximum(counts, 0)


def box(
    affine: Floats, shape: tuple[int, ...], centre_mm: Floats, reach_mm: float
) -> tuple[slice, ...]:
    """The part of an array that holds everything within `reach_mm` of a point."""
    middle, reach = to_index(affine, centre_mm), reach_mm / spacing_mm(affine)
    first = np.clip(np.floor(middle - reach), 0, np.subtract(shape, 1)).astype(int)
    last = np.clip(np.ceil(middle + reach) + 1, first + 1, shape).astype(int)
    return tuple(itertools.starmap(slice, zip(first, last, strict=True)))


def crop(voxels: Voxels, centre_mm: Floats, reach_mm: float) -> Voxels:
    """A view of the neighbourhood of a point, in every gate."""
    part = box(voxels.affine, voxels.counts.shape[-3:], centre_mm, reach_mm)
    affine = voxels.affine.astype(float)
    affine[:, 3] = affine @ [*(side.start for side in part), 1]
    return Voxels(voxels.counts[..., part[0], part[1], part[2]], affine)


def regrid(voxels: Voxels, step_mm: Floats, sigma_mm: Floats) -> Voxels:
    """Blur and resample along the array's own axes, about its middle, in every gate."""
    counts, to_old = voxels.counts, np.eye(4)
    for axis, old_mm in enumerate(spacing_mm(voxels.affine)):
        size, stride = counts.shape[-3], step_mm[axis] / old_mm
        steps = np.arange(int((size - 1) / stride + 1e-6) + 1) * stride
        steps += (size - 1 - steps[-1]) / 2
        distance = np.abs(steps[:, None] - np.arange(size)) * old_mm / sigma_mm[axis]
        distance -= distance.min(axis=1, keepdims=True) * (sigma_mm[axis] < old_mm / 4)
        # Cutting the tails keeps denormal numbers, which are slow, out of the product.
        weights = np.where(distance < 4, np.exp(-(distance**2) / 2), 0)
        weights /= weights.sum(axis=1, keepdims=True)
        rows = counts.reshape(*counts.shape[:-2], -1).swapaxes(-1, -2)
        turned = rows @ weights.T.astype(np.float32)  # the first axis comes back last
        counts = turned.reshape(*counts.shape[:-3], *counts.shape[-2:], len(steps))
        to_old[axis, axis], to_old[axis, 3] = stride, steps[0]
    return Voxels(counts, voxels.affine @ to_old)


def coarsened(voxels: Voxels) -> Voxels:
    """The same counts on voxels no finer than `FINEST_MM`."""
    spacing = spacing_mm(voxels.affine)
    if spacing.min() > 0.9 * FINEST_MM:
        return voxels
    fine = spacing < FINEST_MM
    return regrid(voxels, np.maximum(spacing, FINEST_MM), np.where(fine, FINEST_MM / 2, 0.1))
