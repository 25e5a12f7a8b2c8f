"""The polar map: maximum counts across the wall at every node."""

from dataclasses import dataclass

import numpy as np

from myopolar.domain.study import Floats, Voxels
from myopolar.imaging.grid import RING_RADII
from myopolar.imaging.ventricle.interpolation import crop, sample_cubic
from myopolar.imaging.ventricle.wall import Wall

# Muscle fades out towards the valve plane, so the map stops this share of the length before it.
BASAL_MARGIN = 0.18

_ACROSS_MM = np.array([-12.0, -6, -4, -2, 0, 2, 4, 6, 12, 18])  # outwards from the mid-wall
_CAVITY, _WALL, _MIDDLE, _EDGE, _BESIDE, _BEYOND = 0, slice(1, 8), 4, 7, 8, 9


@dataclass(frozen=True, slots=True, eq=False)
class Samples:
    """Counts along the wall's normal at each of the (23, 20) nodes."""

    nodes_mm: Floats  # (23, 20, 3), in patient coordinates
    normals: Floats
    across: Floats  # (depths, 23, 20)

    @property
    def level(self) -> float:
        """The counts of well-perfused wall."""
        return float(np.quantile(self.across[_MIDDLE], 0.8))

    @property
    def ridge(self) -> Floats:
        """How far the wall stands above its two sides."""
        ridge: Floats = self.across[_MIDDLE] - self.across[[_CAVITY, _BESIDE]].mean(axis=0)
        return ridge

    @property
    def overshadowed(self) -> Floats:
        """1 where something at least as hot as good wall lies just outside, else 0."""
        outside: Floats = self.across[[_BESIDE, _BEYOND]].max(axis=0)
        return (outside > self.level).astype(float)

    @property
    def uptake(self) -> Floats:
        """The polar map."""
        middle, peak = self.across[_MIDDLE], self.across[_WALL].max(axis=0)
        # Counts that go on rising outwards belong to the gut or liver, not to the wall.
        rise = (self.across[_BESIDE] - self.across[_EDGE]) / (0.1 * self.level + 1e-30)
        uptake: Floats = peak + np.clip(rise + 1, 0, 1) * (middle - peak)
        # Nor may their spill set the maximum, which would make all the rest look poor.
        clear = uptake[self.overshadowed == 0]
        return np.minimum(uptake, clear.max()) if clear.size else uptake


def sample_wall(voxels: Voxels, wall: Wall) -> Samples:
    """Sample at equal steps along the wall from the apex to the valve plane."""
    nodes_mm = wall.frame.to_patient(wall.meridians(RING_RADII, BASAL_MARGIN * wall.length_mm))
    normals = outward(nodes_mm)
    near = crop(voxels, wall.frame.centre_mm, float(wall.mid_mm.max()) + 35)
    across = sample_cubic(near, nodes_mm + _ACROSS_MM[:, None, None, None] * normals)
    return Samples(nodes_mm, normals, across.astype(float))


def outward(nodes_mm: Floats) -> Floats:
    """The unit normals of a (rings, sectors, 3) surface."""
    around = np.roll(nodes_mm, -1, axis=1) - np.roll(nodes_mm, 1, axis=1)
    normals = np.cross(np.gradient(nodes_mm, axis=0), around)
    unit: Floats = normals / (np.linalg.norm(normals, axis=-1, keepdims=True) + 1e-12)
    return unit
