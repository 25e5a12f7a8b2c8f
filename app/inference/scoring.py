"""One phase's network, from scaled maps to uncalibrated scores."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.domain.study import Floats
from app.imaging.channels import Inputs, network_input
from app.imaging.localization import Occlusion, occlude
from app.imaging.segments import territory_maxima
from app.inference.runtime import CPU, Device, open_session

# From (n, channels, 460), or (n, variants, channels, 460), to outputs with a row for each map.
Forward = Callable[[NDArray[np.float32]], list[Floats]]


class Scores(NamedTuple):
    """Higher is more abnormal."""

    map: Floats  # (n,)
    vessels: Floats  # (n, 3)
    segments: Floats  # (n, 17)


class OnnxNetwork:
    """An ONNX file as a function of its one input."""

    def __init__(self, model: bytes, device: Device = "auto", threads: int = 1) -> None:
        self._session = open_session(model, device, threads)
        self.provider: str = self._session.get_providers()[0]

    def __call__(self, channels: NDArray[np.float32]) -> list[Floats]:
        # Matrix kernels round differently for different batch sizes. A CPU gains little from a
        # batch, so there each map runs with its own variants alone, whatever its company.
        runs = len(channels) if self.provider == CPU else 1
        parts = channels.reshape(runs, -1, *channels.shape[-2:])
        outputs = [self._session.run(None, {"maps": part}) for part in parts]
        return [np.concatenate(output, dtype=float) for output in zip(*outputs, strict=True)]


def score(
    forward: Forward,
    inputs: Inputs,
    localization: Literal["head"] | Occlusion,
    scaled: Floats,
    normal: Floats,
) -> Scores:
    """Score (n, 460) maps, each scaled to its row of `normal`."""
    if localization == "head":
        return Scores(*forward(network_input(inputs, scaled, normal)))

    def localize(one: Floats, mean: Floats) -> tuple[float, Floats]:
        def logits(variants: Floats, peaks: Floats) -> Floats:
            return forward(network_input(inputs, variants, mean, peaks)[None])[0]

        return occlude(localization, logits, one, mean)

    whole, segments = map(np.array, zip(*map(localize, scaled, normal), strict=True))
    return Scores(whole, territory_maxima(segments), segments)
