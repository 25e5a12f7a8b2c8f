"""How the paper trains its four networks, and its results on patients, in per cent."""

from dataclasses import dataclass
from typing import Final, Literal

from myopolar.domain.acquisition import Phase
from myopolar.domain.anatomy import Vessel
from myopolar.imaging.network_input import Inputs

Family = Literal["fcn", "cnn", "chebyshev", "cayley"]

INPUTS: Final[Inputs] = "uptake"
LEARNING_RATE: Final = 1e-3
MOMENTUM: Final = 0.9  # ours: the paper says only SGD
FOLDS: Final = 4


@dataclass(frozen=True, slots=True)
class SpierPreset:
    """The part of the recipe that differs between networks."""

    title: str
    batch: int
    epochs: int


PRESETS: Final[dict[Family, SpierPreset]] = {
    "fcn": SpierPreset("FCN", batch=64, epochs=70),
    "cnn": SpierPreset("CNN", batch=64, epochs=70),
    "chebyshev": SpierPreset("Chebyshev", batch=30, epochs=60),
    "cayley": SpierPreset("Cayley", batch=20, epochs=60),
}


Measures = tuple[float, float, float]  # agreement, sensitivity, specificity

SOURCE: Final = "Spier 2019 (patients)"
MAPS: Final[dict[Phase, tuple[int, int]]] = {
    "stress": (206, 237),
    "rest": (237, 266),
}  # abnormal, normal
PARAMETERS: Final[dict[Family, int]] = {
    "fcn": 212_982,
    "cnn": 12_462_594,
    "chebyshev": 12_399_730,
    "cayley": 5_999_204,
}
BY_FOLD: Final[dict[Family, dict[Phase, tuple[float, ...]]]] = {
    "fcn": {"stress": (84.7, 83.8, 81.1, 83.6), "rest": (77.8, 80.1, 88.1, 91.2)},
    "cnn": {"stress": (88.3, 81.1, 73.0, 89.1), "rest": (84.1, 85.7, 85.7, 79.2)},
    "chebyshev": {"stress": (91.9, 91.9, 90.9, 90.0), "rest": (84.7, 84.9, 90.5, 96.0)},
    "cayley": {"stress": (92.0, 90.0, 91.0, 90.0), "rest": (84.0, 87.2, 90.4, 93.6)},
}
CLASSIFICATION: Final[dict[Family, dict[Phase, Measures]]] = {
    "fcn": {"stress": (83.3, 71.4, 93.8), "rest": (84.3, 80.5, 87.0)},
    "cnn": {"stress": (82.9, 65.8, 98.0), "rest": (83.7, 76.8, 90.0)},
    "chebyshev": {"stress": (91.2, 85.7, 95.9), "rest": (89.3, 85.1, 92.8)},
    "cayley": {"stress": (90.8, 84.3, 95.8), "rest": (88.8, 86.9, 90.0)},
}
THRESHOLD: Final = 0.4
LOCALIZED_MAPS: Final = 30
SEGMENTS: Final[Measures] = (83.1, 47.2, 94.4)
TERRITORIES: Final[Measures] = (78.8, 83.2, 70.8)
BY_VESSEL: Final[dict[Vessel, Measures]] = {
    "LAD": (63.6, 50.0, 71.4),
    "LCx": (77.3, 84.2, 33.3),
    "RCA": (95.4, 100.0, 85.7),
}
SEGMENT_KAPPA: Final = 0.79
TERRITORY_KAPPA: Final = 0.87
