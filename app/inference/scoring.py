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
        # batch, so there each map runs alone and its result cannot depend on its company.
        parts = channels[:, None] if self.provider == CPU else [channels]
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
    outputs = forward(network_input(inputs, scaled, normal))
    if localization == "head":
        return Scores(*outputs)

    def localize(one: Floats, mean: Floats) -> Floats:
        return occlude(
            localization, lambda maps: forward(network_input(inputs, maps, mean))[0], one, mean
        )

    segments = np.array([localize(*pair) for pair in zip(scaled, normal, strict=True)])
    return Scores(outputs[0], territory_maxima(segments), segments)
