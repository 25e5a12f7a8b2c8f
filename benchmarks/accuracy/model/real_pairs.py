"""Rest and stress pairs made from single real volumes, with mild defects put into stress."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import ndimage
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from benchmarks.accuracy.ventricle.alterations import positions
from benchmarks.accuracy.ventricle.orientation import patient_volume
from myopolar.domain.acquisition import Acquisition
from myopolar.domain.anatomy import SEGMENTS, Vessel
from myopolar.domain.patient import StudyIdentity
from myopolar.domain.study import Floats, Study, Volume, Voxels
from myopolar.imaging.grid import blur
from myopolar.imaging.segments import segments_to_grid
from myopolar.imaging.ventricle.fit import find
from myopolar.imaging.ventricle.interpolation import spacing_mm
from myopolar.imaging.ventricle.sampling import sample_wall
from myopolar.inference.perfusion.analyser import PerfusionAnalyser
from myopolar.inference.perfusion.volumes import map_volumes, network
from myopolar_train.simulation.maps.fields import soften

DEPTHS = (0.20, 0.15)

_DEFECTS: dict[Vessel, list[tuple[int, ...]]] = {
    "LAD": [(7, 8, 13), (13, 14, 17), (1, 7, 13)],
    "LCx": [(11, 12, 16), (5, 11, 12), (6, 12, 16)],
    "RCA": [(9, 10, 15), (4, 10, 15), (4, 9, 10)],
}
# Set so that untouched pairs differ as real ones do: see `change_between`.
_NOISE = (0.016, 0.038)
_NOISE_WIDTH_MM = 8
_SHIFT_MM, _TILT_DEG = 4, 3
_SMOOTH = blur(rings=2, sectors=1)


class RealPair(NamedTuple):
    """One pair, sent both ways. With a depth of 0 it is untouched."""

    volumes: Study
    grids: Study
    vessel: Vessel | None
    depth: float


def real_pairs(path: Path, rng: Generator, repeats: int) -> Iterator[RealPair]:
    """For each repeat, three untouched pairs, and a defect of each depth in each territory."""
    voxels = patient_volume(path)
    wall = find(voxels, network()).wall
    nodes_mm = sample_wall(voxels, wall).nodes_mm.reshape(-1, 3)
    distance_mm, nearest = KDTree(nodes_mm).query(positions(voxels))
    for repeat in range(repeats):
        for vessel, places in _DEFECTS.items():
            outline = np.isin(np.arange(1, SEGMENTS + 1), places[repeat % len(places)])
            shape = soften(segments_to_grid(1.0 * outline)).ravel()[nearest] * (distance_mm < 20)
            for depth in (0, *DEPTHS):
                noise = rng.uniform(*_NOISE)
                lowered = Voxels((voxels.counts * (1 - depth * shape)).astype("f4"), voxels.affine)
                stress = _moved(_noisy(lowered, noise, rng), wall.frame.centre_mm, rng)
                scans = (
                    Volume(Acquisition(phase="stress"), stress),
                    Volume(Acquisition(phase="rest"), _noisy(voxels, noise, rng)),
                )
                volumes = Study(StudyIdentity(), volumes=scans)
                # A workstation maps each volume by itself.
                alone = (map_volumes(replace(volumes, volumes=(scan,))).maps for scan in scans)
                maps = tuple(replace(m, form="grid") for found in alone for m, _ in found)
                grids = Study(StudyIdentity(), maps)
                yield RealPair(volumes, grids, vessel if depth else None, depth)


class PairFigures(NamedTuple):
    """Shares of the pairs that were sent in one form."""

    untouched_normal: float
    placed: list[float]  # at each of `DEPTHS`: abnormal, with the defect's territory the main one
    not_normal: list[float]


def measure_real_pairs(
    analyser: PerfusionAnalyser, pairs: Sequence[RealPair]
) -> dict[str, PairFigures]:
    """A nondiagnostic study counts against each figure."""
    depths, figures = np.array([pair.depth for pair in pairs]), {}
    for form in ("volumes", "grids"):
        reports = [analyser.analyse([getattr(pair, form)])[0].perfusion for pair in pairs]
        verdicts = np.array([report.verdict if report else "" for report in reports])
        mains = [r.defects[0].territories[0] if r and r.defects else "" for r in reports]
        placed = np.array(mains) == np.array([pair.vessel for pair in pairs])
        doubted = np.isin(verdicts, ["equivocal", "abnormal"])
        figures[form] = PairFigures(
            np.mean(verdicts[depths == 0] == "normal"),
            *([found[depths == depth].mean() for depth in DEPTHS] for found in (placed, doubted)),
        )
    return figures


def change_between(stress: Floats, rest: Floats) -> tuple[Floats, Floats]:
    """Of (n, 23, 20) pairs: the SD of the log ratio, and its largest smoothed drop off the base.

    In real near-uniform pairs the SD is 0.04, and the drop has a median of 0.08 and reaches 0.13.
    """
    ratio = np.log(stress / rest)
    ratio -= np.quantile(ratio, 0.65, axis=(1, 2), keepdims=True)
    return ratio.std(axis=(1, 2)), -_SMOOTH(ratio)[:, :-4].min(axis=(1, 2))


def _noisy(voxels: Voxels, noise: float, rng: Generator) -> Voxels:
    white = rng.standard_normal(voxels.counts.shape, np.float32)
    field = ndimage.gaussian_filter(white, _NOISE_WIDTH_MM / spacing_mm(voxels.affine))
    counts = voxels.counts * np.exp(noise * (field / field.std() + white / 2))
    return Voxels(counts.astype(np.float32), voxels.affine)


def _moved(voxels: Voxels, about_mm: Floats, rng: Generator) -> Voxels:
    """As if the patient had got up and lain down again."""
    move = np.eye(4)
    move[:3, :3] = Rotation.from_rotvec(rng.normal(0, _TILT_DEG, 3), degrees=True).as_matrix()
    move[:3, 3] = about_mm - move[:3, :3] @ about_mm + rng.normal(0, _SHIFT_MM, 3)
    to_old = np.linalg.inv(voxels.affine) @ move @ voxels.affine
    counts = ndimage.affine_transform(voxels.counts, to_old, order=3, mode="nearest")
    return Voxels(np.maximum(counts, 0), voxels.affine)
