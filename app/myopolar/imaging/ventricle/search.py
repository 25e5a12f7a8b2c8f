"""Where a ventricle might be: thin bright sheets vote for the points that they curve round."""

import numpy as np
from scipy import ndimage

from myopolar.domain.study import Floats, Voxels
from myopolar.imaging.ventricle.interpolation import regrid, spacing_mm

_STEP_MM = 6.0
_VOTERS = 6000
_RADII_MM = np.array([8.0, 14, 20, 26, 32, 38, 44])
_APART_MM = 24.0


def candidates(voxels: Voxels, most: int) -> Floats:
    """(at most `most`, 3) likely centres in patient coordinates, the likeliest first."""
    sigma_mm = np.maximum(4.5, spacing_mm(voxels.affine) * 0.6)
    coarse = regrid(voxels, np.full(3, _STEP_MM), sigma_mm)
    counts = np.maximum(coarse.counts, 0)
    if min(counts.shape) < 5 or not counts.any():
        return np.empty((0, 3))
    places, normals, strengths = _sheets(counts)
    reach = np.concatenate([_RADII_MM, -_RADII_MM])[:, None, None] / _STEP_MM
    targets = np.rint(places + reach * normals).astype(int)
    inside = ((targets >= 0) & (targets < counts.shape)).all(axis=-1)
    votes = np.bincount(
        np.ravel_multi_index(tuple(targets[inside].T), counts.shape),
        np.broadcast_to(strengths, inside.shape)[inside],
        counts.size,
    )
    tally = Voxels(votes.reshape(counts.shape).astype(np.float32), coarse.affine)
    peaks = _peaks(regrid(tally, np.full(3, _STEP_MM), np.full(3, 7.0)).counts, most)
    return peaks @ coarse.affine[:3, :3].T + coarse.affine[:3, 3]


def _sheets(counts: Floats) -> tuple[Floats, Floats, Floats]:
    """The voxels most like a wall, with their normals and how much each one's vote counts."""
    # Contrast rather than brightness decides, so a hot gut or rim cannot outvote the heart.
    bright = counts[counts > counts.mean()]
    level = np.quantile(bright, 0.9) if bright.size else counts.max()
    scale = counts + level / 3
    ridge = (-ndimage.laplace(counts) / scale)[1:-1, 1:-1, 1:-1]
    keep = min(_VOTERS, ridge.size - 1)
    floor = max(np.partition(ridge, -keep, axis=None)[-keep], 0.02)
    places = np.argwhere(ridge > floor) + 1

    def at(offset: Floats) -> Floats:
        shifted: Floats = counts[tuple((places + offset).T)]
        return shifted

    unit = np.eye(3, dtype=int)
    hessian = np.empty((len(places), 3, 3))
    for i, a in enumerate(unit):
        hessian[:, i, i] = at(a) + at(-a) - 2 * at(0 * a)
        for j, b in enumerate(unit[:i]):
            hessian[:, i, j] = (at(a + b) + at(-a - b) - at(a - b) - at(b - a)) / 4
    curvatures, vectors = np.linalg.eigh(hessian, UPLO="L")
    flatness = (0.7 * np.abs(curvatures[:, 1]) + curvatures[:, 0]) / -scale[tuple(places.T)]
    return places.astype(float), vectors[:, :, 0], np.clip(flatness, 0, 0.25)


def _peaks(tally: Floats, most: int) -> Floats:
    reach = int(_APART_MM / _STEP_MM)
    peaks: list[tuple[np.intp, ...]] = []
    while len(peaks) < most and tally.max() > 0:
        peak = np.unravel_index(tally.argmax(), tally.shape)
        tally[tuple(slice(max(int(i) - reach, 0), i + reach + 1) for i in peak)] = 0
        peaks.append(peak)
    return np.array(peaks, dtype=float).reshape(-1, 3)
