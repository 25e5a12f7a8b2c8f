"""The camera and its reconstruction, imitated in the image: grid, blur, noise and field of view."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from myopolar.domain.study import Floats, Voxels
from myopolar.imaging.ventricle.frame import Frame
from myopolar.imaging.ventricle.interpolation import FWHM_PER_SIGMA, box, regrid, spacing_mm
from myopolar.imaging.ventricle.wall import Wall

Kind = Literal["conventional", "cardiac", "short-axis", "pet"]
KINDS: tuple[Kind, ...] = ("conventional", "cardiac", "short-axis", "pet")


@dataclass(frozen=True, slots=True)
class Camera:
    """`cardiac` sees a small ball with a hot rim; `short-axis` is resliced and cropped tightly."""

    kind: Kind
    voxel_mm: float
    shape: tuple[int, int, int]
    fwhm_mm: float
    counts_per_ml: float  # in normal muscle, over all gates
    sharpening: float  # resolution recovery and ramp filters both undershoot beside an edge
    attenuation_per_mm: float  # what is left after any correction
    masked: bool  # zero outside the ellipsoid that the grid holds


def random_camera(rng: np.random.Generator, kind: Kind | None = None) -> Camera:
    """A camera of the given kind, or of any."""
    kind = kind or KINDS[rng.choice(4, p=[0.33, 0.3, 0.22, 0.15])]
    voxel_mm, across_mm, along_mm, fwhm_mm = {
        "conventional": (rng.uniform(4.6, 6.9), rng.uniform(290, 400), rng.uniform(150, 260), 17),
        "cardiac": (rng.uniform(4, 5), rng.uniform(210, 260), 200, 14.5),
        "short-axis": (rng.uniform(3.4, 6.6), rng.uniform(90, 220), rng.uniform(90, 180), 16),
        "pet": (rng.uniform(3, 4), rng.uniform(180, 220), rng.uniform(145, 170), 10),
    }[kind]
    across = round(across_mm / voxel_mm)
    corrected = kind == "pet" or rng.random() < 0.25
    return Camera(
        kind=kind,
        voxel_mm=round(voxel_mm, 2),
        shape=(round(along_mm / voxel_mm), across, across),
        fwhm_mm=fwhm_mm * rng.uniform(0.75, 1.28),
        counts_per_ml=float(np.exp(rng.uniform(np.log(50), np.log(900)))) * 14 / fwhm_mm,
        sharpening=rng.uniform(0, 0.9) * (rng.random() < 0.65),
        attenuation_per_mm=rng.uniform(0, 0.001) if corrected else rng.uniform(0.002, 0.007),
        masked=kind == "cardiac" or (kind == "short-axis" and rng.random() < 0.5),
    )


@dataclass(frozen=True, slots=True, eq=False)
class Grid:
    """The voxels that a camera reconstructs."""

    shape: tuple[int, ...]
    affine: Floats

    def near(self, centre_mm: Floats, reach_mm: float) -> tuple[slice, ...]:
        return box(self.affine, self.shape, centre_mm, reach_mm)

    def project(
        self, origin_mm: Floats, onto: Floats, part: tuple[slice, ...] = (slice(None),) * 3
    ) -> Floats:
        """(len(onto), ...) each voxel's offset from a point, times each row of `onto`."""
        steps = (onto @ self.affine[:3, :3]).astype(np.float32)[..., None, None, None]
        start = (onto @ (self.affine[:3, 3] - origin_mm)).astype(np.float32)[:, None, None, None]
        i, j, k = (
            np.arange(n, dtype=np.float32)[side] for n, side in zip(self.shape, part, strict=True)
        )
        planes = start + steps[:, 0] * i[:, None, None] + steps[:, 1] * j[:, None]
        offsets: Floats = planes + steps[:, 2] * k
        return offsets


def aim(rng: np.random.Generator, camera: Camera, wall: Wall) -> Grid:
    """Place the grid as an operator would: roughly on the heart."""
    heart, shape = wall.frame, np.array(camera.shape)
    if camera.kind == "short-axis":
        anterior, septal, apical = Frame.along(
            heart.centre_mm, heart.axis + rng.normal(0, 0.07, 3)
        ).axes
        needed_mm = np.array([wall.length_mm + 34, *[2 * wall.radius_mm + 44] * 2])
        needed_mm *= 1.15 if camera.masked else 1
        shape = np.maximum(shape, np.ceil(needed_mm / camera.voxel_mm).astype(int))
        axes = np.array([-apical, -anterior, -septal])
        middle_mm = heart.centre_mm + 6 * apical + rng.normal(0, 3, 3)
    else:
        axes = np.array([[0.0, 0, -1], [0, 1, 0], [1, 0, 0]])
        play_mm = np.clip(shape[::-1] * camera.voxel_mm / 2 - (85 if camera.masked else 65), 5, 70)
        middle_mm = heart.centre_mm + play_mm * rng.uniform(-1, 1, 3) * [1, 1, 0.7]
    affine = np.eye(4)
    affine[:3, :3] = axes.T * camera.voxel_mm
    affine[:3, 3] = middle_mm - affine[:3, :3] @ (shape - 1) / 2
    return Grid(tuple(shape.tolist()), affine)


def reconstruct(rng: np.random.Generator, camera: Camera, activity: Voxels, share: float) -> Voxels:
    """Image each gate of `activity`, which gets `share` of the counts."""
    spacing = spacing_mm(activity.affine)

    def blur(counts: Floats, fwhm_mm: float | Floats) -> Floats:
        voxels = Voxels(counts.astype(np.float32, copy=False), activity.affine)
        return regrid(voxels, spacing, np.ones(3) * fwhm_mm / FWHM_PER_SIGMA).counts

    # Part of the blur follows the counting, as a filter does, and so makes the noise lumpy.
    filtered = rng.uniform(0.6, 0.85)
    optics_mm = camera.fwhm_mm * np.sqrt(1 - filtered**2) * rng.uniform(0.8, 1.25, 3)
    scatter = rng.uniform(0.03, 0.3)
    expected = (1 - scatter) * blur(activity.counts, optics_mm)
    expected += scatter * blur(activity.counts, 55)
    expected *= camera.counts_per_ml * share * camera.voxel_mm**3 / 1000
    counts = blur(rng.poisson(expected).astype(np.float32), camera.fwhm_mm * filtered)
    if camera.sharpening:
        counts += camera.sharpening * (counts - blur(counts, 1.6 * camera.fwhm_mm))
    if rng.random() < 0.25:  # back-projection leaves a cold halo round whatever is hot
        counts -= rng.uniform(0.1, 0.4) * blur(counts, 60)
    if camera.masked:
        counts = _masked(rng, camera, counts)
    return Voxels(np.maximum(counts, 0).astype(np.float32, copy=False), activity.affine)


def _masked(rng: np.random.Generator, camera: Camera, counts: Floats) -> Floats:
    i, j, k = (np.linspace(-1, 1, size, dtype=np.float32) ** 2 for size in counts.shape[-3:])
    reach = np.sqrt(i[:, None, None] * rng.uniform(0.5, 1) + j[:, None] + k)
    if camera.kind == "cardiac":
        counts = counts * (1 + rng.uniform(0, 2.5) * np.clip(reach * 6 - 5, 0, 1))
        rim = np.flatnonzero((reach > 0.94) & (reach < 1))
        specks = np.unravel_index(rng.choice(rim, rng.integers(5, 60)), reach.shape)
        counts[(..., *specks)] += counts.max() * rng.uniform(0.2, 2, len(specks[0]))
    return counts * (reach < 1)
