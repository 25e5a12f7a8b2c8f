"""Whether a map could be of a heart at all. The sickest heart must pass."""

import numpy as np

from app.domain.anatomy import RINGS, SECTORS, SEGMENTS
from app.domain.study import Floats
from app.imaging.limits import healthy_level
from app.imaging.segments import SHARES, Flags, segment_values

_LEAST_RANGE = 0.01  # of the maximum
_LEAST_WALL = 0.12  # the healthy wall, as a fraction of the hottest node
_LEAST_COHERENCE = 0.25  # correlation of neighbouring nodes; white noise has 0 ± 0.05
_MOST_PATCHINESS = 0.245

_TOUCHING = (SHARES @ SHARES.T > 0.05) & ~np.eye(SEGMENTS, dtype=bool)
_ONE, _OTHER = np.nonzero(np.triu(_TOUCHING))

_FAULTS = (
    "it is constant",
    "nearly all its counts lie in one spot",
    "neighbouring values are unrelated, as in noise",
    "its segments jump up and down as no pattern of perfusion does",
)


def faults(nodes: Floats, segmental: Flags) -> list[str | None]:
    """For (n, 460) maps with a maximum of 1 (or all zero): why each is no heart, or None."""
    level = healthy_level(nodes)
    failed = np.array(
        [
            np.ptp(nodes, axis=1) < _LEAST_RANGE,
            level[:, 0] < _LEAST_WALL,
            _coherence(nodes) < _LEAST_COHERENCE,
            patchiness(segment_values(nodes, segmental) / level.clip(1e-9)) > _MOST_PATCHINESS,
        ]
    )
    return [_FAULTS[row.index(True)] if any(row) else None for row in failed.T.tolist()]


def _coherence(nodes: Floats) -> Floats:
    maps = (nodes - nodes.mean(axis=1, keepdims=True)).reshape(-1, RINGS, SECTORS)
    radial = np.einsum("nij,nij->n", maps[:, 1:], maps[:, :-1])
    around = np.einsum("nij,nij->n", maps[:, :, 1:], maps[:, :, :-1])
    coherence: Floats = np.minimum(radial, around) / (np.einsum("nij,nij->n", maps, maps) + 1e-12)
    return coherence


def patchiness(segments: Floats) -> Floats:
    """The typical step between touching segments. A defect has an edge; noise is all edges."""
    steps = np.sort(np.abs(segments[:, _ONE] - segments[:, _OTHER]), axis=1)
    typical: Floats = steps[:, len(_ONE) // 4 : len(_ONE) * 3 // 5].mean(axis=1)
    return typical
