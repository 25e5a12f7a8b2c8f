"""What can be measured on real volumes that have no diagnosis."""

from dataclasses import dataclass, replace
from pathlib import Path

import nibabel
import numpy as np

from benchmarks.accuracy.ventricle.alterations import (
    dimmed,
    infarcted,
    reversed_slices,
    short_axis,
    swapped_axes,
    walls,
)
from benchmarks.accuracy.ventricle.phantoms import AXIS_WITHIN_DEG, BASE_WITHIN_MM, pose_errors
from myopolar.domain.acquisition import Pose
from myopolar.domain.anatomy import Vessel
from myopolar.domain.study import Floats, Study, Voxels
from myopolar.imaging.segments import segment_means
from myopolar.imaging.ventricle.fit import find
from myopolar.imaging.ventricle.interpolation import to_index
from myopolar.imaging.ventricle.sampling import sample_wall
from myopolar.inference.perfusion.analyser import PerfusionAnalyser
from myopolar.inference.perfusion.volumes import map_volumes, network
from myopolar.intake.paths import read_paths
from myopolar.intake.perfusion import read

# Each wall's artery, and the segments across the cavity from it.
_HALVED: dict[str, tuple[Vessel, list[int]]] = {
    "anterior": ("LAD", [4, 10, 15]),
    "inferior": ("RCA", [1, 7, 13]),
    "lateral": ("LCx", [2, 3, 8, 9, 14]),
}


@dataclass(frozen=True, slots=True)
class PatientCheck:
    """The worst of each kind. Points are per cent of the map's maximum."""

    inside_mask: float | None  # the share of mid-wall samples
    vessels_named: int  # of the three halved walls
    axis_moved_deg: float
    base_moved_mm: float
    far_wall_points: float
    reordered_points: float
    resliced_points: float
    infarcts: list[bool | None]  # whether each fit held, or None where it was refused


def check_patient(path: Path, analyser: PerfusionAnalyser) -> PatientCheck:
    """Halve and remove each wall in turn, and store the volume in other ways."""
    study = read(read_paths([path]))
    voxels = study.volumes[0].summed
    assert voxels

    def altered(changed: Voxels) -> Study:
        return replace(study, volumes=(replace(study.volumes[0], summed=changed),))

    values, pose = _mapped(study)

    def moved_points(*copies: Voxels) -> float:
        maps = np.array([_mapped(altered(copy))[0] for copy in copies])
        scaled = maps / maps.max(axis=(1, 2), keepdims=True)
        return 100 * float(np.abs(segment_means(scaled - values / values.max())).max())

    def holds(copy: Voxels) -> bool | None:
        for _, ventricle in map_volumes(altered(copy)).maps:
            assert ventricle.pose
            axis_deg, base_mm = pose_errors(ventricle.pose, pose)
            return axis_deg <= AXIS_WITHIN_DEG and abs(base_mm) <= BASE_WITHIN_MM
        return None

    named, moves = 0, []
    for wall, (vessel, far) in _HALVED.items():
        halved = altered(dimmed(voxels, pose, wall, 0.5))
        after, fitted = _mapped(halved)
        change = segment_means(after - values)[np.subtract(far, 1)] / values.max()
        moves.append([*pose_errors(fitted, pose), 100 * np.abs(change).max()])
        report = analyser.analyse([halved])[0].perfusion
        named += bool(report and report.vessels[vessel].defect.positive)
    axis_deg, base_mm, far_points = np.abs(moves).max(axis=0).tolist()
    return PatientCheck(
        inside_mask=_inside_mask(voxels, path.with_name(f"{path.stem}_mask.nii.gz")),
        vessels_named=named,
        axis_moved_deg=axis_deg,
        base_moved_mm=base_mm,
        far_wall_points=far_points,
        reordered_points=moved_points(reversed_slices(voxels), swapped_axes(voxels)),
        resliced_points=moved_points(
            short_axis(voxels, pose, 36, 4), short_axis(voxels, pose, 32, 6.4)
        ),
        infarcts=[
            holds(copy)
            for wall in walls(np.array(pose.axis))
            for copy in infarcted(voxels, pose, wall)
        ],
    )


def _mapped(study: Study) -> tuple[Floats, Pose]:
    ((polar, ventricle),) = map_volumes(study).maps
    assert ventricle.pose
    return polar.values, ventricle.pose


def _inside_mask(voxels: Voxels, path: Path) -> float | None:
    if not path.exists():
        return None
    mask = np.asarray(nibabel.Nifti1Image.from_filename(path).dataobj).T > 0
    nodes_mm = sample_wall(voxels, find(voxels, network()).wall).nodes_mm
    return float(mask[tuple(np.rint(to_index(voxels.affine, nodes_mm)).astype(int).T)].mean())
