"""The tables of docs/validation/model.md."""

import time
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import get_args

import numpy as np
import torch

from benchmarks.accuracy.model import real_pairs
from benchmarks.accuracy.model.patients import measure_patients
from benchmarks.accuracy.model.real_uptake import DEPTHS, Spread, measure_real_uptake
from benchmarks.accuracy.model.simulated import (
    DEEPENING_DEPTHS,
    FALL_TOLERANCE,
    SimulatedFigures,
    compare_localization,
    deepened,
    largest_falls,
    measure_phantoms,
    measure_simulated,
    measure_verdicts,
)
from myopolar.cohorts.measures import Agreement, auc
from myopolar.domain.anatomy import VESSELS
from myopolar.domain.report import Verdict
from myopolar.imaging.network_input import CHANNELS, network_input
from myopolar.imaging.quantification import MILD_DEFICIT
from myopolar.inference.bundle import STARTERS, Bundle
from myopolar.inference.perfusion.analyser import PerfusionAnalyser
from myopolar.inference.perfusion.normal_database import NormalDatabase
from myopolar.inference.perfusion.scoring import OnnxNetwork
from myopolar_train.core.export import to_safetensors
from myopolar_train.core.fitting import fit
from myopolar_train.models.perfusion.bundle_files import to_onnx
from myopolar_train.models.perfusion.chebyshev import ChebyshevNetwork
from myopolar_train.models.perfusion.starter import (
    INPUTS,
    LEARNING_RATE,
    StarterRecipe,
    fresh_batches,
)
from myopolar_train.papers.spier import published
from myopolar_train.simulation.maps.fields import Draw
from myopolar_train.simulation.maps.studies import COMBINATIONS, PHASES, simulate
from myopolar_train.site.pages import markdown_table

_SEED = 91  # no part of the starter is fitted on it
_STUDIES = 10_000
_LOCALIZED_STUDIES = 1000
_TABLE_STUDIES = 900
_PHANTOM_PATIENTS = 200
_DEEPENED_HEARTS = 400
_STUDIES_OF_A_COMBINATION = 5000
_REPEATS_OF_A_REAL_PAIR = 6


def tables(real_data: Path | None, folder: Path = STARTERS["perfusion"]) -> dict[str, str]:
    """Each table by the name of its mark."""
    bundle = Bundle.read(folder)
    analyser, rng = PerfusionAnalyser(bundle), np.random.default_rng(_SEED)
    simulated = measure_simulated(analyser, simulate(rng, _STUDIES))
    methods = compare_localization(bundle, simulate(rng, _LOCALIZED_STUDIES))
    tables = {
        "real-uptake": _real_uptake(analyser, Draw(rng, _TABLE_STUDIES)),
        "phantoms": _phantoms(analyser),
        "simulated": _simulated(simulated),
        "calibration": markdown_table(
            ["Probability (simulated)", "Calibration error"],
            ([name.capitalize(), f"{e:.3f}"] for name, e in simulated.calibration_errors.items()),
        ),
        "localization": markdown_table(
            ["Method", "Segment AUC (simulated)", "Territory AUC (simulated)"],
            ([f"`{name}`", *(f"{a:.3f}" for a in areas)] for name, areas in methods.items()),
        ),
        "deepening": _deepening(analyser, Draw(rng, _DEEPENED_HEARTS)),
        "views": _views(analyser, rng),
        "sizes": _sizes(NormalDatabase.from_json(bundle.files[bundle.perfusion.limits]), _SEED),
    }
    if real_data:
        tables["patients"] = _patients(analyser, real_data / "spectf" / "cohort.csv")
        tables["real-pairs"] = _real_pairs(analyser, real_data / "spect")
    return tables


def _patients(analyser: PerfusionAnalyser, spectf: Path) -> str:
    found = measure_patients(analyser, spectf)
    aucs = markdown_table(
        ["Score", "AUC (patients)", "95% interval"],
        (
            [name, f"{a.value:.3f}", f"{a.low:.2f} to {a.high:.2f}"]
            for name, a in found.aucs.items()
        ),
    )
    rows = []
    for read in (True, False):
        counts = [found.verdicts[read, verdict] for verdict in get_args(Verdict)]
        name = f"{sum(counts)} {'abnormal' if read else 'normal'}"
        rows.append([name, *(f"{count} ({count / sum(counts):.0%})" for count in counts)])
    header = ["Cardiologist's read (patients)", *(f"`{name}`" for name in get_args(Verdict))]
    return (
        f"{markdown_table(header, rows)}\n\n{aucs}\n\n"
        f"Nondiagnostic: {found.nondiagnostic} of the {found.studies} studies."
    )


def _real_pairs(analyser: PerfusionAnalyser, folder: Path) -> str:
    rng, files = np.random.default_rng(_SEED), sorted(folder.glob("*.dcm"))
    pairs = [p for f in files for p in real_pairs.real_pairs(f, rng, _REPEATS_OF_A_REAL_PAIR)]
    rows = (
        [form, *(f"{share:.0%}" for share in (of.untouched_normal, *of.placed, *of.not_normal))]
        for form, of in real_pairs.measure_real_pairs(analyser, pairs).items()
    )
    defects = [f"{d:.0%} {what}" for what in ("placed", "not `normal`") for d in real_pairs.DEPTHS]
    header = ["Sent as (real hearts, simulated change)", "Untouched `normal`", *defects]
    untouched = [[m.values for m in p.grids.maps] for p in pairs if not p.depth]
    spreads, drops = real_pairs.change_between(*np.array(untouched).swapaxes(0, 1))
    return (
        f"{markdown_table(header, rows)}\n\nEach figure is of {len(untouched)} pairs. In the "
        f"untouched ones the log ratio of the phases has an SD of {np.median(spreads):.2f}, and "
        f"its largest smoothed drop a median of {np.median(drops):.2f}."
    )


def _views(analyser: PerfusionAnalyser, rng: np.random.Generator) -> str:
    rows = []
    for name, views in COMBINATIONS.items():
        found = measure_verdicts(analyser, simulate(rng, _STUDIES_OF_A_COMBINATION, None, views))
        shares = (f"{share:.1%}" for share in found[2:])
        rows.append([name.capitalize(), *(f"{value:.3f}" for value in found[:2]), *shares])
    wrong = "Abnormal given `normal`", "Normal given `abnormal`"
    header = ["Views (simulated)", "AUC", "Calibration error", "`equivocal`", *wrong]
    return markdown_table(header, rows)


def _real_uptake(analyser: PerfusionAnalyser, draw: Draw) -> str:
    rows = []
    for spread, segmental in product(get_args(Spread), (False, True)):
        found = measure_real_uptake(analyser, draw, spread, segmental)
        rates = found.called_normal, *found.territory, *found.patch
        rows.append([spread, "segments" if segmental else "grid", *(f"{r:.1%}" for r in rates)])
    defects = [f"{depth:.0%} {shape}" for shape in ("territory", "patch") for depth in DEPTHS]
    return markdown_table(["Spread (simulated)", "Sent as", "Normal called normal", *defects], rows)


def _deepening(analyser: PerfusionAnalyser, draw: Draw) -> str:
    rows = []
    for segments in (1, 2, 4):
        chances = deepened(analyser, draw, segments)
        falls = largest_falls(chances)
        later = largest_falls(chances[:, DEEPENING_DEPTHS >= MILD_DEFICIT])
        over = f"{(falls > FALL_TOLERANCE).sum()} of {draw.n}"
        rows.append([str(segments), over, f"{falls.max():.3f}", f"{later.max():.3f}"])
    header = f"Falls over {FALL_TOLERANCE}", "Largest fall", "Largest once 10% deep"
    return markdown_table(["Segments lowered (simulated)", *header], rows)


def _phantoms(analyser: PerfusionAnalyser) -> str:
    found = measure_phantoms(analyser, _SEED, _PHANTOM_PATIENTS)
    return markdown_table(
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
    stress, rest = (published.CLASSIFICATION["chebyshev"][phase] for phase in ("stress", "rest"))
    paper = {
        **{
            f"Map {name}": f"{at_stress}% stress, {at_rest}% rest"
            for name, at_stress, at_rest in zip(Agreement._fields, stress, rest, strict=True)
        },
        "Segment sensitivity": f"{published.SEGMENTS[1]}%",
        "Segment specificity": f"{published.SEGMENTS[2]}%",
        **{f"{vessel} agreement": f"{published.BY_VESSEL[vessel][0]}%" for vessel in VESSELS},
    }
    header = ["", "Stress (simulated)", "Rest (simulated)", published.SOURCE]
    return (
        f"{markdown_table(header, zip(paper, *columns, paper.values(), strict=True))}\n\n"
        f"For the whole study, agreement is {found.study.agreement:.1%}. "
        f"Nondiagnostic: {found.nondiagnostic} of the {_STUDIES:,} studies."
    )


_FILTERS = ((4, 8), (8, 16), (16, 32))
_STEPS = 1000
_SIZE_STUDIES = 4000


def _sizes(normals: NormalDatabase, seed: int) -> str:
    """On unseen stress maps. Time is the processor's, against that of the served size."""
    torch.set_num_threads(1)
    unseen = simulate(np.random.default_rng(seed), _SIZE_STUDIES)
    maps, truth = network_input(INPUTS, *unseen.scaled("stress", normals)), unseen.maps["stress"]
    served, rows, seconds = StarterRecipe().architecture, {}, {}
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
    return markdown_table(
        [*header, "Relative time"],
        ([*row, f"{seconds[size] / seconds[served.filters]:.1f}"] for size, row in rows.items()),
    )
