"""The heart: a left ventricle whose wall keeps its volume as it beats, and a right ventricle."""

from dataclasses import dataclass, replace

import numpy as np

from myopolar.domain.acquisition import Phase
from myopolar.domain.study import Floats
from myopolar.imaging.grid import turn_deg
from myopolar.imaging.ventricle.frame import CENTRE_FRACTION, Frame
from myopolar.imaging.ventricle.rays import directions
from myopolar.imaging.ventricle.wall import Wall
from myopolar_train.simulation.volumes.defects import Defect, loss

SIDE = 72  # latitudes and sectors in each table
_RAYS = directions(SIDE, SIDE)
_ANGLES_DEG = np.arange(SIDE) * 360 / SIDE
BULLSEYE_MARGIN = 0.15  # the share of the length between the bull's-eye and the valve plane
_VALVE_RADIUS = 1.16  # the wall goes on past the edge of the bull's-eye


@dataclass(frozen=True, slots=True, eq=False)
class Heart:
    """Tables over the rays from the middle of the ventricle, at end-diastole."""

    diastole: Wall
    radii: Floats  # of the bull's-eye, at each ray
    uptake: Floats  # before defects
    shortening: Floats  # of the inner radius at end-systole
    papillary_mm: Floats  # muscle that stands into the cavity
    defects: tuple[Defect, ...]
    right_centre_mm: Floats
    right_size_mm: Floats
    right_uptake: float
    atrial_uptake: float
    apex_stillness: float  # 1: the base does all the long-axis motion
    right_floor: float = 0.0  # how much brighter the right ventricle is below than at its middle
    swing_mm: tuple[float, float] = (0, 0)  # of the whole ventricle in systole: anterior, septal

    def moved(self, frame: Frame, dilation: float = 1) -> "Heart":
        """The same heart elsewhere, with `dilation` times the cavity's volume."""
        wall, scale = self.diastole, dilation ** (1 / 3)
        resized = _with_cavity(wall, wall.inner_mm * scale)
        return replace(self, diastole=replace(resized, frame=frame))

    def wall(self, contraction: float) -> Wall:
        """The ventricle between end-diastole (0) and end-systole (1)."""
        relaxed = self.diastole
        wall = _with_cavity(relaxed, relaxed.inner_mm * (1 - contraction * self.shortening))
        descent_mm = self.apex_stillness * (relaxed.mid_mm[0] - wall.mid_mm[0]).mean()
        shift_mm = np.append(contraction * np.array(self.swing_mm), descent_mm)
        centre_mm = relaxed.frame.to_patient(shift_mm)
        return replace(wall, frame=Frame(centre_mm, relaxed.frame.axes))

    def muscle(
        self, local_mm: Floats, phase: Phase, contractions: Floats, voxel_mm: float
    ) -> tuple[Floats, Floats]:
        """Uptake at (n, 3) points in each gate, and how much of each point is heart."""
        table = self.uptake * (1 - loss(self.defects, phase, self.radii, _ANGLES_DEG))
        anterior, septal, apical = np.ascontiguousarray(local_mm.T, dtype=np.float32)
        level = self.diastole.above_valve_mm(local_mm).astype(np.float32) - self.diastole.base_mm
        right = np.linalg.norm((local_mm - self.right_centre_mm) / self.right_size_mm, axis=1)
        right_mm = ((right - 1) * self.right_size_mm.mean()).astype(np.float32)
        below = np.clip((self.right_centre_mm[0] - anterior) / self.right_size_mm[0], -1, 1)
        right_uptake = self.right_uptake * (1 + self.right_floor * below.astype(np.float32))

        def step(distance_mm: Floats) -> Floats:
            return np.clip(0.5 + distance_mm / np.float32(voxel_mm), 0, 1)

        gates, filled = [], []
        for contraction in contractions.tolist():
            wall = self.wall(contraction)
            up, aside, shift = self.diastole.frame.to_local(wall.frame.centre_mm).round(9).tolist()
            turn = np.arctan2(septal - aside, anterior - up)
            sector = np.rint(turn * (SIDE / 2 / np.pi)).astype(int) % SIDE
            off_axis = np.sqrt((anterior - up) ** 2 + (septal - aside) ** 2)
            rise = shift - float(wall.tilt @ [up, aside])
            reach = np.sqrt(off_axis**2 + (apical - shift) ** 2)
            latitude = (np.arctan2(off_axis, apical - shift) * (SIDE / np.pi)).astype(int)
            ray = np.minimum(latitude, SIDE - 1) * SIDE + sector
            outer_mm = np.cbrt(2 * wall.mid_mm**3 - wall.inner_mm**3)
            inner, outer, uptake = (
                part.astype(np.float32).take(ray)
                for part in (wall.inner_mm - self.papillary_mm, outer_mm, table)
            )
            within, ventricular = step(outer - reach), step(level - rise + wall.base_mm)
            share = ventricular + self.atrial_uptake * (1 - ventricular)
            left = (within - step(inner - reach)) * uptake * share
            free_wall = right_mm + 5 * contraction
            sheet = (step(free_wall + 3) - step(free_wall - 3)) * (1 - within) * ventricular
            gates.append(left + right_uptake * sheet)
            filled.append(np.maximum(within, step(3 - free_wall)))
        return np.array(gates), np.array(filled)


def _with_cavity(wall: Wall, inner_mm: Floats) -> Wall:
    mid_mm = np.cbrt(wall.mid_mm**3 - wall.inner_mm**3 + inner_mm**3)
    scale = float((mid_mm / wall.mid_mm)[SIDE // 2 : SIDE * 4 // 5].mean())
    return replace(wall, mid_mm=mid_mm, inner_mm=inner_mm, base_mm=wall.base_mm * scale)


def random_heart(
    rng: np.random.Generator, frame: Frame, defects: tuple[Defect, ...], huge: bool = False
) -> Heart:
    """Any adult heart, from small and vigorous to failing. A huge one holds 300 to 1000 mL."""
    dilated = rng.random() < (0.28 if defects else 0.08) or huge
    radius_mm = rng.uniform(32, 45) if dilated else float(np.clip(rng.normal(27, 3.8), 18, 36))
    length_mm = min(2 * radius_mm * rng.uniform(*(1.0, 1.45) if dilated else (1.15, 1.8)), 118)
    if huge:
        radius_mm = rng.uniform(46, 60)
        length_mm = min(2 * radius_mm * rng.uniform(1.0, 1.35), 145)
    tilt = np.array([rng.normal(0, 0.09), rng.normal(0.29, 0.14)]) * (rng.random() < 0.92)
    mid_mm = _outline(rng, radius_mm, length_mm)
    base_mm = CENTRE_FRACTION * length_mm
    radii = _bullseye_radii(Wall(frame, mid_mm, mid_mm, base_mm, tilt))
    scar = loss(defects, "rest", radii, _ANGLES_DEG)
    mid_mm = mid_mm * (1 + 0.16 * rng.random() ** 2 * scar)

    roll_deg = rng.normal(0, 14)

    def patch(radius: float, angle_deg: float, along: float, across_deg: float) -> Floats:
        turn = turn_deg(_ANGLES_DEG, angle_deg + roll_deg) / across_deg
        bump: Floats = np.exp(-(((radii - radius) / along) ** 2 + turn**2) / 2)
        return bump

    apex = np.exp(-((radii / rng.uniform(0.12, 0.25)) ** 2))
    thickness_mm = float(np.clip(rng.normal(7.5 + radius_mm / 9, 1.2), 7, 14))
    thickness_mm += rng.uniform(2, 5) if rng.random() < 0.06 else 0
    thinning = (1 - rng.uniform(0, 0.35) * apex) * (1 - 0.25 * scar) * (1 + _ripple(rng, 0.05))
    slant = np.minimum(np.hypot(1, np.gradient(mid_mm, np.pi / SIDE, axis=0) / mid_mm), 1.5)
    half_mm = thickness_mm * thinning * slant / 2
    inner_mm = mid_mm - half_mm - half_mm**2 / mid_mm

    start = rng.uniform(0.55, 0.9)
    basal = np.maximum(radii - start, 0) / (_VALVE_RADIUS - start)
    uptake = (
        (1 + _ripple(rng, rng.uniform(0.02, 0.06)))
        * (
            1
            + 0.3 * rng.random() ** 2 * patch(rng.uniform(0.2, 0.7), rng.uniform(0, 360), 0.12, 18)
        )
        * (1 - max(rng.uniform(-0.08, 0.62), 0) * basal)
        * (1 - rng.uniform(0, 0.55) * patch(_VALVE_RADIUS, 85, rng.uniform(0.07, 0.16), 30))
    )
    papillary = patch(0.66, 300, 0.12, 14) + patch(0.66, 205, 0.12, 14)
    ef = rng.uniform(*(0.08, 0.3) if huge else (0.12, 0.45)) if dilated else rng.uniform(0.42, 0.8)
    motion = (1 - rng.uniform(0.4, 1) * scar) * (1 + _ripple(rng, 0.12))
    motion *= 1 - rng.uniform(0, 0.35) * _RAYS[..., 1]
    towards = np.radians(100 + roll_deg)
    offset_mm = radius_mm * rng.uniform(0.6, 1.1)
    return Heart(
        diastole=Wall(frame, mid_mm, inner_mm, base_mm, tilt),
        radii=radii,
        uptake=uptake,
        shortening=np.minimum((1 - (1 - ef) ** (1 / 3)) * motion, 0.7),
        papillary_mm=rng.uniform(0, 5) * papillary,
        defects=defects,
        right_centre_mm=np.array(
            [offset_mm * np.cos(towards), offset_mm * np.sin(towards), -0.2 * length_mm]
        ),
        right_size_mm=np.array([radius_mm + 6, 33, 0.65 * length_mm]) * rng.uniform(0.85, 1.2, 3),
        right_uptake=rng.uniform(0.5, 0.9) if rng.random() < 0.1 else rng.uniform(0, 0.5),
        atrial_uptake=0.18 * rng.random() ** 2,
        apex_stillness=rng.uniform(0.2, 0.9),
    )


def _outline(rng: np.random.Generator, radius_mm: float, length_mm: float) -> Floats:
    """Mid-wall radii of a shape between a bullet and an egg, slightly flattened and uneven."""
    cupped = rng.random() < 0.88  # else widest at the base, like a physical phantom
    widest = rng.uniform(*(0.22, 0.55) if cupped else (0.03, 0.22))  # from base to apex
    apical_mm, pointedness = (1 - widest) * length_mm, rng.uniform(1.75, 2.7)
    basal_mm = max(widest, 0.6 * (not cupped)) * length_mm / rng.uniform(0.3, 0.78)
    turn = np.linspace(0, np.pi, 200)
    power = np.where(turn < np.pi / 2, 2 / pointedness, 1)
    out = radius_mm * np.sin(turn) ** power
    along = np.where(turn < np.pi / 2, apical_mm, -basal_mm) * np.abs(np.cos(turn)) ** power
    along += (widest - CENTRE_FRACTION) * length_mm
    polar = np.arccos(_RAYS[:, :1, 2])
    radii = np.interp(polar, np.arctan2(out, along), np.hypot(out, along))
    oval = rng.uniform(0, 0.11) * np.cos(2 * np.radians(_ANGLES_DEG - rng.normal(0, 40)))
    uneven = _ripple(rng, rng.uniform(0.005, 0.036)) * np.sin(polar)
    outline: Floats = radii * (1 + oval * np.sin(polar) ** 2 + uneven)
    return outline


def _bullseye_radii(wall: Wall) -> Floats:
    points = wall.mid_mm[..., None] * _RAYS
    arcs = np.linalg.norm(np.diff(points, axis=0, prepend=points[:1]), axis=-1).cumsum(axis=0)
    rim = (wall.above_valve_mm(points) > BULLSEYE_MARGIN * wall.length_mm).sum(axis=0) - 1
    radii: Floats = np.minimum(arcs / arcs[rim, np.arange(SIDE)], _VALVE_RADIUS)
    return radii


def _ripple(rng: np.random.Generator, spread: float) -> Floats:
    """Smooth random variation over the rays."""
    phases = _RAYS @ rng.normal(0, 2.2, (3, 6)) + rng.uniform(0, 2 * np.pi, 6)
    ripple: Floats = np.cos(phases.astype(np.float32)).sum(axis=-1) * spread / np.sqrt(3)
    return ripple
