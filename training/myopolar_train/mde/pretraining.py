"""The compact networks, fitted on synthetic slices alone."""

from collections.abc import Iterable

import numpy as np
from tqdm import tqdm

from myopolar_train.device import seed_training
from myopolar_train.mde.batches import Example, examples_of
from myopolar_train.mde.fitting import BATCH, fit_locator, fit_reader, shuffled
from myopolar_train.mde.networks.compact import Locator, Reader
from myopolar_train.mde.simulation.studies import simulate


def simulated_examples(seeds: Iterable[int]) -> list[Example]:
    """The slices of one synthetic study for each seed."""
    progress = tqdm(seeds, "Simulating", leave=False, disable=None)
    return [example for seed in progress for example in examples_of(simulate(seed))]


def pretrain(studies: int, steps: int) -> tuple[Locator, Reader]:
    """Fit on the studies of the first seeds. The locator needs half the reader's `steps`."""
    examples = simulated_examples(range(studies))
    seed_training(0)
    rng = np.random.default_rng(0)
    locator, reader = Locator(), Reader()
    fit_locator(locator, rng, shuffled(rng, examples, BATCH), steps // 2, 4e-3)
    fit_reader(reader, rng, shuffled(rng, examples, BATCH), steps, 4e-3)
    return locator, reader
