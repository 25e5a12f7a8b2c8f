"""Everything round the heart: body, lungs, liver, stomach, bowel, and what they absorb."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from myopolar.domain.study import Floats
from myopolar.imaging.ventricle.wall import Wall
from myopolar_train.simulation.volumes.camera import Camera, Grid


@dataclass(frozen=True, slots=True)
class Build:
    """How a body departs from the usual one, in the things that tell its top from its bottom."""

    abdomen: float = 1  # scales the uptake of liver, spleen and gut
    drop_mm: float = 0  # of the diaphragm, away from the heart
    lingula: bool = False  # lung lies against the anterior and lateral walls
    full_stomach: bool = False  # after a drink or a meal, it is colder than lung
    lumps: int = 0  # of muscle, breast, node or artefact, on any side of the heart
    haze: float = 0  # what a reconstruction from few angles spreads unevenly over its field


USUAL_BUILD = Build()


def random_build(rng: np.random.Generator) -> Build:
    """Often one whose liver and gut have cleared or lie far from the heart."""
    return Build(
        abdomen=1 if rng.random() < 0.45 else rng.uniform(0.1, 0.7),
        drop_mm=rng.uniform(-10, 8) if rng.random() < 0.65 else rng.uniform(8, 35),
        lingula=rng.random() < 0.7,
        full_stomach=rng.random() < 0.5,
        lumps=rng.integers(0, 7).item(),
        haze=0.2 * rng.random() ** 2,
    )


def organs(
    rng: np.random.Generator, grid: Grid, voxel_mm: float, heart: Wall, build: Build
) -> Floats:
    """Activity outside the heart, where normal muscle is 1."""
    activity = np.zeros(grid.shape, dtype=np.float32)
    centre_mm = heart.frame.centre_mm

    def paint(middle_mm: Floats, size_mm: Floats, uptake: float) -> None:
        part = grid.near(middle_mm, size_mm.max() + voxel_mm)
        reach = np.sqrt((grid.project(middle_mm, np.diag(1 / size_mm), part) ** 2).sum(axis=0))
        inside = np.clip(0.5 + (1 - reach) * float(size_mm.min() / voxel_mm), 0, 1)
        activity[part] += inside * (float(uptake) - activity[part])

    def about(*size_mm: float) -> Floats:
        return rng.uniform(0.8, 1.2, 3) * np.array(size_mm, dtype=np.float64)

    tissue = rng.uniform(0.02, 0.17)
    paint(centre_mm + about(-35, 45, 0), about(185, 135, 600), tissue)
    lung = tissue * rng.uniform(0.2, 1) if rng.random() < 0.88 else rng.uniform(0.15, 0.4)
    paint(centre_mm + about(55, 60, 55), about(50, 75, 105), lung)
    paint(centre_mm + about(-125, 45, 65), about(55, 80, 95), lung)
    if build.lingula:
        paint(centre_mm + about(40, 15, 60), about(60, 70, 70), lung)
    for _ in range(build.lumps):
        towards = rng.normal(size=3)
        towards *= (heart.radius_mm + rng.uniform(35, 80)) / np.linalg.norm(towards)
        paint(centre_mm + towards, rng.uniform(8, 36, 3), tissue * np.exp(rng.normal(0.3, 0.7)))

    def organ(middle_mm: Floats, size_mm: Floats, uptake: float) -> None:
        paint(middle_mm, size_mm, build.abdomen * uptake + (1 - build.abdomen) * tissue)

    # The diaphragm lies against the lowest part of the wall.
    floor = centre_mm - [0, 0, heart.radius_mm + 7 + 18 * max(heart.frame.axis[2] * -1, 0)]
    floor[2] -= build.drop_mm
    liver_mm = about(100, 80, 65)
    liver = floor + rng.normal([-70, 15, 8 - liver_mm[2]], [18, 15, 14])
    hot = float(np.exp(rng.normal(-0.55, 0.65)))
    organ(liver, liver_mm, hot)
    organ(floor + rng.normal([-10, 0, -36], [15, 12, 9]), about(55, 42, 26), hot)
    organ(floor + rng.normal([-75, -25, -85], 15), about(15, 15, 22), hot * rng.uniform(1, 6))
    organ(floor + rng.normal([65, 75, -40], 14), about(28, 40, 42), rng.uniform(0.1, 0.9))
    stomach_mm = about(36, 32, 30)
    stomach = floor + rng.normal([22, 20, -8 - stomach_mm[2]], [16, 16, 8])
    if rng.random() < 0.5:
        organ(stomach, stomach_mm, rng.uniform(0.15, 1.2))
        paint(stomach, stomach_mm - rng.uniform(7, 12), tissue * rng.random())
    for ball in _bowel(rng, floor):
        organ(*ball)
    waves = grid.project(rng.normal(0, 100, 3), rng.normal(0, 0.075, (4, 3)))
    activity *= np.exp(rng.uniform(0, 0.22) * np.cos(waves).sum(axis=0))
    if build.haze:
        waves = grid.project(rng.normal(0, 100, 3), rng.normal(0, 0.04, (4, 3)))
        activity += build.haze * np.exp(0.35 * np.cos(waves).sum(axis=0))
    if build.full_stomach:
        size_mm = about(42, 52, 34) * rng.uniform(0.75, 1.25)
        place = floor + rng.normal([30, 5, 10 - size_mm[2]], [12, 14, 7])
        paint(place, size_mm, (tissue + build.haze) * rng.uniform(0, 0.5))
    return activity


def _bowel(rng: np.random.Generator, floor: Floats) -> Iterator[tuple[Floats, Floats, float]]:
    """The middle, size and uptake of each ball in some loops that wander under the diaphragm."""
    for _ in range(rng.integers(0, 4)):
        width_mm, uptake = rng.uniform(9, 18), float(np.exp(rng.normal(0, 0.65)))
        place = floor + rng.normal([15, 0, -35], [40, 35, 22])
        heading = rng.normal(size=3)
        for _ in range(rng.integers(2, 10)):
            place[2] = min(place[2], floor[2] - width_mm + 0.3 * abs(place[0] - floor[0]))
            yield place, np.full(3, width_mm), uptake
            heading = heading / np.linalg.norm(heading) + rng.normal(0, 0.45, 3)
            place = place + heading * width_mm * 0.8


def transmission(rng: np.random.Generator, grid: Grid, camera: Camera, heart: Wall) -> Floats:
    """The share of counts that reach the camera: less with depth, and under breast or diaphragm."""
    outward = rng.normal([0.45, -0.85, 0.1], 0.22)[None]
    depth_mm = -np.clip(grid.project(heart.frame.centre_mm, outward)[0], -90, 60)
    absorbed = camera.attenuation_per_mm * depth_mm
    side = 1 if rng.random() < 0.4 else -1  # a breast shades the anterior wall
    shade_mm = heart.frame.to_patient(rng.normal([side * 42, 0, side * 12], 10))
    apart = (grid.project(shade_mm, np.eye(3) / rng.uniform(35, 55)) ** 2).sum(axis=0)
    absorbed += rng.uniform(0, 60) * camera.attenuation_per_mm * np.exp(-np.minimum(apart, 30))
    waves = grid.project(
        heart.frame.centre_mm + rng.normal(0, 100, 3), rng.normal(0, 0.035, (3, 3))
    )
    transmitted: Floats = np.exp(0.04 * np.cos(waves).sum(axis=0) - absorbed)
    return transmitted
