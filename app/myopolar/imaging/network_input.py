"""What the networks see of a map and of a pair. Training and serving both call these."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

from myopolar.domain.anatomy import NODES, RINGS, SECTORS
from myopolar.domain.study import Floats
from myopolar.imaging.grid import blur

Inputs = Literal["uptake", "deviation"]
CHANNELS: dict[Inputs, int] = {"uptake": 1, "deviation": 2}
CHANGE_CHANNELS = 6

# Detail finer than this tells of the camera and the sender's grid, not of the heart.
_BLUR = blur(rings=1.2, sectors=0.6)
_HOTTEST = 1.25  # times normal: beyond it lies spill from liver or gut
_TYPICAL_LOSS = 0.15
# The 60th to 90th percentiles of a ring.
_HEALTHY_SECTORS = slice(12, 18)
_DIMMEST_RING = 0.5  # a ring that is all defect has no healthy part to compare with


def network_input(
    inputs: Inputs, scaled: Floats, normal: Floats, peaks: Floats | None = None
) -> NDArray[np.float32]:
    """(n, 460) maps, scaled to their `normal` mean, to (n, channels, 460).

    `uptake` is Spier's input, the map over its maximum.
    An occluded map has the `peaks` of the map that it was made from, in place of its maximum.
    """
    if inputs == "deviation":
        return deviation(scaled / normal)
    peaks = scaled.max(axis=-1) if peaks is None else peaks
    return (scaled / peaks[:, None])[:, None].astype(np.float32)


def deviation(relative: Floats) -> NDArray[np.float32]:
    """(n, 460) maps, as fractions of normal uptake, to (n, 2, 460).

    The channels are the loss against normal uptake, and against the healthy part of the same ring.
    The second is blind to the profile from apex to base, where cameras and programs differ most.
    """
    ratio = _BLUR(np.minimum(relative, _HOTTEST).reshape(-1, RINGS, SECTORS))
    ring_level = np.sort(ratio, axis=-1)[..., _HEALTHY_SECTORS].mean(axis=-1, keepdims=True)
    both = np.stack([ratio, ratio / np.maximum(ring_level, _DIMMEST_RING)], 1, dtype=np.float32)
    return ((1 - both) / _TYPICAL_LOSS).reshape(len(relative), -1, NODES)


_OFF_THE_BASE = 19 * SECTORS  # the last rings move with the valve plane
# Of the change at those nodes, in order. Ischaemia of half the wall leaves all three as they were.
_LOW, _UNCHANGED, _MIDDLE = (round(share * _OFF_THE_BASE) for share in (0.05, 0.35, 0.5))
_TYPICAL_CHANGE = 0.1
_TYPICAL_NOISE, _LEAST_NOISE = 0.05, 0.015
_MOST_IN_NOISES = 8


def change_input(
    at_stress: NDArray[np.float32], at_rest: NDArray[np.float32]
) -> NDArray[np.float32]:
    """Two `deviation`s to (n, 6, 460): that of stress, the loss at rest, and `regained_uptake`."""
    return np.concatenate([at_stress, at_rest[:, :1], regained_uptake(at_stress, at_rest)], axis=1)


def regained_uptake(
    at_stress: NDArray[np.float32], at_rest: NDArray[np.float32]
) -> NDArray[np.float32]:
    """Two `deviation`s to (n, 3, 460): what rest regains, that over the noise, and the noise.

    The pair's noise is measured where stress is the brighter, which ischaemia cannot cause.
    """
    change = (at_stress[:, 0] - at_rest[:, 0]) * _TYPICAL_LOSS
    ordered = np.sort(change[:, :_OFF_THE_BASE])
    change -= ordered[:, _UNCHANGED, None]
    noise = np.maximum(ordered[:, _MIDDLE] - ordered[:, _LOW], _LEAST_NOISE)[:, None]
    channels = (
        change / _TYPICAL_CHANGE,
        (change / noise).clip(-_MOST_IN_NOISES, _MOST_IN_NOISES) / 2,
        np.broadcast_to(np.log(noise / _TYPICAL_NOISE), change.shape),
    )
    return np.stack(channels, axis=1, dtype=np.float32)
