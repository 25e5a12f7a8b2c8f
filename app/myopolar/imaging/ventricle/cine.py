"""The slices of every gate that are kept for display, with the wall on each."""

import numpy as np

from myopolar.domain.display import BeatView, Cine
from myopolar.domain.study import Contraction, Floats, Voxels
from myopolar.imaging.ventricle.contraction import Path
from myopolar.imaging.ventricle.cube import SIDE
from myopolar.imaging.ventricle.function import MOMENTS, Beat, Gates
from myopolar.imaging.ventricle.interpolation import sample
from myopolar.imaging.ventricle.wall import Wall

_RINGS = np.linspace(0, 1, 13)
_SHORT_AXES = np.array([0.25, 0.47, 0.68])  # of the way from the apex to the valve
_CURVE_TIMES = np.arange(4 * len(MOMENTS)) / (4 * len(MOMENTS))

# The directions to the right and down in each picture, as in `slices`: anterior, septal, apical.
_SHORT, _VERTICAL, _HORIZONTAL = np.array(
    [[[0, -1, 0], [-1, 0, 0]], [[0, 0, 1], [-1, 0, 0]], [[0, -1, 0], [0, 0, -1]]]
)


def cine_of(
    gates: Gates, wall: Wall, voxel_mm: float, measured: tuple[Beat, Contraction] | None
) -> Cine:
    """Cut about the summed `wall`. Gates that gave no beat are shown too, with no contours."""
    frame = wall.frame
    levels_mm = (1 - _SHORT_AXES) * wall.length_mm - wall.base_mm
    planes = [*((_SHORT, level) for level in levels_mm), (_VERTICAL, 0), (_HORIZONTAL, 0)]
    pixels_mm = voxel_mm * (np.indices((SIDE, SIDE)).T - (SIDE - 1) / 2)
    points_mm = np.array([pixels_mm @ axes + [0, 0, level] for axes, level in planes])
    counts = sample(gates.voxels, frame.to_patient(points_mm))

    walls_mm = np.array([frame.to_patient(wall.meridians(_RINGS))] * len(counts))
    contours, shown = [], None
    if measured:
        beat, contraction = measured
        walls_mm = Path.of(beat, _RINGS).at(gates.times)
        lines = _lines(frame.to_local(walls_mm), levels_mm)
        drawn = [line @ axes.T / voxel_mm for line, (axes, _) in zip(lines, planes, strict=True)]
        by_slice = [(line + (SIDE - 1) / 2).round(1).tolist() for line in drawn]
        contours = list(zip(*by_slice, strict=True))
        shown = BeatView(
            volumes_ml=beat.volumes_ml(_CURVE_TIMES).round(1).tolist(),
            thickening=contraction.thickening.tolist(),
            motion_mm=contraction.motion_mm.tolist(),
            thickening_error=round(float(np.median(contraction.error)), 1),
        )
    on_wall = [
        sample(Voxels(gate, gates.voxels.affine), nodes_mm)
        for gate, nodes_mm in zip(gates.voxels.counts, walls_mm, strict=True)
    ]
    white = float(np.quantile(on_wall, 0.998)) or 1
    return Cine(
        sent=gates.sent,
        gates=np.rint(gates.times * gates.sent).astype(int).tolist(),
        counts=np.rint(np.minimum(counts / white, 1) * 255).astype(np.uint8).tobytes(),
        contours=contours,
        beat=shown,
    )


def _lines(walls_mm: Floats, levels_mm: Floats) -> list[Floats]:
    """From (gates, rings, sectors, 3) local points: (gates, points, 3) on each of the slices."""
    lines = []
    for level_mm in levels_mm:
        # Each step along a meridian counts for as much of it as lies on the apex's side.
        above, steps = walls_mm[:, :-1, :, 2:] - level_mm, np.diff(walls_mm, axis=1)
        shares = np.clip(above / np.maximum(-steps[..., 2:], 1e-6), 0, 1)
        lines.append(walls_mm[:, 0] + (shares * steps).sum(axis=1))
    half = walls_mm.shape[2] // 2
    for sector in (0, half // 2):
        down, up = walls_mm[:, :0:-1, sector], walls_mm[:, :, sector + half]
        lines.append(np.concatenate([down, up], axis=1))
    return lines
