"""The comparison of the strategies as Markdown, beside the paper's figures."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from myopolar.cohorts.measures import agreement, auc, brier, compare_aucs, compare_briers
from myopolar.domain.study import Floats
from myopolar.imaging.segments import Flags
from myopolar_train.cad.comparison import Comparison
from myopolar_train.cad.strategies import STRATEGIES, Strategy
from myopolar_train.figures.tables import table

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


def comparison_tables(runs: Sequence[Comparison]) -> dict[str, str]:
    """Of several runs, each cell has the median and the range."""
    origins = {c.origin for run in runs for c in chain(run.training.cases, run.external.cases)}
    ours = "simulated" if "simulated" in origins else "patients"
    found = [[_measures(run, strategy) for run in runs] for strategy in STRATEGIES]
    strategies = table(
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
    tpd = table(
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


def _measures(run: Comparison, strategy: Strategy) -> list[float]:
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
        _auc(tested.internal, run.training.cad),
    ]


def _tpd_auc(run: Comparison, column: int, angiography_alone: bool) -> float:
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
