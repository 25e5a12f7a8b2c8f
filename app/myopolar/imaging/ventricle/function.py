"""Volumes and ejection fraction from a gated series."""

from dataclasses import dataclass

import numpy as np

from myopolar.domain.study import Floats, Voxels
from myopolar.imaging.ventricle.fit import fit_of
from myopolar.imaging.ventricle.frame import Frame
from myopolar.imaging.ventricle.interpolation import coarsened, crop, sample
from myopolar.imaging.ventricle.rays import DEPTHS_MM, Network, directions, profiles
from myopolar.imaging.ventricle.wall import Wall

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
_LEAST_BEAT_TO_NOISE = 6.0  # a ratio of variances, which noise alone seldom reaches
_INSIDE_MM = np.array([5.0, 10.0])  # from the mid-wall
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


def measure_function(gated: Voxels, summed: Wall, network: Network) -> Function | None:
    """Follow the wall through the beat. None when the gates cannot support a measurement."""
    zoom = summed.zoom
    near = coarsened(crop(gated, summed.frame.centre_mm, zoom * float(DEPTHS_MM[-1]) + 15))
    # Irregular beats starve the last gates, and some workstations scale each gate by itself.
    totals = near.counts.mean(axis=(1, 2, 3))
    full = totals > _LEAST_COUNTS * np.quantile(totals, 0.75)
    if full.sum() < max(_FEWEST_GATES, 0.75 * len(full)):
        return None
    gates = Voxels(near.counts[full] / totals[full, None, None, None], near.affine)
    gate_waves = _waves(len(full))[full]
    if not _beats(gates, gate_waves, summed):
        return None
    moments = _moments(gates, gate_waves)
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
    waves = _waves(len(moments))
    curve = waves @ np.linalg.pinv(waves) @ cavity_ml
    function = Function(float(curve.max()), max(float(curve.min()), 0.1 * float(curve.max())))
    return function if function.edv_ml > 0 and function.ef >= _LEAST_EF else None


def _beats(gates: Voxels, waves: Floats, wall: Wall) -> bool:
    """Whether counts enter the cavity once a cycle from all sides together, as noise does not."""
    inside = [_wall_counts(Voxels(gate, gates.affine), wall, _INSIDE_MM) for gate in gates.counts]
    sides = np.reshape(inside, (len(inside), _SIDES, -1)).mean(axis=-1)
    once = waves[:, :3] @ np.linalg.pinv(waves[:, :3]) @ sides
    # What all sides share beyond the first harmonic is the shape of the beat, not noise.
    noise = (sides - once).var(axis=1, ddof=1).sum() / (len(sides) - 3)
    beat = sides.size * once.mean(axis=1).var() / 2
    return bool(beat > _LEAST_BEAT_TO_NOISE * noise)


def _moments(gates: Voxels, waves: Floats) -> list[Voxels]:
    """Evenly spaced moments of one smooth beat."""
    weights = _waves(_MOMENTS) @ np.linalg.pinv(waves)
    moments = np.tensordot(weights.astype(np.float32), gates.counts, 1)
    return [Voxels(counts, gates.affine) for counts in np.maximum(moments, 0)]


def _waves(steps: int) -> Floats:
    """(steps, 5): a mean and two harmonics. They hold a beat; more would follow the noise."""
    turn = np.arange(steps) * 2 * np.pi / steps
    waves = [wave(harmonic * turn) for harmonic in (1, 2) for wave in (np.cos, np.sin)]
    return np.column_stack([np.ones(steps), *waves])


def _wall_counts(voxels: Voxels, wall: Wall, inside_mm: Floats) -> Floats:
    """Each sector's mean counts at some distances inside the mid-wall, clear of the base."""
    rays = directions()[:_CLEAR_LATITUDES]
    depths_mm = wall.mid_mm[:_CLEAR_LATITUDES] - inside_mm[:, None, None]
    counts = sample(voxels, wall.frame.to_patient(depths_mm[..., None] * rays)).mean(axis=0)
    means: Floats = np.average(counts, axis=0, weights=np.hypot(rays[..., 0], rays[..., 1]))
    return means


def _brightness(voxels: Voxels, wall: Wall) -> float:
    return float(_wall_counts(voxels, wall, np.zeros(1)).mean())
