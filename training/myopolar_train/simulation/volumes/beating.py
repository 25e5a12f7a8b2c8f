"""Gated scans with the faults of real ones, and the truth about each segment's contraction."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from myopolar.domain.acquisition import Phase
from myopolar.domain.anatomy import SECTORS
from myopolar.domain.study import Floats
from myopolar.imaging.grid import RING_RADII
from myopolar.imaging.ventricle.rays import directions
from myopolar.imaging.ventricle.sampling import BASAL_MARGIN, outward
from myopolar.imaging.ventricle.wall import Wall
from myopolar_train.simulation.volumes.camera import Camera
from myopolar_train.simulation.volumes.defects import Defect, loss
from myopolar_train.simulation.volumes.heart import SIDE, Heart
from myopolar_train.simulation.volumes.scan import Scan, beat, scan

# The middle of each wall, and the segments that lie well inside `patch` there.
WALLS = {
    "anterior": ((0.6, 0.0), (1, 7, 13)),
    "septal": ((0.6, 90.0), (2, 3, 8, 9, 14)),
    "inferior": ((0.6, 180.0), (4, 10, 15)),
    "lateral": ((0.6, 270.0), (5, 6, 11, 12, 16)),
    "apical": ((0.0, 0.0), (13, 14, 15, 16, 17)),
}


def patch(wall: str, depth: float = 1) -> Defect:
    """A fixed defect over one of `WALLS`."""
    (radius, angle_deg), _ = WALLS[wall]
    return Defect(radius, angle_deg, along=0.5, across=0.5, depth=depth, scar=1)


def stilled(heart: Heart, where: Defect) -> Heart:
    """The same heart and uptake, but the wall here loses the share `depth` of its contraction."""
    still = loss((where,), "stress", heart.radii, np.arange(SIDE) * 360 / SIDE)
    return replace(heart, shortening=heart.shortening * (1 - still))


def swinging(rng: np.random.Generator, heart: Heart) -> Heart:
    """A heart swings forward as it contracts, and far more after surgery. That is no thickening."""
    swing_mm = rng.normal([0.3, 0.7], 1) + (rng.random() < 0.1) * rng.normal([1.5, 3.5], 1)
    return replace(heart, swing_mm=tuple(swing_mm.tolist()))


def gated_scan(
    rng: np.random.Generator, heart: Heart, camera: Camera, gates: int, phase: Phase = "rest"
) -> Scan:
    """Systole lasts longer or shorter, may not follow the first gate, and short beats are lost."""
    contractions = beat(gates, systole=rng.uniform(0.32, 0.48))
    late = rng.integers(gates) if rng.random() < 0.3 else 0
    shares = np.ones(gates)
    if rng.random() < 0.3:
        shares = np.interp(np.arange(gates), [0.65 * gates, gates - 1], [1, rng.uniform(0.2, 0.8)])
    return scan(rng, heart, camera, phase, np.roll(contractions, late), shares=shares)


def true_contraction(heart: Heart, radii: Floats = RING_RADII) -> Floats:
    """(2, rings, 20): thickening in per cent, and the inward motion of the endocardium in mm."""
    relaxed = heart.diastole
    nodes = relaxed.meridians(radii, BASAL_MARGIN * relaxed.length_mm)
    latitude = np.arccos(nodes[..., 2] / np.linalg.norm(nodes, axis=-1)) * SIDE / np.pi
    sectors = np.rint(np.arange(SECTORS) * SIDE / SECTORS).astype(int)
    rays = np.minimum(latitude.astype(int), SIDE - 1)[:, sectors], sectors
    (inner, normals, before), (moved, _, after) = (
        _surfaces(heart.wall(contraction), rays) for contraction in (0, 1)
    )
    inward_mm = ((inner - moved) * normals).sum(axis=-1)
    return np.array([100 * (after / before - 1), inward_mm])


def _surfaces(wall: Wall, rays: tuple[NDArray[np.intp], ...]) -> tuple[Floats, Floats, Floats]:
    """On these rays: the endocardium, the outward normal, and the thickness along it."""
    unit = directions(SIDE, SIDE)
    normals = outward(wall.mid_mm[..., None] * unit)
    outer_mm = np.cbrt(2 * wall.mid_mm**3 - wall.inner_mm**3)
    thickness_mm = (outer_mm - wall.inner_mm) * (normals * unit).sum(axis=-1)
    inner = wall.frame.to_patient(wall.inner_mm[..., None] * unit)
    return inner[rays], normals[rays] @ wall.frame.axes, thickness_mm[rays]
