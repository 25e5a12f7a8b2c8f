"""The paper's experiment, and its tables: each strategy is tested on a site that it never saw."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from myopolar.cohorts.measures import agreement, auc, brier, compare_aucs, compare_briers
from myopolar.domain.errors import RefusedError
from myopolar.domain.study import Floats
from myopolar.imaging.segments import Flags
from myopolar.inference.perfusion.cad import COVARIATES
from myopolar.inference.perfusion.views import rounded
from myopolar_train.models.cad.calibration import sensitive_threshold
from myopolar_train.models.cad.examples import CadExamples
from myopolar_train.models.cad.strategies import STRATEGIES, Strategy
from myopolar_train.models.cad.training import EPOCHS, best, cross_validate, logits
from myopolar_train.site.pages import markdown_table

_LEAST_OF_EACH_CLASS = 2  # for an AUC
_BMI = COVARIATES.index("bmi")


class StrategyResult(NamedTuple):
    """One strategy's results."""

    internal: Floats  # each angiography patient's probability, from the fold that tested on them
    external: Floats  # the best fold's probabilities at the held-out site
    calls: Flags  # there, at the threshold from the training sites


class StrategyComparison(NamedTuple):
    """The two populations, and how each strategy did on them."""

    site: str  # the one held out
    training: CadExamples
    external: CadExamples
    strategies: dict[Strategy, StrategyResult]


def compare_strategies(
    examples: CadExamples, held_out_site: str | None, seed: int, epochs: int = EPOCHS
) -> StrategyComparison:
    """By default, the site with most low-likelihood patients is held out."""
    site, training, external = _hold_out_site(examples, held_out_site)
    tested = {}
    training.covariates[:, _BMI] = external.covariates[:, _BMI] = 0  # the paper's model lacks it
    for strategy in STRATEGIES:
        folds = cross_validate(training, strategy, seed, epochs)
        internal = np.empty(len(training))
        for split, network, _ in folds:
            internal[split.test] = rounded(logits(network, training[split.test])[:, 0])
        internal = internal[~training.augmenting]
        split, network, _ = best(folds)
        unseen = training[np.concatenate([split.validation, split.test])]
        threshold = sensitive_threshold(logits(network, unseen)[:, 0], unseen.cad)
        probabilities = rounded(logits(network, external)[:, 0])
        tested[strategy] = StrategyResult(internal, probabilities, probabilities >= threshold)
    return StrategyComparison(site, training, external, tested)


def _hold_out_site(examples: CadExamples, site: str | None) -> tuple[str, CadExamples, CadExamples]:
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


NOT_GIVEN = "–"

# Each measure's format, and what Miller et al., 2023, report of Models 1, 2 and 3.
_PAPER = {
    "Brier score": (".3f", "0.121", "0.108", "0.104"),
    "Brier score, women": (".3f", "0.124", "", "0.084"),
    "Brier score, men": (".3f", "0.121", "", "0.129"),
    "Brier score, angiography alone": (".3f", "", "", ""),
    "Brier score against Model 1, p": ("p", "", "", "0.003"),
    "The same in women, p": ("p", "", "<0.001", "<0.001"),
    "AUC": (".3f", "", "", "0.930"),
    "AUC, angiography alone": (".3f", "", "", "0.877"),
    "AUC against supine TPD, p": ("p", "", "", "0.010"),
    "Sensitivity": (".1%", "", "", "88%"),
    "False positives": (".1%", "31.5%", "", "21.2%"),
    "Positive at low likelihood": (".1%", "10.6%", "2.8%", "3.9%"),
    "AUC in the training sites' test folds": (".3f", "", "", ""),
}
_PAPER_TPD = {"Supine": ("0.900", "0.830"), "Upright": ("0.897", "0.829")}


def strategy_tables(runs: Sequence[StrategyComparison]) -> dict[str, str]:
    """Of several runs, each cell has the median and the range."""
    origins = {c.origin for run in runs for c in chain(run.training.cases, run.external.cases)}
    ours = "simulated" if "simulated" in origins else "patients"
    found = [[_measures(run, strategy) for run in runs] for strategy in STRATEGIES]
    strategies = markdown_table(
        [
            "At the held-out site",
            *(f"Model {number} ({ours})" for number in (1, 2, 3)),
            "Paper, Models 1 / 2 / 3 (patients)",
        ],
        (
            [
                name,
                *(_cell([run[row] for run in of_strategy], form) for of_strategy in found),
                " / ".join(figure or NOT_GIVEN for figure in paper),
            ]
            for row, (name, (form, *paper)) in enumerate(_PAPER.items())
        ),
    )
    tpd = markdown_table(
        ["AUC at the held-out site", f"Ours ({ours})", "Paper (patients)"],
        (
            [
                f"{position} TPD{', angiography alone' * angiography}",
                _cell([_tpd_auc(run, column, bool(angiography)) for run in runs], ".3f"),
                figure,
            ]
            for column, (position, figures) in enumerate(_PAPER_TPD.items())
            for angiography, figure in enumerate(figures)
        ),
    )
    return {"cad-strategies": strategies, "cad-tpd": tpd}


def _measures(run: StrategyComparison, strategy: Strategy) -> list[float]:
    """In the order of `_PAPER`. A group too small to measure gives NaN."""
    tested, site = run.strategies[strategy], run.external
    found, first, cad = tested.external, run.strategies["weighted"].external, site.cad
    everyone, angiography = np.ones(len(site), bool), ~site.low_likelihood
    calls = agreement(tested.calls, cad)
    return [
        *(
            brier(found[group], cad[group]) if group.any() else np.nan
            for group in (everyone, site.women, site.men, angiography)
        ),
        *(
            compare_briers(found[group], first[group], cad[group]).p
            if strategy != "weighted" and group.sum() > 1
            else np.nan
            for group in (everyone, site.women)
        ),
        _auc(found, cad),
        _auc(found[angiography], cad[angiography]),
        compare_aucs(found, site.tpd[:, 0], cad).p,
        calls.sensitivity,
        1 - calls.specificity,
        1 - agreement(tested.calls[~angiography], cad[~angiography]).specificity,
        _auc(tested.internal, run.training.cad[~run.training.augmenting]),
    ]


def _tpd_auc(run: StrategyComparison, column: int, angiography_alone: bool) -> float:
    site = run.external[~(run.external.low_likelihood & angiography_alone)]
    return _auc(site.tpd[:, column], site.cad)


def _auc(scores: Floats, cad: Flags) -> float:
    return auc(scores, cad).value if np.bincount(cad, minlength=2).min() > 1 else np.nan


def _cell(values: Sequence[float], form: str) -> str:
    def shown(value: float) -> str:
        if form == "p":
            return "<0.001" if value < 0.001 else f"{value:.3f}"
        return format(value, form)

    if np.isnan(values).any():
        return NOT_GIVEN
    median = shown(float(np.median(values)))
    return f"{median} ({shown(min(values))} to {shown(max(values))})" if values[1:] else median
