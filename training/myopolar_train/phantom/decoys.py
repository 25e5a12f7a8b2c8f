"""Volumes with no heart in them, which must not be taken for one."""

import numpy as np

from myopolar.domain.study import Floats, Voxels
from myopolar.imaging.ventricle.interpolation import regrid

_SIDE = 40
_VOXEL_MM = 5.0


def decoy(rng: np.random.Generator) -> Voxels:
    """Lumpy noise, alone or behind a ball, a closed shell or a long tube."""
    counts = rng.random((_SIDE,) * 3) ** np.exp(rng.uniform(0, 5.5))
    if rng.random() < 0.35:
        counts = _shape(rng) + rng.uniform(0, 0.25) * counts / counts.mean()
    voxels = Voxels(counts.astype(np.float32), np.diag([*[_VOXEL_MM] * 3, 1]))
    blurred = regrid(voxels, np.full(3, _VOXEL_MM), np.full(3, rng.uniform(3, 10))).counts
    floor = rng.choice([0, rng.uniform(0, 0.8)]) * np.median(blurred)
    return Voxels(np.maximum(blurred - floor, 0).astype(np.float32), voxels.affine)


def _shape(rng: np.random.Generator) -> Floats:
    offsets_mm = (np.moveaxis(np.indices((_SIDE,) * 3), 0, -1) - _SIDE / 2) * _VOXEL_MM
    turn, _ = np.linalg.qr(rng.normal(size=(3, 3)))
    stretch = [1, rng.uniform(0.85, 1), rng.choice([0, rng.uniform(0.6, 1)])]
    outside_mm = np.linalg.norm(offsets_mm @ turn * stretch, axis=-1) - rng.uniform(20, 55)
    thickness_mm = rng.uniform(8, 16) if rng.random() < 0.7 else np.inf
    inside: Floats = ((outside_mm < 0) & (outside_mm > -thickness_mm)).astype(float)
    return inside
