"""One heart under one camera, and the truth about what it shows."""

from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np

from myopolar.domain.acquisition import Phase
from myopolar.domain.study import Floats, Voxels
from myopolar.imaging.ventricle.frame import Frame, long_axis
from myopolar.imaging.ventricle.wall import Wall
from myopolar_train.simulation.volumes.camera import Camera, aim, random_camera, reconstruct
from myopolar_train.simulation.volumes.defects import random_defects
from myopolar_train.simulation.volumes.heart import Heart, random_heart
from myopolar_train.simulation.volumes.torso import (
    USUAL_BUILD,
    Build,
    organs,
    random_build,
    transmission,
)


@dataclass(frozen=True, slots=True, eq=False)
class Scan:
    """A reconstruction and the ventricle that made it."""

    voxels: Voxels
    wall: Wall  # at its mean contraction
    edv_ml: float
    esv_ml: float

    @property
    def ef(self) -> float:
        return 100 * (1 - self.esv_ml / self.edv_ml)


def beat(gates: int, systole: float = 0.38) -> Floats:
    """Contraction in each gate: ejection, quick filling, a pause, and the atrial kick."""
    times = [0, systole / 2, systole - 0.07, systole + 0.07, systole + 0.27, 0.88, 1]
    return np.interp(np.arange(gates) / gates, times, [0, 0.6, 1, 1, 0.25, 0.14, 0])


def random_subject(
    rng: np.random.Generator, diseased: bool, huge: bool = False
) -> tuple[Heart, Camera]:
    """A heart in any usual pose, and a camera."""
    leftward_deg = np.clip(rng.normal(42, 21), -12, 98)
    downward_deg = np.clip(rng.normal(16, 16), -25, 58)
    frame = Frame.along(rng.normal([35, -40, 0], 20), long_axis(leftward_deg, downward_deg))
    defects = random_defects(rng) if diseased else ()
    return random_heart(rng, frame, defects, huge), random_camera(rng)


def varied_scan(rng: np.random.Generator) -> Scan:
    """A summed scan of a wider range of anatomy, in which orientation is often hard to tell."""
    heart, camera = random_subject(rng, diseased=rng.random() < 0.6, huge=rng.random() < 0.03)
    if rng.random() < 0.25:  # level and almost straight forward, which a flip hardly changes
        axis = long_axis(rng.uniform(-12, 25), rng.normal(8, 12))
        heart = heart.moved(Frame.along(heart.diastole.frame.centre_mm, axis))
    turn_deg = rng.uniform(0, 360)  # so that no wall's defect is a sign of anything
    heart = replace(
        heart,
        defects=tuple(replace(one, angle_deg=one.angle_deg + turn_deg) for one in heart.defects),
        right_centre_mm=heart.right_centre_mm + rng.normal(0, [5, 2, 4]),
        right_floor=rng.uniform(-0.15, 0.6),
    )
    return scan(rng, heart, camera, build=random_build(rng))


def scan(
    rng: np.random.Generator,
    heart: Heart,
    camera: Camera,
    phase: Phase = "stress",
    contractions: Floats | None = None,
    body: int | None = None,
    build: Build = USUAL_BUILD,
    shares: Floats | None = None,
) -> Scan:
    """Image a heart: one gate for each of `contractions`, or else summed over the beat.

    Scans with the same `body` seed are attenuated alike, as one patient's are. `shares` is how
    much of its counts each gate keeps.
    """
    moments = beat(5) if contractions is None else contractions
    relaxed = heart.diastole
    grid = aim(rng, camera, relaxed)
    part = grid.near(relaxed.frame.centre_mm, max(0.65 * relaxed.length_mm + 20, 78))
    local_mm = grid.project(relaxed.frame.centre_mm, relaxed.frame.axes, part)
    reach_mm = np.array(
        [relaxed.radius_mm + 30, relaxed.radius_mm + 44, 0.7 * relaxed.length_mm + 28]
    )
    near = (((np.moveaxis(local_mm, 0, -1) - [0, 16, 0]) / reach_mm) ** 2).sum(axis=-1) < 1
    muscle, filled = heart.muscle(local_mm[:, near].T, phase, moments, camera.voxel_mm)
    if contractions is None:
        muscle, filled = muscle.mean(axis=0, keepdims=True), filled.mean(axis=0, keepdims=True)

    blood = rng.uniform(0.02, 0.3 if camera.kind == "pet" else 0.14)
    around = organs(rng, grid, camera.voxel_mm, relaxed, build)
    activity = np.repeat(around[None], len(muscle), axis=0)
    if rng.random() < 0.04:  # a heart alone, as on a test bench
        activity[:], blood = 0, 0
    chest = activity[(slice(None), *part)]
    chest[:, near] = chest[:, near] * (1 - filled) + blood * filled + (1 - blood) * muscle
    activity *= transmission(
        rng if body is None else np.random.default_rng(body), grid, camera, relaxed
    )
    if shares is not None:
        activity *= shares[:, None, None, None]
    image = reconstruct(rng, camera, Voxels(activity, grid.affine), 1 / len(activity))
    return Scan(
        voxels=Voxels(image.counts[0], image.affine) if contractions is None else image,
        wall=heart.wall(float(moments.mean())),
        edv_ml=relaxed.cavity_ml,
        esv_ml=heart.wall(1).cavity_ml,
    )


Purpose = Literal["training", "development", "evaluation", "maps", "sample"]


def generator(purpose: Purpose, *numbers: int) -> np.random.Generator:
    """The stream for one phantom."""
    return np.random.default_rng([get_args(Purpose).index(purpose), *numbers])
