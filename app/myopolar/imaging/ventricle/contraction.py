"""How much each part of the wall thickens and moves between end-diastole and end-systole.

Blur hides the thickness of the wall, but leaves two signs of a change in it. A thicker wall is
brighter. And muscle keeps its volume, so it thickens as its area shrinks. Each is too noisy alone,
so a small network weighs them. Training and serving both come through `signs`.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from myopolar.domain.acquisition import Layout
from myopolar.domain.study import Contraction, Floats, Voxels
from myopolar.imaging.grid import resample
from myopolar.imaging.ventricle.function import MOMENTS, Beat, Gates
from myopolar.imaging.ventricle.interpolation import sample
from myopolar.imaging.ventricle.sampling import BASAL_MARGIN, outward

RADII = (np.arange(12) + 0.5) / 12  # of the bull's-eye: gates are too noisy for more rings

_ACROSS_MM = np.array([-16.0, -11, -7, -3.5, 0, 3.5, 7, 11, 16])  # outwards from the mid-wall
_WALL = slice(3, 6)
SIGNS = 2 * len(_ACROSS_MM) + 7

# From (SIGNS, 12, 20) to (3, 12, 20): thickening, inward motion, and the error of the first.
ContractionNetwork = Callable[[Floats], Floats]


@dataclass(frozen=True, slots=True, eq=False)
class Path:
    """Where points of the mid-wall go. Each keeps its share of the way from apex to valve."""

    beat: Beat
    ends_mm: Floats  # (2, points, sectors, 3): at end-diastole and end-systole, in the patient

    @classmethod
    def of(cls, beat: Beat, fractions: Floats, margin: float = 0) -> "Path":
        """Every moment that was read has a part in both ends, which halves their noise."""
        read = [
            w.frame.to_patient(w.meridians(fractions, margin * w.length_mm)) for w in beat.walls
        ]
        return cls(beat, np.tensordot(np.linalg.pinv(_blend(beat, MOMENTS)), np.array(read), 1))

    def at(self, times: Floats) -> Floats:
        """(times, points, sectors, 3) at these shares of the cycle."""
        return np.tensordot(_blend(self.beat, times), self.ends_mm, 1)


def _blend(beat: Beat, times: Floats) -> Floats:
    """(times, 2): the shares of end-diastole and of end-systole that give the cavity's volume."""
    edv_ml, esv_ml = beat.function.edv_ml, beat.function.esv_ml
    contracted = (edv_ml - beat.volumes_ml(times)) / (edv_ml - esv_ml)
    return np.column_stack([1 - contracted, contracted])


def measure_contraction(gates: Gates, beat: Beat, network: ContractionNetwork) -> Contraction:
    """On the working grid."""
    tables = network(signs(gates, beat))
    return Contraction(*(resample(table, Layout()).round(2) for table in tables))


def signs(gates: Gates, beat: Beat) -> Floats:
    """(SIGNS, 12, 20): the counts across the moving wall, and its movement. Each is of order 1."""
    path = Path.of(beat, RADII, BASAL_MARGIN)
    middle_mm, moved_mm = path.ends_mm.mean(axis=0), path.ends_mm[1] - path.ends_mm[0]
    normals = outward(middle_mm)
    along = np.gradient(path.ends_mm, axis=1)
    around = np.roll(path.ends_mm, -1, axis=2) - np.roll(path.ends_mm, 1, axis=2)
    relaxed, contracted = np.linalg.norm(np.cross(along, around), axis=-1) + 1
    frame, function = beat.walls[0].frame, beat.function
    geometry = np.broadcast_arrays(
        (moved_mm * normals).sum(axis=-1) / -3,
        moved_mm @ frame.axis / 4,
        4 * np.log(relaxed / contracted),
        np.linalg.norm(frame.to_local(middle_mm)[..., :2], axis=-1) / 20,
        function.ef / 30,
        np.log(function.edv_ml / 100),
    )
    return np.concatenate([_count_signs(gates, path, normals), geometry])


def _count_signs(gates: Gates, path: Path, normals: Floats) -> Floats:
    """The mean profile, its rise in systole, and the noise of that rise.

    All are shares of the wall's own counts, so that a shadow on it changes nothing but the noise.
    """
    across_mm = _ACROSS_MM[:, None, None, None] * normals
    counts = np.array(
        [
            sample(Voxels(gate, gates.voxels.affine), nodes_mm + across_mm)
            for gate, nodes_mm in zip(gates.voxels.counts, path.at(gates.times), strict=True)
        ]
    )
    blend, weights = _blend(path.beat, gates.times), np.sqrt(gates.shares)
    to_ends = np.linalg.pinv(blend * weights[:, None]) * weights
    relaxed, contracted = ends = np.tensordot(to_ends, counts, 1)
    unexplained = (counts - np.tensordot(blend, ends, 1))[:, _WALL].mean(axis=1)
    noise = unexplained.std(axis=0, ddof=2) * np.linalg.norm(to_ends[1] - to_ends[0])
    mean = counts.mean(axis=0)
    wall = mean[_WALL].mean(axis=0)
    found = np.concatenate([mean, 4 * (contracted - relaxed), 6 * noise[None]])
    shares: Floats = found / (wall + 0.15 * np.quantile(wall, 0.8) + 1e-9)
    return shares.clip(-5, 5)
