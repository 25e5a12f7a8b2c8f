"""The paper's four networks by name, and how it trains each."""

from dataclasses import dataclass
from typing import Final, Literal

from myopolar.imaging.network_input import Inputs

Family = Literal["fcn", "cnn", "chebyshev", "cayley"]

INPUTS: Final[Inputs] = "uptake"
LEARNING_RATE: Final = 1e-3
MOMENTUM: Final = 0.9  # ours: the paper says only SGD
FOLDS: Final = 4


@dataclass(frozen=True, slots=True)
class Preset:
    """The part of the recipe that differs between networks."""

    title: str
    batch: int
    epochs: int


PRESETS: Final[dict[Family, Preset]] = {
    "fcn": Preset("FCN", batch=64, epochs=70),
    "cnn": Preset("CNN", batch=64, epochs=70),
    "chebyshev": Preset("Chebyshev", batch=30, epochs=60),
    "cayley": Preset("Cayley", batch=20, epochs=60),
}
