"""Volumes and ejection fraction from a gated series."""

from dataclasses import dataclass

import numpy as np

from myopolar.domain.study import Floats, Voxels
from myopolar.imaging.ventricle.fit import fit_of
from myopolar.imaging.ventricle.frame import Frame
from myopolar.imaging.ventricle.interpolation import coarsened, crop, sample
from myopolar.imaging.ventricle.rays import DEPTHS_MM, LATITUDES, Network, directions, profiles
from myopolar.imaging.ventricle.wall import Wall

MOMENTS = np.arange(8) / 8  # shares of the cycle, at which the wall is read

_FEWEST_GATES = 6
_LEAST_COUNTS = 0.4  # of a full gate's
_CLEAR_LATITUDES = 11  # of the base
_LEAST_LOGIT = -2.0
# Blur hides thickening, so the endocardium that is seen reads EF low. Two signs of it survive: the
# muscle keeps its volume, and a thicker wall is brighter. Their weights were set on phantoms.
_STEADINESS = 0.5
_THICKENING = 0.5
_LEAST_EF = 5.0  # below this the gates are alike, as when the trigger failed
_LEAST_BEAT_TO_NOISE = 6.0  # a ratio of variances, which noise alone seldom reaches
# Distances inside the mid-wall, and the weight of each in systole: counts arrive within the wall
# and leave from around it.
_INSIDE_MM, _ARRIVING = np.array([10.0, 5.0, -10.0]), np.array([1, 1, -0.5])
_SIDES = 5  # few enough that blur does not carry noise from one to the next


@dataclass(frozen=True, slots=True)
class Function:
    """The largest and smallest cavity of the beat."""

    edv_ml: float
    esv_ml: float

    @property
    def ef(self) -> float:
        """Ejection fraction, per cent."""
        return 100 * (1 - self.esv_ml / self.edv_ml)


@dataclass(frozen=True, slots=True, eq=False)
class Gates:
    """The gates that hold enough counts to read, near the heart, and brought to equal counts."""

    voxels: Voxels
    times: Floats  # of each, as a share of the cycle
    shares: Floats  # the counts that each came with, where a full gate has 1
    sent: int


@dataclass(frozen=True, slots=True, eq=False)
class Beat:
    """The ventricle through one cycle."""

    function: Function
    walls: list[Wall]  # as they were read, at evenly spaced moments
    cavities_ml: Floats  # at the same moments

    def volumes_ml(self, times: Floats) -> Floats:
        """The volume curve at these shares of the cycle. It stays between ESV and EDV."""
        return np.clip(
            smoothly(self.cavities_ml, times), self.function.esv_ml, self.function.edv_ml
        )


def readable_gates(gated: Voxels, summed: Wall) -> Gates:
    """Irregular beats starve the last gates, and some workstations scale each gate by itself."""
    reach_mm = summed.zoom * float(DEPTHS_MM[-1]) + 15
    near = coarsened(crop(gated, summed.frame.centre_mm, reach_mm))
    totals = near.counts.mean(axis=(1, 2, 3))
    usual = np.quantile(totals, 0.75)
    (full,) = np.nonzero(totals > _LEAST_COUNTS * usual)
    counts = np.ascontiguousarray(near.counts[full] / totals[full, None, None, None])
    return Gates(Voxels(counts, near.affine), full / len(totals), totals[full] / usual, len(totals))


def follow_beat(gates: Gates, summed: Wall, network: Network) -> Beat | None:
    """Follow the wall through the cycle. None when the gates cannot support a measurement."""
    if len(gates.times) < max(_FEWEST_GATES, 0.75 * gates.sent) or not _beats(gates, summed):
        return None
    zoom, moments = summed.zoom, _moments(gates)
    frames = [summed.frame] * len(moments)
    for _ in range(2):
        rays = [profiles(*view, zoom) for view in zip(moments, frames, strict=True)]
        reading = network(np.stack(rays)).enlarged(zoom)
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
    curve = smoothly(cavity_ml, MOMENTS)
    function = Function(float(curve.max()), max(float(curve.min()), 0.1 * float(curve.max())))
    beating = function.edv_ml > 0 and function.ef >= _LEAST_EF
    return Beat(function, walls, cavity_ml) if beating else None


def smoothly(at_moments: Floats, times: Floats) -> Floats:
    """Whatever was read at `MOMENTS`, as one smooth beat at these shares of the cycle."""
    return np.tensordot(_waves(times) @ np.linalg.pinv(_waves(MOMENTS)), at_moments, 1)


def _beats(gates: Gates, wall: Wall) -> bool:
    """Whether counts enter the cavity once a cycle from all sides together, as noise does not.

    The base counts too: in a small heart, or one with a still apex, it is most of what moves.
    """
    inside = _ARRIVING @ _wall_counts(gates.voxels, wall, _INSIDE_MM, LATITUDES)
    sides = inside.reshape(len(inside), _SIDES, -1).mean(axis=-1)
    waves = _waves(gates.times)[:, :3]
    once = waves @ np.linalg.pinv(waves) @ sides
    # What all sides share beyond the first harmonic is the shape of the beat, not noise.
    noise = (sides - once).var(axis=1, ddof=1).sum() / (len(sides) - 3)
    beat = sides.size * once.mean(axis=1).var() / 2
    return bool(beat > _LEAST_BEAT_TO_NOISE * noise)


def _moments(gates: Gates) -> list[Voxels]:
    weights = _waves(MOMENTS) @ np.linalg.pinv(_waves(gates.times))
    moments = np.tensordot(weights.astype(np.float32), gates.voxels.counts, 1)
    return [Voxels(counts, gates.voxels.affine) for counts in np.maximum(moments, 0)]


def _waves(times: Floats) -> Floats:
    """(times, 5): a mean and two harmonics. They hold a beat; more would follow the noise."""
    waves = [wave(2 * np.pi * n * times) for n in (1, 2) for wave in (np.cos, np.sin)]
    return np.column_stack([np.ones(len(times)), *waves])


def _wall_counts(voxels: Voxels, wall: Wall, inside_mm: Floats, latitudes: int) -> Floats:
    """(..., distances, sectors): mean counts inside the mid-wall, over the apical latitudes."""
    rays = directions()[:latitudes]
    depths_mm = wall.mid_mm[:latitudes] - inside_mm[:, None, None]
    counts = sample(voxels, wall.frame.to_patient(depths_mm[..., None] * rays))
    means: Floats = np.average(counts, axis=-2, weights=np.hypot(*rays[:, 0, :2].T))
    return means


def _brightness(voxels: Voxels, wall: Wall) -> float:
    return float(_wall_counts(voxels, wall, np.zeros(1), _CLEAR_LATITUDES).mean())
