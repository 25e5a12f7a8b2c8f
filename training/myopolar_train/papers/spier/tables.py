"""A comparison as Markdown, with the paper's figures beside it."""

from collections.abc import Iterable

import numpy as np

from myopolar.cohorts.measures import agreement, auc
from myopolar.domain.acquisition import Phase
from myopolar.domain.anatomy import SEGMENTS, VESSELS
from myopolar.imaging.segments import IN_TERRITORY, Flags
from myopolar_train.papers.spier import published
from myopolar_train.papers.spier.comparison import NetworkComparison
from myopolar_train.papers.spier.localization import Localization
from myopolar_train.papers.spier.maps import SingleMaps
from myopolar_train.papers.spier.published import FOLDS, PRESETS
from myopolar_train.papers.spier.reader_agreement import reader_agreement
from myopolar_train.simulation.maps.studies import PHASES
from myopolar_train.site.pages import markdown_table

HEADINGS = {
    "training": "Networks",
    "folds": "Table 1: agreement in each fold",
    "classification": "Table 2: classification",
    "localization": "Table 3: localization",
    "vessels": "Table 4: localization by territory",
    "frequency": "How often each segment is abnormal",
    "readers": "Agreement between readers",
}
_MEASURES = "agreement / sensitivity / specificity, %"


def comparison_tables(found: NetworkComparison) -> dict[str, str]:
    """By the names in `HEADINGS`. Those that the cohort has no labels for are left out."""
    source = f"Ours ({origin(found.maps)})"
    tables = {
        "training": _training(found),
        "folds": _folds(found, source),
        "classification": _classification(found, source),
    }
    if located := found.localization:
        note = f"{PRESETS[found.best].title} networks on {len(located.truth)} abnormal maps."
        tables |= {
            "localization": f"{_localization(located, source)}\n\n{note}",
            "vessels": _vessels(located, source),
            "frequency": _frequency(located, source),
        }
    if readers := _readers(found.maps):
        tables["readers"] = readers
    return tables


def origin(maps: SingleMaps) -> str:
    """The word that goes with every figure."""
    return "patients" if all(case.origin == "patient" for case, _ in maps.sources) else "simulated"


def _training(found: NetworkComparison) -> str:
    return markdown_table(
        ["Network", "Parameters", "In the paper", "Batch", "Epochs trained", "In the paper"],
        (
            [
                PRESETS[family].title,
                *(f"{count:,}" for count in (trial.parameters, published.PARAMETERS[family])),
                *map(str, (PRESETS[family].batch, trial.epochs, PRESETS[family].epochs)),
            ]
            for family, trial in found.trials.items()
        ),
    )


def _phases(maps: SingleMaps) -> dict[Phase, Flags]:
    return {phase: maps.phases == phase for phase in PHASES if phase in maps.phases}


def _folds(found: NetworkComparison, source: str) -> str:
    rows = []
    for phase, of_phase in _phases(found.maps).items():
        folds = [of_phase & (found.folds == fold) for fold in range(FOLDS)]
        truth = found.maps.abnormal
        sizes = [f"{fold.sum()} ({truth[fold].sum()})" for fold in folds]
        abnormal, normal = published.MAPS[phase]
        rows.append([phase, "Maps (abnormal)", *sizes, f"{abnormal + normal} ({abnormal}) in all"])
        for family, trial in found.trials.items():
            ours = [agreement(trial.logits[fold] >= 0, truth[fold]).agreement for fold in folds]
            theirs = _listed(published.BY_FOLD[family][phase])
            rows.append([phase, PRESETS[family].title, *(_listed([100 * x]) for x in ours), theirs])
    folds_named = [f"Fold {fold + 1}" for fold in range(FOLDS)]
    return markdown_table(
        ["Phase", f"{source}: agreement, %", *folds_named, published.SOURCE], rows
    )


def _classification(found: NetworkComparison, source: str) -> str:
    rows = []
    for phase, of_phase in _phases(found.maps).items():
        for family, trial in found.trials.items():
            logits, truth = trial.logits[of_phase], found.maps.abnormal[of_phase]
            area = auc(logits, truth)
            rows.append(
                [
                    phase,
                    PRESETS[family].title,
                    f"{area.value:.3f} ({area.low:.2f} to {area.high:.2f})",
                    _measures(logits >= 0, truth),
                    _listed(published.CLASSIFICATION[family][phase]),
                ]
            )
    header = ["Phase", "Network", f"{source}: AUC", f"{source}: {_MEASURES}", published.SOURCE]
    return markdown_table(header, rows)


def _localization(found: Localization, source: str) -> str:
    rows = [
        [
            f"{source}, `{method}`",
            f"{calls.auc:.3f}",
            f"{calls.threshold:.2f}",
            _measures(calls.positive, found.truth),
            _measures(calls.positive @ IN_TERRITORY.T, found.truth @ IN_TERRITORY.T),
        ]
        for method, calls in found.methods.items()
    ]
    theirs = map(_listed, (published.SEGMENTS, published.TERRITORIES))
    rows.append([published.SOURCE, "–", str(published.THRESHOLD), *theirs])
    header = ["", "Segment AUC", "Threshold", f"17 segments: {_MEASURES}", "3 territories"]
    return markdown_table(header, rows)


def _vessels(found: Localization, source: str) -> str:
    truth = IN_TERRITORY @ found.truth.T
    rows = [
        [f"{source}, `{method}`", *map(_measures, IN_TERRITORY @ calls.positive.T, truth)]
        for method, calls in found.methods.items()
    ]
    rows.append([published.SOURCE, *(_listed(published.BY_VESSEL[vessel]) for vessel in VESSELS)])
    return markdown_table([_MEASURES.capitalize(), *VESSELS], rows)


def _frequency(found: Localization, source: str) -> str:
    return markdown_table(
        [f"{source}: % of abnormal maps", *(str(index + 1) for index in range(SEGMENTS))],
        (
            [name, *(f"{100 * share:.0f}" for share in shares)]
            for name, shares in found.frequencies().items()
        ),
    )


def _readers(maps: SingleMaps) -> str | None:
    rows = [
        [
            f"{' and '.join(pair.readers)} ({origin(maps)})",
            str(pair.maps_read),
            _listed([pair.maps], 2),
            str(pair.maps_marked),
            _listed([pair.segments], 2),
            _listed([pair.territories], 2),
        ]
        for pair in reader_agreement(maps)
    ]
    theirs = published.LOCALIZED_MAPS, published.SEGMENT_KAPPA, published.TERRITORY_KAPPA
    header = ["Cohen's kappa", "Maps", "Normal or not", "Abnormal maps", "Segments", "Territories"]
    return (
        markdown_table(header, [*rows, [published.SOURCE, "–", "–", *map(str, theirs)]])
        if rows
        else None
    )


def _measures(calls: Flags, truth: Flags) -> str:
    return _listed(100 * share for share in agreement(calls, truth))


def _listed(numbers: Iterable[float], decimals: int = 1) -> str:
    return " / ".join("–" if np.isnan(x) else f"{x:.{decimals}f}" for x in numbers)
