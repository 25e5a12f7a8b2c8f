"""The reoriented cube that is kept for display."""

import numpy as np

from myopolar.domain.acquisition import Acquisition
from myopolar.domain.display import VentricleView
from myopolar.domain.study import Voxels
from myopolar.imaging.ventricle.interpolation import sample
from myopolar.imaging.ventricle.wall import Wall

_RINGS = np.linspace(0, 1, 25)
SIDE = 48
SEARCH_VOXEL_MM = 6.0  # a failed fit shows most of the chest, so that the heart can be pointed out


def voxel_mm_for(walls: list[Wall]) -> float:
    """One scale for all of a study's views, so that a dilated cavity looks dilated."""
    return round(max([2.8, *((wall.mid_mm[0].mean() + 16) * 2 / SIDE for wall in walls)]), 2)


def view_of(
    acquisition: Acquisition, voxels: Voxels, wall: Wall, voxel_mm: float, white: float | None
) -> VentricleView:
    """Reslice about a wall. `white` is its hottest count, or None when the fit failed."""
    steps = -voxel_mm * wall.frame.axes[[2, 0, 1]]  # to the base, inferior and lateral
    origin_mm = wall.frame.centre_mm - steps.sum(axis=0) * (SIDE - 1) / 2
    counts = sample(voxels, origin_mm + np.moveaxis(np.indices((SIDE,) * 3), 0, -1) @ steps)
    top = white or float(np.quantile(counts, 0.997)) or 1
    mesh = (wall.frame.to_patient(wall.meridians(_RINGS)) - origin_mm) @ np.linalg.inv(steps)
    return VentricleView(
        phase=acquisition.phase,
        position=acquisition.position,
        attenuation_corrected=acquisition.attenuation_corrected,
        pose=wall.pose,
        found=white is not None,
        side=SIDE,
        counts=np.rint(np.minimum(counts / top, 1) * 255).astype(np.uint8).tobytes(),
        origin_mm=origin_mm.round(3).tolist(),
        steps_mm=steps.round(5).tolist(),
        wall=mesh.round(2).tolist(),
    )
