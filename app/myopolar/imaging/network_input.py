"""What a network sees of a map. Training and serving both call `network_input`."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

from myopolar.domain.anatomy import NODES, RINGS, SECTORS
from myopolar.domain.study import Floats
from myopolar.imaging.grid import blur

Inputs = Literal["uptake", "deviation"]
CHANNELS: dict[Inputs, int] = {"uptake": 1, "deviation": 2}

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

    `uptake` is Spier's input, the map over its maximum. `deviation` is the loss against normal
    uptake, then the loss against the healthy part of the same ring. The second is blind to the
    profile from apex to base, which is where cameras and programs differ most.
    An occluded map has the `peaks` of the map that it was made from, in place of its maximum.
    """
    if inputs == "uptake":
        peaks = scaled.max(axis=-1) if peaks is None else peaks
        return (scaled / peaks[:, None])[:, None].astype(np.float32)
    ratio = _BLUR(np.minimum(scaled / normal, _HOTTEST).reshape(-1, RINGS, SECTORS))
    ring_level = np.sort(ratio, axis=-1)[..., _HEALTHY_SECTORS].mean(axis=-1, keepdims=True)
    both = np.stack([ratio, ratio / np.maximum(ring_level, _DIMMEST_RING)], 1, dtype=np.float32)
    return ((1 - both) / _TYPICAL_LOSS).reshape(len(scaled), -1, NODES).astype(np.float32)
