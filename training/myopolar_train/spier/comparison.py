"""The paper's experiment: cross-validate each network, then localize with the best."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from tqdm import tqdm

from myopolar.domain.acquisition import Phase
from myopolar.domain.errors import RefusedError
from myopolar.domain.study import Floats
from myopolar.inference.manifest import MIN_PER_CLASS
from myopolar.inference.perfusion.scoring import Forward
from myopolar_train.simulation.studies import PHASES
from myopolar_train.spier.learning import as_input, running, train
from myopolar_train.spier.localization import Localization, localize
from myopolar_train.spier.maps import Maps
from myopolar_train.spier.presets import FOLDS, PRESETS, Family
from myopolar_train.splits import Rows, assign_folds


@dataclass(frozen=True, slots=True, eq=False)
class Trial:
    """One kind of network over all folds."""

    epochs: int
    parameters: int
    logits: Floats  # of each map, from the network that saw nothing of its patient


@dataclass(frozen=True, slots=True, eq=False)
class Comparison:
    """`localization` is by the `best` network, and None without enough segment labels."""

    maps: Maps
    folds: Rows
    trials: dict[Family, Trial]
    best: Family
    localization: Localization | None


def compare(maps: Maps, epochs: Mapping[Family, int], seed: int) -> Comparison:
    """A phase with too few patients of either class is left out."""
    phases = [phase for phase in PHASES if min(maps.at(phase).class_sizes()) >= MIN_PER_CLASS]
    if not phases:
        raise RefusedError(
            f"Cross-validation needs {MIN_PER_CLASS} patients with an abnormal map and "
            f"{MIN_PER_CLASS} with a normal one, at stress or at rest. Fill in `abnormal` for more."
        )
    maps = maps[np.isin(maps.phases, phases)]
    folds = assign_folds(maps.patients, maps.strata(), FOLDS, seed)
    trials: dict[Family, Trial] = {}
    for family, count in epochs.items():
        trials[family], networks = _cross_validate(family, maps, folds, count, seed)
        best = max(trials, key=lambda name: np.sum((trials[name].logits >= 0) == maps.abnormal))
        if family == best:
            best_networks = networks
    return Comparison(maps, folds, trials, best, localize(maps, folds, best_networks))


def _cross_validate(
    family: Family, maps: Maps, folds: Rows, epochs: int, seed: int
) -> tuple[Trial, dict[tuple[Phase, int], Forward]]:
    logits, networks = np.empty(len(maps)), {}
    runs = [(phase, fold) for phase in PHASES if phase in maps.phases for fold in range(FOLDS)]
    for phase, fold in tqdm(runs, PRESETS[family].title, unit="network", disable=None):
        seen = maps[folds != fold].at(phase)
        network = train(family, seen, epochs, seed + fold, f"Fold {fold + 1}, {phase}")
        networks[phase, fold] = forward = running(network)
        unseen = (folds == fold) & (maps.phases == phase)
        [logits[unseen]] = forward(as_input(maps[unseen]))
    parameters = sum(weights.numel() for weights in network.parameters())
    return Trial(epochs, parameters, logits), networks
