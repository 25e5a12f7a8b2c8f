"""Where a defect lies, according to a network that only says whether there is one."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from app.domain.anatomy import NODES, SEGMENTS
from app.domain.study import Floats
from app.imaging.logistic import expit
from app.imaging.segments import SHARES

Occlusion = Literal["occlusion", "logit-drop", "keep-one"]


def occlude(
    method: Occlusion, network: Callable[[Floats, Floats], Floats], scaled: Floats, normal: Floats
) -> tuple[float, Floats]:
    """One map's logit and its 17 segments' scores. `network` gives logits from maps and peaks.

    `occlusion` is Spier's: heal one segment, and read the probability that the map is now normal.
    `logit-drop` reads how far the logit fell instead, which a saturated probability hides.
    `keep-one` heals all the other segments, and reads the logit.
    """
    healed, mostly = (1 - SHARES, normal) if method == "keep-one" else (SHARES, scaled)
    maps = np.vstack([scaled + healed * (normal - scaled), scaled.reshape(1, NODES)])
    # Scaled to its own maximum, a map with one bright segment would look dim everywhere else.
    logits = network(maps, np.r_[np.full(SEGMENTS, mostly.max()), scaled.max()])
    occluded, whole = logits[:SEGMENTS], logits.item(SEGMENTS)
    if method == "occlusion":
        return whole, expit(-occluded)
    return whole, (whole - occluded if method == "logit-drop" else occluded)
