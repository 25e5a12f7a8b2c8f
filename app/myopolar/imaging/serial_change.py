"""How a polar map differs from an earlier one of the same heart, and where by more than noise."""

from typing import NamedTuple

import numpy as np

from myopolar.domain.study import Floats
from myopolar.imaging.normal_limits import healthy_level
from myopolar.imaging.segments import connected, segment_values

# All of these were set on simulated patients who were scanned twice: see docs/validation/priors.md.
# The valve plane is placed afresh in each study, which makes the base noisier.
_NOISE_BY_SEGMENT = np.repeat([1.3, 1.0], [6, 11])
_LEAST_NOISE = 0.025  # of the well-perfused wall's uptake
_LEAST_NOISE_OF_SEGMENTS = 0.0325  # a table of 17 values is often read from a few slices
_QUIET_SHARE, _NOISE_PER_QUIET_CHANGE = 0.3, 2.1
_MOST_OWN_NOISE = 0.065  # or a change of most of the wall would pass for noise
_EDGE = 2.0  # in units of noise: a segment under this is no part of a change
_LEAST_EXCESS = 2.0  # summed over a change's segments, beyond `_EDGE`
_MATCHED_SEGMENTS = 7


class SerialChange(NamedTuple):
    """Later minus earlier, as a fraction of the well-perfused wall's uptake."""

    scale: float  # that brings the later map to the earlier one's level
    nodes: Floats  # (460,)
    segments: Floats  # (17,)


def serial_change(earlier: Floats, later: Floats, segmental: tuple[bool, bool]) -> SerialChange:
    """Of two (460,) maps on any scales. `segmental` says which came as 17 segments."""
    level = float(healthy_level(earlier)[0])
    before, after = earlier / level, later / healthy_level(later)
    then, now = segment_values(before, segmental[0]), segment_values(after, segmental[1])
    # Counts are relative, so the maps are matched where the wall is best in both.
    best = np.argsort(np.minimum(then, now))[-_MATCHED_SEGMENTS:]
    gain = float(np.median(then[best] / np.maximum(now[best], 1e-6)))
    scale = gain * level / float(healthy_level(later)[0])
    return SerialChange(scale, gain * after - before, gain * now - then)


def beyond_noise(segments: Floats, segmental: bool) -> list[list[int]]:
    """Each group of neighbouring segments that have fallen, or risen, by more than noise.

    Noise is read from the pair itself, in the segments that changed least.
    """
    relative = segments / _NOISE_BY_SEGMENT
    own = _NOISE_PER_QUIET_CHANGE * float(np.quantile(np.abs(relative), _QUIET_SHARE))
    least = _LEAST_NOISE_OF_SEGMENTS if segmental else _LEAST_NOISE
    noise = np.hypot(least, min(own, _MOST_OWN_NOISE))
    found = []
    for excess in (sign * relative / noise - _EDGE for sign in (-1, 1)):
        groups = connected({int(n) + 1 for n in np.flatnonzero(excess > 0)})
        found += [g for g in groups if excess[np.subtract(g, 1)].sum() >= _LEAST_EXCESS]
    return found
