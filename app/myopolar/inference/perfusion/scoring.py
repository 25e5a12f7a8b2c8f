"""One phase's network, from scaled maps to uncalibrated scores."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from myopolar.domain.study import Floats
from myopolar.imaging.network_input import Inputs, network_input
from myopolar.imaging.occlusion import Occlusion, occlude
from myopolar.imaging.segments import territory_maxima
from myopolar.inference.runtime import Processor, open_session, run_rows

# From (n, channels, 460) to outputs with n rows.
Forward = Callable[[NDArray[np.float32]], list[Floats]]

# Enough maps to share the reading of a large network's weights; more would spill the cache.
_OCCLUDED_TOGETHER = 8


class MapScores(NamedTuple):
    """Higher is more abnormal."""

    map: Floats  # (n,)
    vessels: Floats  # (n, 3)
    segments: Floats  # (n, 17)


class OnnxNetwork:
    """An ONNX file as a function of its one input."""

    def __init__(self, model: bytes, processor: Processor = "cpu", threads: int = 1) -> None:
        self._session = open_session(model, processor, threads)
        self.provider: str = self._session.get_providers()[0]

    def __call__(self, channels: NDArray[np.float32]) -> list[Floats]:
        return run_rows(self._session, {"maps": channels})


def score(
    forward: Forward,
    inputs: Inputs,
    localization: Literal["head"] | Occlusion,
    scaled: Floats,
    normal: Floats,
) -> MapScores:
    """Score (n, 460) maps, each scaled to its row of `normal`."""
    if localization == "head":
        return MapScores(*forward(network_input(inputs, scaled, normal)))

    def localize(rows: slice) -> tuple[Floats, Floats]:
        def logits(variants: Floats, peaks: Floats) -> Floats:
            means = normal[rows].repeat(peaks.shape[1], axis=0)
            channels = network_input(inputs, variants.reshape(means.shape), means, peaks.ravel())
            return forward(channels)[0].reshape(peaks.shape)

        return occlude(localization, logits, scaled[rows], normal[rows])

    starts = range(0, len(scaled), _OCCLUDED_TOGETHER)
    parts = [localize(slice(start, start + _OCCLUDED_TOGETHER)) for start in starts]
    whole, segments = map(np.concatenate, zip(*parts, strict=True))
    return MapScores(whole, territory_maxima(segments), segments)
