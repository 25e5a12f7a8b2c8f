"""The logistic function. SciPy has it too, but takes longer to import than a report to make."""

import math

import numpy as np

from myopolar.domain.study import Floats


def expit(logits: Floats) -> Floats:
    """Logits to probabilities, without overflow."""
    probabilities: Floats = (1 + np.tanh(logits / 2)) / 2
    return probabilities


def logit(probability: float) -> float:
    """The inverse of `expit`."""
    return math.log(probability / (1 - probability))
