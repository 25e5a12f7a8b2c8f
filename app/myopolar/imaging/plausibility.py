"""Whether a map could be of a heart at all. The sickest heart must pass."""

import numpy as np

from myopolar.domain.anatomy import RINGS, SECTORS, SEGMENTS
from myopolar.domain.study import Floats
from myopolar.imaging.normal_limits import healthy_level
from myopolar.imaging.segments import NEIGHBOURS, SEGMENT_BOUNDS, Flags

_LEAST_RANGE = 0.01  # of the maximum
_LEAST_WALL = 0.12  # the healthy wall, as a fraction of the hottest node
_LEAST_COHERENCE = 0.25  # correlation of neighbouring nodes; white noise has 0 ± 0.05
_MOST_PATCHINESS = 0.2
_NO_MATCH = 0.3  # a larger step counts no more, or a few dense defects would pass for noise
# Dense focal defects are patchy too, but they leave most of the wall intact.
_INTACT_SEGMENTS = 10
_INTACT_UPTAKE = 0.7


def _unexplained() -> Floats:
    """Projects 17 values onto what a level for each ring and waves round the wall leave over."""
    inner, _, angle_deg, _ = np.array(SEGMENT_BOUNDS).T
    angle = np.radians(angle_deg)
    waves = [
        wave(turns * angle) * (inner >= from_radius)
        for wave in (np.sin, np.cos)
        for turns, from_radius in ((1, 0.25), (1, 0.75), (2, 0.5))
    ]
    basis = np.array([*(inner == radius for radius in set(inner)), *waves]).T
    projection: Floats = np.eye(SEGMENTS) - basis @ np.linalg.pinv(basis)
    return projection


_UNEXPLAINED = _unexplained()
_FAULTS = (
    "it is constant",
    "nearly all its counts lie in one spot",
    "neighbouring values are unrelated, as in noise",
)


def faults(nodes: Floats) -> list[str | None]:
    """For (n, 460) maps with a maximum of 1 (or all zero): why each is no heart, or None."""
    failed = np.array(
        [
            np.ptp(nodes, axis=1) < _LEAST_RANGE,
            healthy_level(nodes)[:, 0] < _LEAST_WALL,
            _coherence(nodes) < _LEAST_COHERENCE,
        ]
    )
    return [_FAULTS[row.index(True)] if any(row) else None for row in failed.T.tolist()]


def _coherence(nodes: Floats) -> Floats:
    maps = (nodes - nodes.mean(axis=1, keepdims=True)).reshape(-1, RINGS, SECTORS)
    radial = np.einsum("nij,nij->n", maps[:, 1:], maps[:, :-1])
    around = np.einsum("nij,nij->n", maps[:, :, 1:], maps[:, :, :-1])
    coherence: Floats = np.minimum(radial, around) / (np.einsum("nij,nij->n", maps, maps) + 1e-12)
    return coherence


def are_uneven(segments: Floats) -> Flags:
    """(n, 17) to (n,). In most hearts, segments follow a smooth pattern or match a neighbour."""
    ordered = np.sort(segments, axis=1)
    brightest = ordered[:, -4:].sum(axis=1) / 4
    steps = np.abs(segments[:, :, None] - segments[:, None])
    nearest = np.where(NEIGHBOURS, steps, _NO_MATCH * brightest[:, None, None]).min(axis=2)
    apart = np.abs(segments @ _UNEXPLAINED) + nearest
    uneven = apart.sum(axis=1) / SEGMENTS > _MOST_PATCHINESS * brightest
    patchy: Flags = uneven & (ordered[:, -_INTACT_SEGMENTS] < _INTACT_UPTAKE * brightest)
    return patchy
