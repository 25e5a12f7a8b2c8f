"""Random shapes on the polar grid, one for each of n hearts. Arrays broadcast to (n, 23, 20)."""

from functools import cache

import numpy as np
from numpy.random import Generator

from myopolar.domain.anatomy import NODES, RINGS, SECTORS
from myopolar.domain.study import Floats
from myopolar.imaging.grid import RING_RADII, SECTOR_ANGLES_DEG, blur, turn_deg
from myopolar.imaging.segments import Flags

RADIUS = RING_RADII[:, None]
ANGLE_DEG = SECTOR_ANGLES_DEG[None, :]

soften = blur(rings=1.5, sectors=0.8)


def _wall() -> Floats:
    """(3, 23, 20) points of a ventricle of unit radius: a hemisphere on a cylinder."""
    along = RADIUS * 2.9
    polar = np.minimum(along, np.pi / 2)
    angle = np.radians(ANGLE_DEG)
    height = 1 - np.cos(polar) + along - polar
    return np.stack(
        np.broadcast_arrays(np.sin(polar) * np.cos(angle), np.sin(polar) * np.sin(angle), height)
    )


_POINTS = _wall().reshape(3, NODES).T
_DISTANCES = np.linalg.norm(_POINTS[:, None] - _POINTS, axis=-1)


@cache
def _modes(length: float) -> Floats:
    variances, modes = np.linalg.eigh(np.exp(-0.5 * (_DISTANCES / length) ** 2))
    kept = variances > 0.01
    # The symmetric root is the same whichever eigenvectors a linear algebra library picks.
    root: Floats = (modes[:, kept] * np.sqrt(variances[kept])) @ modes[:, kept].T
    return root.astype(np.float32)


class Draw:
    """Random numbers and shapes for n hearts."""

    def __init__(self, rng: Generator, n: int) -> None:
        self.rng, self.n = rng, n

    def uniform(self, low: Floats | float, high: Floats | float) -> Floats:
        return self.rng.uniform(low, high, (self.n, 1, 1))

    def normal(self, mean: Floats | float, sd: float) -> Floats:
        return self.rng.normal(mean, sd, (self.n, 1, 1))

    def skewed(self, high: Floats | float) -> Floats:
        """From 0 to `high`, a third of it on average."""
        return high * self.rng.beta(1, 2, (self.n, 1, 1))

    def chance(self, probability: Floats | float) -> Flags:
        return self.uniform(0, 1) < probability

    def white(self) -> Floats:
        return self.rng.standard_normal((self.n, RINGS, SECTORS), np.float32)

    def smooth(self, length: float) -> Floats:
        """A field of unit variance, correlated over `length` ventricular radii."""
        return (self.white().reshape(-1, NODES) @ _modes(length)).reshape(-1, RINGS, SECTORS)


def distance_from(radius: Floats, angle_deg: Floats) -> Floats:
    """Through the ventricle, in its radii, from the node nearest to a place on the map."""
    ring = np.clip(radius * RINGS, 0, RINGS - 1).astype(int)
    sector = np.rint(angle_deg * SECTORS / 360).astype(int) % SECTORS
    distances: Floats = _DISTANCES[(ring * SECTORS + sector).ravel()].reshape(-1, RINGS, SECTORS)
    return distances


def bell(distance: Floats, width: Floats | float) -> Floats:
    """1 at no distance."""
    return np.exp(-0.5 * (distance / width) ** 2)


def wall(angle_deg: Floats, width_deg: Floats) -> Floats:
    """A bell round the ventricle, which fades towards the apex, where all walls meet."""
    return bell(turn_deg(ANGLE_DEG, angle_deg), width_deg) * np.minimum(RADIUS / 0.35, 1)


def ramp(start: Floats) -> Floats:
    """0 from the apex out to the radius `start`, rising to 1 at the base."""
    return np.clip((RADIUS - start) / (1 - start), 0, 1)


def misregistered(draw: Draw, maps: Floats) -> Floats:
    """Turned a little about the long axis, and sampled a little more or less far along it."""
    rings = np.clip((np.arange(RINGS)[:, None] + 0.5) * draw.normal(1, 0.03) - 0.5, 0, RINGS - 1)
    radial = np.maximum(1 - np.abs(rings - np.arange(RINGS)), 0)
    apart_deg = turn_deg(ANGLE_DEG.T + draw.normal(0, 4), ANGLE_DEG)
    moved: Floats = radial @ maps @ np.maximum(1 - np.abs(apart_deg) * SECTORS / 360, 0)
    return moved
