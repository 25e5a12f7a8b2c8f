"""Training examples: a phantom seen along rays from a frame that is near, rough or wrong."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from myopolar.domain.study import Floats, Voxels
from myopolar.imaging.ventricle.frame import USUAL_AXIS, Frame, angle_between_deg
from myopolar.imaging.ventricle.interpolation import regrid
from myopolar.imaging.ventricle.rays import DEPTHS_MM, directions, profiles
from myopolar.imaging.ventricle.search import candidates
from myopolar.imaging.ventricle.wall import Wall
from myopolar_train.simulation.volumes.camera import Camera
from myopolar_train.simulation.volumes.defects import Defect
from myopolar_train.simulation.volumes.heart import SIDE, Heart, random_heart
from myopolar_train.simulation.volumes.scan import generator, random_subject, scan

_PAST_VALVE_MM = 10.0  # the surface is closed here, so that its radii stay smooth


class RayExample(NamedTuple):
    """Profiles and what the network should say of them. Stacked, it is a whole training set."""

    profiles: Floats
    surfaces_mm: Floats  # (3, 18, 20): mid-wall, endocardium, mid-wall's height above the valve
    pose: Floats  # (9,): centre, axis, base and tilt
    weight: Floats  # 0 where the frame is not in a ventricle


def examples(first: int, phantoms: int) -> RayExample:
    """Several examples from each of a run of phantoms."""
    made = [example for n in range(first, first + phantoms) for example in _of_phantom(n)]
    made += [example for n in range(first, first + phantoms, 12) for example in _of_decoy(n)]
    return RayExample(*map(np.stack, zip(*made, strict=True)))


def infarct_examples(first: int, phantoms: int) -> RayExample:
    """Hearts with a large dense infarct, among many things that could be taken for one."""
    made = [example for n in range(first, first + phantoms) for example in _of_infarct(n)]
    made += [example for n in range(first, first + phantoms, 4) for example in _of_decoy(n)]
    return RayExample(*map(np.stack, zip(*made, strict=True)))


def _of_decoy(number: int) -> list[RayExample]:
    rng = generator("training", number, 1)
    voxels = _decoy(rng)
    nothing = np.zeros((3, *directions().shape[:2]), np.float16), np.zeros(9, np.float32)
    places = candidates(voxels, 4)
    frames = [Frame.along(place, USUAL_AXIS + rng.normal(0, 0.4, 3)) for place in places]
    return [
        RayExample(profiles(voxels, frame).astype(np.float16), *nothing, np.zeros((), np.float32))
        for frame in frames
    ]


def _of_phantom(number: int) -> list[RayExample]:
    rng = generator("training", number)
    heart, camera = random_subject(rng, diseased=rng.random() < 0.65)
    return _of_subject(rng, heart, camera, absent=rng.random() < 0.04)


def _of_infarct(number: int) -> list[RayExample]:
    rng = generator("training", number, 2)
    heart, camera = infarcted_subject(rng)
    return _of_subject(rng, heart, camera, absent=rng.random() < 0.12)


def infarcted_subject(rng: np.random.Generator) -> tuple[Heart, Camera]:
    """A heart that has lost about a third of its wall to one dense infarct."""
    healthy, camera = random_subject(rng, diseased=False)
    apical = rng.random() < 0.3
    infarct = Defect(
        radius=rng.uniform(*(0, 0.4) if apical else (0.5, 0.9)),
        angle_deg=rng.uniform(0, 360),
        along=rng.uniform(*(0.5, 0.8) if apical else (0.55, 0.95)),
        across=rng.uniform(*(0.5, 0.7) if apical else (0.55, 0.9)),
        depth=rng.uniform(0.75, 1),
        scar=rng.choice([0.3, 1]),
        edge=rng.uniform(0.06, 0.25),
    )
    return random_heart(rng, healthy.diastole.frame, (infarct,)), camera


def _of_subject(
    rng: np.random.Generator, heart: Heart, camera: Camera, absent: bool
) -> list[RayExample]:
    if absent:
        heart = replace(heart, uptake=heart.uptake * 0, right_uptake=0)
    if rng.random() < 0.3:  # one gate
        camera = replace(camera, counts_per_ml=camera.counts_per_ml / rng.uniform(1, 8))
        image = scan(rng, heart, camera, contractions=np.clip(rng.uniform(-0.4, 1.4, 1), 0, 1))
        voxels = Voxels(image.voxels.counts[0], image.voxels.affine)
    else:
        image = scan(rng, heart, camera)
        voxels = image.voxels
    true = image.wall.frame

    def shaken(mm: float, radians: float) -> Frame:
        axis = true.axis + rng.normal(0, radians, 3)
        return Frame.along(true.centre_mm + rng.normal(0, mm, 3), axis)

    start = USUAL_AXIS + rng.normal(0, 0.15, 3)
    frames = [shaken(1.5, 0.045), shaken(2.5, 0.08), shaken(5, 0.18)]
    if absent or rng.random() < 0.25:
        frames += [Frame.along(place, start) for place in candidates(voxels, 4)]
    elif rng.random() < 0.3:
        frames.append(Frame.along(shaken(4, 0).centre_mm, rng.normal(size=3) - true.axis))
    else:
        frames.append(Frame.along(shaken(9, 0).centre_mm, start))
    return [_example(voxels, frame, image.wall, absent) for frame in frames]


def _example(voxels: Voxels, frame: Frame, wall: Wall, absent: bool) -> RayExample:
    centre_mm = frame.to_local(wall.frame.centre_mm)
    off_mm = float(np.linalg.norm(centre_mm))
    off_deg = angle_between_deg(frame.axis, wall.frame.axis)
    normal = frame.axes @ (np.array([*-wall.tilt, 1]) @ wall.frame.axes)
    tilt = -normal[:2] / max(normal[2], 0.5)
    pose = [*centre_mm, *frame.axes @ wall.frame.axis, -frame.to_local(wall.valve_mm)[2], *tilt]
    lost = absent or off_mm > 30 or off_deg > 75
    return RayExample(
        profiles(voxels, frame).astype(np.float16),
        _surfaces_mm(frame, wall).astype(np.float16),
        np.array(pose, dtype=np.float32),
        np.array(0 if lost else 1 / max(1, off_mm / 7, off_deg / 14), dtype=np.float32),
    )


def _surfaces_mm(frame: Frame, wall: Wall) -> Floats:
    rays = directions() @ frame.axes @ wall.frame.axes.T
    origin = wall.frame.to_local(frame.centre_mm)
    points = (origin + DEPTHS_MM[:, None, None, None] * rays).astype(np.float32)
    anterior, septal, apical = np.moveaxis(points, -1, 0).copy()
    off_axis = np.sqrt(anterior**2 + septal**2)
    latitude = np.minimum((np.arctan2(off_axis, apical) * (SIDE / np.pi)).astype(int), SIDE - 1)
    sector = np.rint(np.arctan2(septal, anterior) * (SIDE / 2 / np.pi)).astype(int) % SIDE
    reach, room = np.sqrt(off_axis**2 + apical**2), wall.above_valve_mm(points) + _PAST_VALVE_MM

    def crossing(radii_mm: Floats) -> Floats:
        ahead = np.minimum(radii_mm[latitude, sector] - reach, room)
        share = np.clip(ahead[:-1] / np.maximum(ahead[:-1] - ahead[1:], 1e-3), 0, 1)
        depth_mm: Floats = DEPTHS_MM[0] + np.tensordot(np.diff(DEPTHS_MM), share, 1)
        return depth_mm

    mid_mm = crossing(wall.mid_mm)
    height_mm = wall.above_valve_mm(origin + mid_mm[..., None] * rays)
    return np.stack([mid_mm, crossing(wall.inner_mm), height_mm])


_DECOY_SIDE = 40
_DECOY_VOXEL_MM = 5.0


def _decoy(rng: np.random.Generator) -> Voxels:
    """Lumpy noise, alone or behind a ball, a closed shell or a long tube."""
    counts = rng.random((_DECOY_SIDE,) * 3) ** np.exp(rng.uniform(0, 5.5))
    if rng.random() < 0.35:
        counts = _decoy_shape(rng) + rng.uniform(0, 0.25) * counts / counts.mean()
    voxels = Voxels(counts.astype(np.float32), np.diag([*[_DECOY_VOXEL_MM] * 3, 1]))
    blurred = regrid(voxels, np.full(3, _DECOY_VOXEL_MM), np.full(3, rng.uniform(3, 10))).counts
    floor = rng.choice([0, rng.uniform(0, 0.8)]) * np.median(blurred)
    return Voxels(np.maximum(blurred - floor, 0).astype(np.float32), voxels.affine)


def _decoy_shape(rng: np.random.Generator) -> Floats:
    offsets_mm = (
        np.moveaxis(np.indices((_DECOY_SIDE,) * 3), 0, -1) - _DECOY_SIDE / 2
    ) * _DECOY_VOXEL_MM
    turn, _ = np.linalg.qr(rng.normal(size=(3, 3)))
    stretch = [1, rng.uniform(0.85, 1), rng.choice([0, rng.uniform(0.6, 1)])]
    outside_mm = np.linalg.norm(offsets_mm @ turn * stretch, axis=-1) - rng.uniform(20, 55)
    thickness_mm = rng.uniform(8, 16) if rng.random() < 0.7 else np.inf
    inside: Floats = ((outside_mm < 0) & (outside_mm > -thickness_mm)).astype(float)
    return inside
