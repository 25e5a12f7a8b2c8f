"""Where a defect lies, according to a network that only says whether there is one."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from myopolar.domain.anatomy import NODES, SEGMENTS
from myopolar.domain.study import Floats
from myopolar.imaging.logistic import expit
from myopolar.imaging.segments import SHARES

Occlusion = Literal["occlusion", "logit-drop", "keep-one"]


def occlude(
    method: Occlusion, network: Callable[[Floats, Floats], Floats], scaled: Floats, normal: Floats
) -> tuple[Floats, Floats]:
    """The logit and 17 segment scores of (n, 460) maps.

    `network` gives (n, 18) logits from (n, 18, 460) variants and their (n, 18) peaks.
    `occlusion` heals one segment, and reads the probability that the map is now normal. Spier's
    method does so with one value for the segment, and this with the normal mean of each node.
    `logit-drop` reads how far the logit fell instead, which a saturated probability hides.
    `keep-one` heals all the other segments, and reads the logit.
    """
    healed, mostly = (1 - SHARES, normal) if method == "keep-one" else (SHARES, scaled)
    healed = np.vstack([healed, np.zeros(NODES)])  # the last variant is the map itself
    variants = scaled[:, None] + healed * (normal - scaled)[:, None]
    # Scaled to its own maximum, a map with one bright segment would look dim everywhere else.
    peaks = np.column_stack([*[mostly.max(axis=1)] * SEGMENTS, scaled.max(axis=1)])
    logits = network(variants, peaks)
    occluded, whole = logits[:, :SEGMENTS], logits[:, SEGMENTS]
    if method == "occlusion":
        return whole, expit(-occluded)
    return whole, (whole[:, None] - occluded if method == "logit-drop" else occluded)
