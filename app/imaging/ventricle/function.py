"""Volumes and ejection fraction from a gated series."""

from dataclasses import dataclass

import numpy as np

from app.domain.study import Floats, Voxels
from app.imaging.ventricle.field import coarsened, crop
from app.imaging.ventricle.fit import fit_of
from app.imaging.ventricle.frame import Frame
from app.imaging.ventricle.rays import DEPTHS_MM, Network, profiles
from app.imaging.ventricle.wall import Wall

_FEWEST_GATES = 6
# Blur hides thickening, so each gate's own endocardium reads EF low, while a fixed volume of muscle
# inside the mid-wall reads it high. This blend of the two is unbiased on development phantoms.
_STEADINESS = 0.6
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
    if len(gated.counts) < _FEWEST_GATES:
        return None
    near = coarsened(crop(gated, summed.frame.centre_mm, float(DEPTHS_MM[-1]) + 15))
    gates = [Voxels(counts, near.affine) for counts in near.counts]
    frames = [summed.frame] * len(gates)
    for _ in range(2):
        reading = network(np.stack(list(map(profiles, gates, frames))))
        fits = [fit_of(frame, reading, n) for n, frame in enumerate(frames)]
        frames = [
            Frame(frame.to_patient(shift), frame.axes)
            for frame, shift in zip(frames, reading.centre_mm, strict=True)
        ]
    # Irregular beats starve the last gates of counts; their neighbours stand in for them.
    clear = np.flatnonzero(reading.logit > 0)
    if len(clear) < 0.75 * len(gates):
        return None
    walls = [fits[n].wall for n in clear]
    mid_ml = np.array([wall.volume_ml(wall.mid_mm) for wall in walls])
    muscle_ml = mid_ml - [wall.cavity_ml for wall in walls]
    muscle_ml += _STEADINESS * (muscle_ml.mean() - muscle_ml)
    curve = _smoothed(np.interp(range(len(gates)), clear, mid_ml - muscle_ml, period=len(gates)))
    function = Function(float(curve.max()), max(float(curve.min()), 0.1 * float(curve.max())))
    return function if function.edv_ml > 0 and function.ef >= _LEAST_EF else None


def _smoothed(curve: Floats) -> Floats:
    """Four harmonics hold a beat; more would let noise choose the extremes."""
    return np.fft.irfft(np.fft.rfft(curve)[:5], len(curve))
