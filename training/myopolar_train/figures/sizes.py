"""The starter's network at other widths, each trained briefly on the same maps."""

import time
from dataclasses import replace

import numpy as np
import torch

from myopolar.cohorts.measures import auc
from myopolar.imaging.network_input import CHANNELS, network_input
from myopolar.inference.perfusion.normal_database import NormalDatabase
from myopolar.inference.perfusion.scoring import OnnxNetwork
from myopolar_train.export import to_onnx, to_safetensors
from myopolar_train.figures.tables import table
from myopolar_train.fitting import fit
from myopolar_train.networks.chebyshev import ChebyshevNetwork
from myopolar_train.simulation.studies import PHASES, simulate
from myopolar_train.starter import INPUTS, LEARNING_RATE, Recipe, fresh_batches

_FILTERS = ((4, 8), (8, 16), (16, 32))
_STEPS = 1000
_STUDIES = 4000


def sizes_table(normals: NormalDatabase, seed: int) -> str:
    """On unseen stress maps. Time is the processor's, against that of the served size."""
    torch.set_num_threads(1)
    unseen = simulate(np.random.default_rng(seed), _STUDIES)
    maps, truth = network_input(INPUTS, *unseen.scaled("stress", normals)), unseen.maps["stress"]
    served, rows, seconds = Recipe().architecture, {}, {}
    for filters in _FILTERS:
        torch.manual_seed(seed)
        network = ChebyshevNetwork(replace(served, filters=filters))
        batches = fresh_batches(np.random.default_rng(seed + 1), None, normals, PHASES)
        fit(network, batches, _STEPS, LEARNING_RATE, f"Filters {filters}")
        file = to_onnx(network, CHANNELS[INPUTS])
        forward, started = OnnxNetwork(file, "cpu"), time.process_time()
        whole, vessels, _ = forward(maps)
        seconds[filters] = time.process_time() - started
        rows[filters] = [
            "{} and {}".format(*filters) + " (served)" * (filters == served.filters),
            f"{auc(whole, truth.abnormal).value:.3f}",
            f"{((vessels > 0) == truth.vessels)[truth.abnormal].mean():.1%}",
            f"{len(PHASES) * len(file + to_safetensors(network)) / 1e6:.1f}",
        ]
    header = "Filters", "Map AUC (simulated)", "Territory agreement (simulated)", "MB, both phases"
    return table(
        [*header, "Relative time"],
        ([*row, f"{seconds[size] / seconds[served.filters]:.1f}"] for size, row in rows.items()),
    )
