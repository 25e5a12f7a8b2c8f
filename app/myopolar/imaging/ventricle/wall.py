"""The wall as a surface: a radius along every ray, cut off by an oblique valve plane."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from myopolar.domain.acquisition import Pose
from myopolar.domain.study import Floats
from myopolar.imaging.ventricle.frame import Frame
from myopolar.imaging.ventricle.rays import directions

_FINE = 72  # latitudes at which the surface is traced and integrated
_WIDEST_MM, _LONGEST_MM = 44.0, 118.0  # radius and length of the hearts that the network learnt
_MOST_ZOOM = 1.9


@dataclass(frozen=True, slots=True, eq=False)
class Wall:
    """A left ventricle. Radii lie along `directions` and carry on past the valve plane."""

    frame: Frame
    mid_mm: Floats  # (latitudes, an even number of sectors)
    inner_mm: Floats
    base_mm: float  # from the centre back along the axis to the valve plane
    tilt: Floats  # (2,): the plane's rise towards the apex for each mm anterior and septal

    @property
    def pose(self) -> Pose:
        return Pose(
            centre_mm=self.frame.centre_mm.round(2).tolist(),
            axis=self.frame.axis.round(5).tolist(),
            base_mm=round(self.base_mm, 2),
        )

    @property
    def length_mm(self) -> float:
        """From the valve plane to the middle of the apex."""
        return self.base_mm + float(self.mid_mm[0].mean())

    @property
    def tip_mm(self) -> float:
        """From the centre to the apex, exactly as the contours draw it."""
        return float(_refined(self.mid_mm)[0].mean() * directions(_FINE)[0, 0, 2])

    @property
    def radius_mm(self) -> float:
        """Of the mid-wall, in the short-axis slice through the centre."""
        half = len(self.mid_mm) // 2
        return float(self.mid_mm[half - 1 : half + 1].mean())

    @property
    def zoom(self) -> float:
        """How much to lengthen the rays, so that the network sees a heart of a size that it knows.

        It rises from 1 without a step, which would pass for dilation between rest and stress.
        """
        excess = max(self.radius_mm / _WIDEST_MM, self.length_mm / _LONGEST_MM) - 1
        return float(np.clip(1 + 1.5 * excess, 1, _MOST_ZOOM))

    @property
    def valve_mm(self) -> Floats:
        """Where the axis meets the valve plane, in patient coordinates."""
        return self.frame.centre_mm - self.base_mm * self.frame.axis

    @property
    def cavity_ml(self) -> float:
        return self.volume_ml(self.inner_mm)

    def above_valve_mm(self, local_mm: Floats) -> Floats:
        """How far points lie on the apical side of the valve plane, along the axis."""
        return local_mm[..., 2] + self.base_mm - local_mm[..., :2] @ self.tilt

    def volume_ml(self, radii_mm: Floats) -> float:
        """What a surface and the valve plane enclose."""
        rays = directions(_FINE, radii_mm.shape[1])
        descent = np.maximum(self.base_mm - self.above_valve_mm(rays), 1e-6)
        reach_mm = np.minimum(_refined(radii_mm), self.base_mm / descent)
        solid_angle = np.hypot(rays[..., 0], rays[..., 1]) * 2 * np.pi**2 / descent.size
        return float((reach_mm**3 * solid_angle).sum() / 3000)

    def meridians(self, fractions: Floats, short_mm: float = 0) -> Floats:
        """(fractions, sectors, 3) local mid-wall points, by length along the wall.

        0 is the apex and 1 lies `short_mm` before the valve plane.
        """
        points = _refined(self.mid_mm)[..., None] * directions(_FINE, self.mid_mm.shape[1])
        apex = np.broadcast_to(points[0].mean(axis=0), points[:1].shape)
        points = np.concatenate([apex, points])
        arcs = np.linalg.norm(np.diff(points, axis=0, prepend=apex), axis=-1).cumsum(axis=0)
        past = np.maximum.accumulate(short_mm - self.above_valve_mm(points), axis=0)
        ends = _along(np.zeros_like(arcs[:1]), past, arcs[..., None])[..., 0]
        return _along(fractions[:, None] * ends, arcs, points)


def _along(wanted: Floats, rising: Floats, values: Floats) -> Floats:
    """`np.interp` in all sectors at once. Each array is (points, sectors, ...)."""
    before = np.clip((rising <= wanted[:, None]).sum(axis=1) - 1, 0, len(rising) - 2)
    low, high = ((at, np.arange(rising.shape[1])) for at in (before, before + 1))
    share = np.clip((wanted - rising[low]) / np.maximum(rising[high] - rising[low], 1e-12), 0, 1)
    found: Floats = values[low] + share[..., None] * (values[high] - values[low])
    return found


def _refined(radii_mm: Floats) -> Floats:
    # A meridian and the one opposite make a closed curve, which a Fourier series interpolates.
    opposite = np.roll(radii_mm, radii_mm.shape[1] // 2, axis=1)[::-1]
    refined: Floats = _interpolator(len(radii_mm)) @ np.concatenate([radii_mm, opposite])
    return refined


@cache
def _interpolator(latitudes: int) -> Floats:
    fine = (np.arange(_FINE) + 0.5) * np.pi / _FINE
    apart = fine[:, None] - (np.arange(2 * latitudes) + 0.5) * np.pi / latitudes
    harmonics = np.arange(1, min(latitudes, _FINE))
    weights: Floats = 0.5 + np.cos(apart[..., None] * harmonics).sum(axis=-1)
    return weights / latitudes
