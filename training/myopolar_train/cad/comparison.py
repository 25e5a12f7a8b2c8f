"""The paper's experiment: each strategy is trained on some sites, and tested on another."""

from typing import NamedTuple

import numpy as np

from myopolar.domain.errors import RefusedError
from myopolar.domain.study import Floats
from myopolar.imaging.segments import Flags
from myopolar.inference.perfusion.views import rounded
from myopolar_train.cad.calibration import sensitive_threshold
from myopolar_train.cad.examples import Examples
from myopolar_train.cad.folds import EPOCHS, best, cross_validate, logits
from myopolar_train.cad.strategies import STRATEGIES, Strategy

_LEAST_OF_EACH_CLASS = 2  # for an AUC


class Tested(NamedTuple):
    """One strategy's results."""

    internal: Floats  # each training patient's probability, from the fold that tested on them
    external: Floats  # the best fold's probabilities at the held-out site
    calls: Flags  # there, at the threshold from the training sites


class Comparison(NamedTuple):
    """The two populations, and how each strategy did on them."""

    site: str  # the one held out
    training: Examples
    external: Examples
    strategies: dict[Strategy, Tested]


def compare(
    examples: Examples, held_out_site: str | None, seed: int, epochs: int = EPOCHS
) -> Comparison:
    """By default, the site with most low-likelihood patients is held out."""
    site, training, external = _parted(examples, held_out_site)
    tested = {}
    for strategy in STRATEGIES:
        folds = cross_validate(training, strategy, seed, epochs)
        internal = np.empty(len(training))
        for split, network, _ in folds:
            internal[split.test] = rounded(logits(network, training[split.test])[:, 0])
        split, network, _ = best(folds)
        unseen = training[np.concatenate([split.validation, split.test])]
        threshold = sensitive_threshold(logits(network, unseen)[:, 0], unseen.cad)
        probabilities = rounded(logits(network, external)[:, 0])
        tested[strategy] = Tested(internal, probabilities, probabilities >= threshold)
    return Comparison(site, training, external, tested)


def _parted(examples: Examples, site: str | None) -> tuple[str, Examples, Examples]:
    """A patient who was also seen elsewhere is held out with all their studies."""
    of_rows = np.array([case.site or "" for case in examples.cases])
    sites = sorted(set(of_rows.tolist()) - {""})
    if site is None and sites:
        site = max(sites, key=lambda name: examples.low_likelihood[of_rows == name].sum())
    there = {case.patient for case in examples.cases if site and case.site == site}
    held_out = np.array([case.patient in there for case in examples.cases])
    if not site or held_out.all() or not held_out.any():
        raise RefusedError(
            f"The comparison trains on some sites and tests on another, and the cohort's sites are "
            f"{', '.join(sites) or 'not given'}. Fill in `site`, and hold out one of two or more."
        )
    if np.bincount(examples.cad[held_out], minlength=2).min() < _LEAST_OF_EACH_CLASS:
        raise RefusedError(f"Site {site} needs patients with CAD and without. Hold out another.")
    return site, examples[~held_out], examples[held_out]
