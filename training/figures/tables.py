"""The measurements as Markdown, and their places in a page."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import get_args

import numpy as np

from app.inference.analyser import Analyser
from app.inference.bundle import Bundle
from training.figures.patients import measure_patients
from training.figures.phantoms import measure_phantoms
from training.figures.real_uptake import DEPTHS, Spread, measure_real_uptake
from training.figures.simulated import SimulatedFigures, compare_localization, measure_simulated
from training.simulation.fields import Draw
from training.simulation.studies import simulate

_SEED = 91  # no part of the starter is fitted on it
_STUDIES = 10_000
_LOCALIZED_STUDIES = 1000
_TABLE_STUDIES = 900
_PHANTOM_PATIENTS = 200


def starter_tables(bundle: Bundle, spectf: Path | None) -> dict[str, str]:
    """Each table by the name of its mark."""
    analyser, rng = Analyser(bundle), np.random.default_rng(_SEED)
    simulated = measure_simulated(analyser, simulate(rng, _STUDIES))
    methods = compare_localization(bundle, simulate(rng, _LOCALIZED_STUDIES))
    tables = {
        "real-uptake": _real_uptake(analyser, Draw(rng, _TABLE_STUDIES)),
        "phantoms": _phantoms(analyser),
        "simulated": _simulated(simulated),
        "calibration": table(
            ["Probability (simulated)", "Calibration error"],
            ([name.capitalize(), f"{e:.3f}"] for name, e in simulated.calibration_errors.items()),
        ),
        "localization": table(
            ["Method", "Segment AUC (simulated)", "Territory AUC (simulated)"],
            ([f"`{name}`", *(f"{a:.3f}" for a in areas)] for name, areas in methods.items()),
        ),
    }
    return {"patients": _patients(analyser, spectf), **tables} if spectf else tables


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A Markdown table."""
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def rewrite(page: str, tables: Mapping[str, str]) -> str:
    """Replace what lies between `<!-- NAME -->` and `<!-- end -->`."""
    return re.sub(
        r"(<!-- ([\w-]+) -->\n)(.*?)(\n?<!-- end -->)",
        lambda mark: f"{mark[1]}{tables[mark[2]]}\n<!-- end -->" if mark[2] in tables else mark[0],
        page,
        flags=re.DOTALL,
    )


def _patients(analyser: Analyser, spectf: Path) -> str:
    found = measure_patients(analyser, spectf)
    aucs = table(
        ["Score", "AUC (patients)", "95% interval"],
        (
            [name, f"{a.value:.3f}", f"{a.low:.2f} to {a.high:.2f}"]
            for name, a in found.aucs.items()
        ),
    )
    return (
        f"{aucs}\n\nAt the starter's threshold, {found.calls.specificity:.1%} of the normal "
        f"patients are called normal and {found.calls.sensitivity:.1%} of the abnormal ones "
        f"abnormal. Of the {found.studies} studies, {found.nondiagnostic} are nondiagnostic."
    )


def _real_uptake(analyser: Analyser, draw: Draw) -> str:
    rows = []
    for spread, segmental in product(get_args(Spread), (False, True)):
        found = measure_real_uptake(analyser, draw, spread, segmental)
        rates = found.called_normal, *found.territory, *found.patch
        rows.append([spread, "segments" if segmental else "grid", *(f"{r:.1%}" for r in rates)])
    defects = [f"{depth:.0%} {shape}" for shape in ("territory", "patch") for depth in DEPTHS]
    return table(["Spread (simulated)", "Sent as", "Normal called normal", *defects], rows)


def _phantoms(analyser: Analyser) -> str:
    found = measure_phantoms(analyser, _SEED, _PHANTOM_PATIENTS)
    return table(
        ["Phantom volumes (simulated)", "Cases", "Right"],
        ([name, str(len(right)), f"{right.mean():.1%}"] for name, right in found.items()),
    )


def _simulated(found: SimulatedFigures) -> str:
    columns = [
        [
            f"{x:.1%}"
            for x in (*of.maps, of.segments.sensitivity, of.segments.specificity, *of.vessels)
        ]
        for of in found.phases.values()
    ]
    paper = {
        "Map agreement": "91.2% stress, 89.3% rest",
        "Map sensitivity": "85.7% stress, 85.1% rest",
        "Map specificity": "95.9% stress, 92.8% rest",
        "Segment sensitivity": "47.2%",
        "Segment specificity": "94.4%",
        "LAD agreement": "63.6%",
        "LCx agreement": "77.3%",
        "RCA agreement": "95.4%",
    }
    header = ["", "Stress (simulated)", "Rest (simulated)", "Spier 2019 (patients)"]
    return (
        f"{table(header, zip(paper, *columns, paper.values(), strict=True))}\n\n"
        f"For the whole study, agreement is {found.study.agreement:.1%}. "
        f"Of the {_STUDIES:,} studies, {found.nondiagnostic} are nondiagnostic."
    )
