"""Separate random streams, so that no phantom is both learnt from and reported on."""

from typing import Literal, get_args

import numpy as np

Purpose = Literal["training", "development", "evaluation", "maps", "sample"]


def generator(purpose: Purpose, *numbers: int) -> np.random.Generator:
    """The stream for one phantom."""
    return np.random.default_rng([get_args(Purpose).index(purpose), *numbers])
