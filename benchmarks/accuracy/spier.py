"""The tables of docs/spier.md."""

import tempfile
from pathlib import Path

import numpy as np

from myopolar_train.papers.spier import published
from myopolar_train.papers.spier.comparison import compare_networks
from myopolar_train.papers.spier.maps import SingleMaps
from myopolar_train.papers.spier.tables import comparison_tables
from myopolar_train.simulation.maps.files import write_simulated_cohort
from myopolar_train.site.cohort.loading import load_cases

_SEED = 946
_STUDIES = 2000  # enough to hold the paper's number of abnormal rest grids
_EPOCHS = {family: preset.epochs for family, preset in published.PRESETS.items()}


def paper_sized_maps() -> SingleMaps:
    """As many simulated grids of each phase and class as the paper had."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "cohort.csv")
        write_simulated_cohort(path, _STUDIES, _SEED)
        cases = load_cases(path).cases
    maps = SingleMaps.of(case for case in cases if case.study.maps[0].form == "grid")
    chosen = [
        np.flatnonzero((maps.phases == phase) & (maps.abnormal == abnormal))[np.arange(count)]
        for phase, counts in published.MAPS.items()
        for abnormal, count in zip((True, False), counts, strict=True)
    ]
    return maps[np.concatenate(chosen)]


def tables(_real_data: Path | None, checkpoints: Path | None = None) -> dict[str, str]:
    """Each table by the name of its mark. No public cohort has reads of single maps."""
    return comparison_tables(compare_networks(paper_sized_maps(), _EPOCHS, _SEED, checkpoints))
