"""The tables of docs/validation/spier.md."""

import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from myopolar_train.papers.spier import published
from myopolar_train.papers.spier.comparison import compare_networks
from myopolar_train.papers.spier.maps import SingleMaps
from myopolar_train.papers.spier.published import Family
from myopolar_train.papers.spier.tables import comparison_tables
from myopolar_train.simulation.maps.files import write_simulated_cohort
from myopolar_train.site.cohort.loading import load_cases
from myopolar_train.site.pages import markdown_table

_SEED = 946
_STUDIES = 2000  # enough to hold the paper's number of abnormal rest grids
_EPOCHS = {family: preset.epochs for family, preset in published.PRESETS.items()}


def paper_sized_maps(camera: int | None = None) -> SingleMaps:
    """As many simulated grids of each phase and class as the paper had."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "cohort.csv")
        write_simulated_cohort(path, _STUDIES, _SEED, camera)
        cases = load_cases(path).cases
    maps = SingleMaps.of(case for case in cases if case.study.maps[0].form == "grid")
    chosen = [
        np.flatnonzero((maps.phases == phase) & (maps.abnormal == abnormal))[np.arange(count)]
        for phase, counts in published.MAPS.items()
        for abnormal, count in zip((True, False), counts, strict=True)
    ]
    return maps[np.concatenate(chosen)]


def tables(
    _real_data: Path | None, checkpoints: Path | None = None, networks: Sequence[Family] = ()
) -> dict[str, str]:
    """Each table by the name of its mark. No public cohort has reads of single maps."""
    epochs = {family: _EPOCHS[family] for family in networks or _EPOCHS}
    cohorts = {"One camera": paper_sized_maps(_SEED), "The wide simulator": paper_sized_maps()}
    with tempfile.TemporaryDirectory() as scratch:
        compare = partial(compare_networks, seed=_SEED, checkpoints=checkpoints or Path(scratch))
        one, wide = (comparison_tables(compare(maps, epochs)) for maps in cohorts.values())
        if "chebyshev" in epochs:  # the paper's choice, whichever agreed best here
            alone = compare(cohorts["One camera"], {"chebyshev": epochs["chebyshev"]})
            one["chebyshev-localization"] = comparison_tables(alone)["localization"]
    of_wide = {f"wide-{name}": wide[name] for name in ("classification", "localization")}
    return one | of_wide | {"spread": spread_table(cohorts)}


def spread_table(cohorts: dict[str, SingleMaps]) -> str:
    """How much each cohort's normal maps differ from one another."""
    normal = {name: maps.values[~maps.abnormal] for name, maps in cohorts.items()}
    spreads = {name: (v / v.max(1, keepdims=True)).std(0).mean() for name, v in normal.items()}
    return markdown_table(
        ["Simulated cohort", "Standard deviation of a normal map's node, % of its maximum"],
        ([name, f"{100 * spread:.1f}"] for name, spread in spreads.items()),
    )
