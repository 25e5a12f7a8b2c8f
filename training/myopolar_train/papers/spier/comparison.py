"""The paper's experiment: cross-validate each network, then localize with the best."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tqdm import tqdm

from myopolar.domain.acquisition import Phase
from myopolar.domain.errors import RefusedError
from myopolar.domain.study import Floats
from myopolar.inference.manifest import MIN_PER_CLASS
from myopolar.inference.perfusion.scoring import Forward
from myopolar_train.core.splits import Rows, assign_folds
from myopolar_train.papers.spier.localization import Localization, localize
from myopolar_train.papers.spier.maps import SingleMaps
from myopolar_train.papers.spier.published import FOLDS, PRESETS, Family
from myopolar_train.papers.spier.training import as_forward, as_input, train
from myopolar_train.simulation.maps.studies import PHASES


@dataclass(frozen=True, slots=True, eq=False)
class NetworkResult:
    """One kind of network over all folds."""

    epochs: int
    parameters: int
    logits: Floats  # of each map, from the network that saw nothing of its patient


@dataclass(frozen=True, slots=True, eq=False)
class NetworkComparison:
    """`localization` is by the `best` network, and None without enough segment labels."""

    maps: SingleMaps
    folds: Rows
    trials: dict[Family, NetworkResult]
    best: Family
    localization: Localization | None


def compare_networks(
    maps: SingleMaps, epochs: Mapping[Family, int], seed: int, checkpoints: Path | None = None
) -> NetworkComparison:
    """A phase with too few patients of either class is left out.

    An interrupted comparison goes on from what it left in `checkpoints`.
    """
    phases = [phase for phase in PHASES if min(maps.at(phase).class_sizes()) >= MIN_PER_CLASS]
    if not phases:
        raise RefusedError(
            f"Cross-validation needs {MIN_PER_CLASS} patients with an abnormal map and "
            f"{MIN_PER_CLASS} with a normal one, at stress or at rest. Fill in `abnormal` for more."
        )
    maps = maps[np.isin(maps.phases, phases)]
    folds = assign_folds(maps.patients, maps.strata(), FOLDS, seed)
    trials: dict[Family, NetworkResult] = {}
    for family, count in epochs.items():
        trials[family], networks = _cross_validate(family, maps, folds, count, seed, checkpoints)
        best = max(trials, key=lambda name: np.sum((trials[name].logits >= 0) == maps.abnormal))
        if family == best:
            best_networks = networks
    return NetworkComparison(maps, folds, trials, best, localize(maps, folds, best_networks))


def _cross_validate(
    family: Family, maps: SingleMaps, folds: Rows, epochs: int, seed: int, checkpoints: Path | None
) -> tuple[NetworkResult, dict[tuple[Phase, int], Forward]]:
    logits, networks = np.empty(len(maps)), {}
    runs = [(phase, fold) for phase in PHASES if phase in maps.phases for fold in range(FOLDS)]
    for phase, fold in tqdm(runs, PRESETS[family].title, unit="network", disable=None):
        seen = maps[folds != fold].at(phase)
        network = train(family, seen, epochs, seed + fold, f"Fold {fold + 1}, {phase}", checkpoints)
        networks[phase, fold] = forward = as_forward(network)
        unseen = (folds == fold) & (maps.phases == phase)
        [logits[unseen]] = forward(as_input(maps[unseen]))
    parameters = sum(weights.numel() for weights in network.parameters())
    return NetworkResult(epochs, parameters, logits), networks
