"""Volumes and ejection fraction from a gated series."""

from dataclasses import dataclass

import numpy as np

from app.domain.study import Floats, Voxels
from app.imaging.ventricle.field import coarsened, crop, sample
from app.imaging.ventricle.fit import fit_of
from app.imaging.ventricle.frame import Frame
from app.imaging.ventricle.rays import DEPTHS_MM, Network, directions, profiles
from app.imaging.ventricle.wall import Wall

_FEWEST_GATES = 6
_LEAST_COUNTS = 0.4  # of a full gate's
_MOMENTS = 8
_CLEAR_LATITUDES = 11
_LEAST_LOGIT = -2.0
# Blur hides thickening, so the endocardium that is seen reads EF low. Two signs of it survive: the
# muscle keeps its volume, and a thicker wall is brighter. Their weights were set on phantoms.
_STEADINESS = 0.5
_THICKENING = 0.5
_LEAST_EF = 5.0  # below this the gates are alike, as when the trigger failed


@dataclass(frozen=True, slots=True)
class Function:
    """The largest and smallest cavity of the beat."""

    edv_ml: float
    esv_ml: float

    @property
    def ef(self) -> float:
        """Ejection fraction, per cent."""
        return 100 * (1 - self.esv_ml / self.edv_ml)


def measure_function(gated: Voxels, summed: Wall, network: Network) -> Function | None:
    """Follow the wall through the beat. None when the gates cannot support a measurement."""
    near = coarsened(crop(gated, summed.frame.centre_mm, float(DEPTHS_MM[-1]) + 15))
    if not (moments := _beat(near)):
        return None
    frames = [summed.frame] * len(moments)
    for _ in range(2):
        reading = network(np.stack(list(map(profiles, moments, frames))))
        walls = [fit_of(frame, reading, n).wall for n, frame in enumerate(frames)]
        frames = [
            Frame(frame.to_patient(shift), frame.axes)
            for frame, shift in zip(frames, reading.centre_mm, strict=True)
        ]
    brightness = np.array(list(map(_brightness, moments, walls)))
    if np.quantile(reading.logit, 0.25) < _LEAST_LOGIT or not brightness.all():
        return None
    mid_ml = np.array([wall.volume_ml(wall.mid_mm) for wall in walls])
    muscle_ml = mid_ml - [wall.cavity_ml for wall in walls]
    muscle_ml += _STEADINESS * (muscle_ml.mean() - muscle_ml)
    cavity_ml = (mid_ml - muscle_ml) * (brightness.mean() / brightness) ** _THICKENING
    waves = _waves(len(moments))
    curve = waves @ np.linalg.pinv(waves) @ cavity_ml
    function = Function(float(curve.max()), max(float(curve.min()), 0.1 * float(curve.max())))
    return function if function.edv_ml > 0 and function.ef >= _LEAST_EF else None


def _beat(gated: Voxels) -> list[Voxels]:
    """Equally bright moments of one smooth beat, or none if too few gates hold counts."""
    # Irregular beats starve the last gates, and some workstations scale each gate by itself.
    totals = gated.counts.mean(axis=(1, 2, 3))
    full = totals > _LEAST_COUNTS * np.quantile(totals, 0.75)
    if full.sum() < max(_FEWEST_GATES, 0.75 * len(full)):
        return []
    weights = _waves(_MOMENTS) @ np.linalg.pinv(_waves(len(full))[full]) / totals[full]
    moments = np.tensordot(weights.astype(np.float32), gated.counts[full], 1)
    return [Voxels(counts, gated.affine) for counts in np.maximum(moments, 0)]


def _waves(steps: int) -> Floats:
    """(steps, 5): a mean and two harmonics. They hold a beat; more would follow the noise."""
    turn = np.arange(steps) * 2 * np.pi / steps
    waves = [wave(harmonic * turn) for harmonic in (1, 2) for wave in (np.cos, np.sin)]
    return np.column_stack([np.ones(steps), *waves])


def _brightness(voxels: Voxels, wall: Wall) -> float:
    """The mean counts of the mid-wall, clear of the base."""
    rays = directions()[:_CLEAR_LATITUDES]
    counts = sample(voxels, wall.frame.to_patient(wall.mid_mm[:_CLEAR_LATITUDES, :, None] * rays))
    return float(np.average(counts, weights=np.hypot(rays[..., 0], rays[..., 1])))
