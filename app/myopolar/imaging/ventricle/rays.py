"""What the network sees and says. Training and serving both come through here."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from myopolar.domain.anatomy import SECTORS
from myopolar.domain.study import Floats, Voxels
from myopolar.imaging.ventricle.frame import Frame
from myopolar.imaging.ventricle.interpolation import sample

LATITUDES = 18
DEPTHS_MM = np.concatenate([np.arange(2.0, 51, 3), np.arange(54.0, 95, 4)])


class RayReading(NamedTuple):
    """The network's answer for a batch of frames, each in its own coordinates."""

    mid_mm: Floats  # (n, 18, 20): along each ray to the middle of the wall
    inner_mm: Floats  # (n, 18, 20): to the endocardium
    centre_mm: Floats  # (n, 3)
    axis: Floats  # (n, 3), of any length
    base_mm: Floats  # (n,): how far behind the frame's centre the middle of the valve lies
    tilt: Floats  # (n, 2): the valve plane's rise towards the apex, anteriorly and septally
    axis_error_deg: Floats  # (n,): the error that the network expects of itself
    base_error_mm: Floats  # (n,)
    logit: Floats  # (n,): that the frame lies in a left ventricle and points to its apex

    @classmethod
    def of(cls, surfaces: Floats, pose: Floats) -> "RayReading":
        """Name the network's two outputs."""
        errors = np.exp(np.minimum(pose[:, 9:11], 5)).T
        geometry = pose[:, :3], pose[:, 3:6], pose[:, 6], pose[:, 7:9]
        return cls(surfaces[:, 0], surfaces[:, 1], *geometry, errors[0], errors[1], pose[:, 11])

    def enlarged(self, zoom: float) -> "RayReading":
        """The geometry in the patient, from profiles that were taken with this `zoom`.

        Expected errors stay as read, so that their limits grow with the heart.
        """
        lengths = "mid_mm", "inner_mm", "centre_mm", "base_mm"
        return self._replace(**{name: zoom * getattr(self, name) for name in lengths})


Network = Callable[[Floats], RayReading]  # takes a batch of `profiles`


@cache
def directions(latitudes: int = LATITUDES, sectors: int = SECTORS) -> Floats:
    """(latitudes, sectors, 3) unit rays, apex first, counterclockwise from anterior."""
    polar = (np.arange(latitudes)[:, None] + 0.5) * np.pi / latitudes
    around = np.arange(sectors) * 2 * np.pi / sectors
    parts = np.sin(polar) * np.cos(around), np.sin(polar) * np.sin(around), np.cos(polar)
    return np.stack(np.broadcast_arrays(*parts), axis=-1)


_POINTS_MM = DEPTHS_MM[:, None, None, None] * directions()


def profiles(voxels: Voxels, frame: Frame, zoom: float = 1) -> Floats:
    """(depths, latitudes, sectors) counts along each ray, with a typical wall near 1.

    Rays that are `zoom` times as long show the heart that much smaller.
    """
    counts = sample(voxels, frame.to_patient(zoom * _POINTS_MM))
    peaks = np.sort(counts[:17, :14].max(axis=0), axis=None)
    level = peaks[len(peaks) * 2 // 3]
    return np.minimum(counts / level, 8) if level > 0 else np.zeros_like(counts)
