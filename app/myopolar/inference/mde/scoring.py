"""From a stack to its ventricle and its logits. Training scores its folds here too."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from myopolar.domain.mde import PATTERNS, Stack
from myopolar.domain.study import Floats
from myopolar.imaging.mde import resampling
from myopolar.imaging.mde.locating import is_found, is_ventricle, locate, overview, recentre
from myopolar.imaging.mde.nulling import Contrast, contrast_of
from myopolar.imaging.mde.resampling import Ring

Network = Callable[[NDArray[np.float32]], Sequence[Floats]]

_RECENTRINGS = 2
_CLASSIFIER_BATCH = 16  # bounds the memory of the large networks


class Networks(NamedTuple):
    """The classifier, where there is one, names the patterns in the reader's place."""

    locator: Network
    reader: Network
    classifier: Network | None = None
    close_up: int | None = None  # as in the manifest


class SliceScores(NamedTuple):
    """Logits are (slices, patterns)."""

    rings: list[Ring]
    logits: Floats
    reader_logits: Floats
    absent: NDArray[np.bool_]  # slices that are blank, or all with no ventricle or no nulling
    wrong_contrast: Contrast | None = None


def score(stack: Stack, networks: Networks) -> SliceScores:
    """Find the ventricle, centre on it, and read each slice."""
    [votes] = networks.locator(overview(stack)[:, None])
    rings = locate(votes)
    contrast = contrast_of(stack, rings)  # before the reader, whose outline fails on dark blood
    for _ in range(_RECENTRINGS):
        _, tissues = networks.reader(_channels(resampling.unroll(stack, rings)))
        inside = 1 - softmax(tissues, axis=1)[:, 0]
        rings = [recentre(*pair) for pair in zip(rings, inside, strict=True)]
    unrolled = resampling.unroll(stack, rings)
    channels = _channels(unrolled)
    # The reader's strides make it depend a little on where the rays start and which way they run.
    turned = [np.roll(channels, 3 * k, axis=3)[..., :: (-1) ** k].copy() for k in range(4)]
    readings = [networks.reader(turn) for turn in turned]
    logits = reader_logits = np.mean([patterns for patterns, _ in readings], axis=0, dtype=float)
    if networks.classifier:
        side = networks.close_up or resampling.PAPER_SIDE
        squares = resampling.squares(stack, rings, side, bool(networks.close_up))[:, None]
        batches = np.split(squares, range(_CLASSIFIER_BATCH, len(squares), _CLASSIFIER_BATCH))
        logits = np.concatenate([networks.classifier(batch)[0] for batch in batches], dtype=float)
    found = is_found(votes)
    readable = 1 - softmax(reader_logits, axis=1)[:, PATTERNS.index("nondiagnostic")]
    ventricle = found and is_ventricle(votes, softmax(readings[0][1], axis=1), readable)
    absent = (np.ptp(unrolled, axis=(1, 2)) == 0) | (not (ventricle and contrast.nulled))
    wrong_contrast = contrast if found and not contrast.nulled else None
    return SliceScores(rings, logits, reader_logits, absent, wrong_contrast)


def _channels(unrolled: Floats) -> NDArray[np.float32]:
    return resampling.ray_channels(unrolled, np.array([resampling.stack_levels(unrolled)]))
