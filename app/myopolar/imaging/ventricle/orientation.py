"""Whether the anatomy agrees with the orientation that the file states."""

import numpy as np

from myopolar.domain.study import Voxels
from myopolar.imaging.ventricle.frame import axis_angles_deg
from myopolar.imaging.ventricle.interpolation import sample
from myopolar.imaging.ventricle.wall import Wall

_LEFTWARD_DEG = (-18, 108)
_DOWNWARD_DEG = (-38, 70)
_LONGEST_SEPTUM = -0.08  # of the valve's tilt; a septum is normally the shortest wall
_CLEAR_OF_WALL_MM = 18.0
_HOTTER = 0.15  # of good wall
_FEWEST_PAIRS = 100
_HOTTER_ABOVE, _FAR_HOTTER_ABOVE = 0.06, 0.1
_UPWARD_DEG = 5

# From the ventricle's centre, places above it whose mirror images lie in the liver and gut.
_ABOVE_MM = np.mgrid[-90:61:10, -50:61:10, 20:91:10].reshape(3, -1).T
_ABOVE_MM = _ABOVE_MM[np.linalg.norm(_ABOVE_MM, axis=1) < 100]


def contradiction(voxels: Voxels, wall: Wall, level: float) -> str | None:
    """What cannot be so in a patient who lies as the file says. `level` is good wall's counts."""
    left, down = axis_angles_deg(wall.frame.axis)
    if not (
        _LEFTWARD_DEG[0] < left < _LEFTWARD_DEG[1] and _DOWNWARD_DEG[0] < down < _DOWNWARD_DEG[1]
    ):
        return "the ventricle points in an unusual direction"
    if left < 0 and has_long_septum(wall):
        return "the apex points right and the septum is the longest wall, as if mirrored"
    if down < -_UPWARD_DEG and _top_heaviness(voxels, wall, level) > _FAR_HOTTER_ABOVE:
        return "the apex points up and the liver and gut lie above the heart, as if upside down"
    return None


def suspicion(voxels: Voxels, wall: Wall, level: float) -> str | None:
    """One sign of a wrong orientation, which disease or build could also explain."""
    if has_long_septum(wall):
        return "the septum is longer than the lateral wall, as if mirrored"
    if _top_heaviness(voxels, wall, level) > _HOTTER_ABOVE:
        return "more activity lies above the heart than below it, as if upside down"
    return None


def has_long_septum(wall: Wall) -> bool:
    """Whether the valve plane leans the way that it does in a mirror."""
    return bool(wall.tilt[1] < _LONGEST_SEPTUM)


def _top_heaviness(voxels: Voxels, wall: Wall, level: float) -> float:
    """The share of places that are hotter than their image below, less the share colder."""
    pairs_mm = wall.frame.centre_mm + np.stack([_ABOVE_MM, _ABOVE_MM * [1, 1, -1]])
    heart_mm = np.array([wall.radius_mm, wall.radius_mm, wall.mid_mm[0].mean()]) + _CLEAR_OF_WALL_MM
    outside = np.linalg.norm(wall.frame.to_local(pairs_mm) / heart_mm, axis=-1) > 1
    counts = sample(voxels, pairs_mm)
    above, below = counts[:, (outside & (counts > 0)).all(axis=0)]
    if len(above) < _FEWEST_PAIRS:
        return 0
    return float(np.mean(np.sign(above - below) * (np.abs(above - below) > _HOTTER * level)))
