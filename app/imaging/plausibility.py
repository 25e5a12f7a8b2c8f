"""Whether a map could be of a heart at all. The sickest heart must pass."""

import numpy as np

from app.domain.anatomy import RINGS, SECTORS, SEGMENTS
from app.domain.study import Floats
from app.imaging.limits import healthy_level
from app.imaging.segments import SEGMENT_BOUNDS, Flags, segment_values

_LEAST_RANGE = 0.01  # of the maximum
_LEAST_WALL = 0.12  # the healthy wall, as a fraction of the hottest node
_LEAST_COHERENCE = 0.25  # correlation of neighbouring nodes; white noise has 0 ± 0.05
_MOST_PATCHINESS = 0.12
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
    return np.eye(SEGMENTS) - basis @ np.linalg.pinv(basis)


_UNEXPLAINED = _unexplained()
_FAULTS = (
    "it is constant",
    "nearly all its counts lie in one spot",
    "neighbouring values are unrelated, as in noise",
    "its segments jump up and down as no pattern of perfusion does",
)


def faults(nodes: Floats, segmental: Flags) -> list[str | None]:
    """For (n, 460) maps with a maximum of 1 (or all zero): why each is no heart, or None."""
    failed = np.array(
        [
            np.ptp(nodes, axis=1) < _LEAST_RANGE,
            healthy_level(nodes)[:, 0] < _LEAST_WALL,
            _coherence(nodes) < _LEAST_COHERENCE,
            _patchy(segment_values(nodes, segmental)),
        ]
    )
    return [_FAULTS[row.index(True)] if any(row) else None for row in failed.T.tolist()]


def _coherence(nodes: Floats) -> Floats:
    maps = (nodes - nodes.mean(axis=1, keepdims=True)).reshape(-1, RINGS, SECTORS)
    radial = np.einsum("nij,nij->n", maps[:, 1:], maps[:, :-1])
    around = np.einsum("nij,nij->n", maps[:, :, 1:], maps[:, :, :-1])
    coherence: Floats = np.minimum(radial, around) / (np.einsum("nij,nij->n", maps, maps) + 1e-12)
    return coherence


def _patchy(segments: Floats) -> Flags:
    ordered = np.sort(segments, axis=1)
    brightest = ordered[:, -4:].sum(axis=1) / 4
    uneven = np.abs(segments @ _UNEXPLAINED).sum(axis=1) / SEGMENTS > _MOST_PATCHINESS * brightest
    patchy: Flags = uneven & (ordered[:, -_INTACT_SEGMENTS] < _INTACT_UPTAKE * brightest)
    return patchy
