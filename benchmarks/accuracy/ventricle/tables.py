"""The tables of docs/validation/ventricle.md."""

from collections.abc import Sequence
from pathlib import Path
from typing import get_args

import numpy as np
from tqdm import trange

from benchmarks.accuracy.ventricle import hard_cases, orientation
from benchmarks.accuracy.ventricle.patients import check_patient
from benchmarks.accuracy.ventricle.phantoms import PhantomTrial, trial
from myopolar.domain.study import Voxels
from myopolar.inference.bundle import STARTERS, Bundle
from myopolar.inference.perfusion.analyser import PerfusionAnalyser
from myopolar_train.simulation.volumes.camera import KINDS
from myopolar_train.site.pages import markdown_table

_PHANTOMS, _HUGE_PHANTOMS, _FLIPPED_PHANTOMS = 300, 60, 150


def tables(real_data: Path | None) -> dict[str, str]:
    """Each table by the name of its mark."""
    trials = [trial("evaluation", number) for number in trange(_PHANTOMS, disable=None)]
    huge = [trial("evaluation", _PHANTOMS + n, True) for n in trange(_HUGE_PHANTOMS, disable=None)]
    varied = [orientation.varied_phantom("evaluation", n) for n in range(_FLIPPED_PHANTOMS)]
    found = {
        "ventricle-phantoms": phantom_table(trials, huge),
        "ventricle-hard": hard_cases.table(),
        "orientation-phantoms": _orientation_table({"Phantoms": varied}),
    }
    if real_data:
        paths = sorted((real_data / "spect").glob("*.dcm"))
        whole = list(map(orientation.patient_volume, paths))
        halved = [copy for voxels in whole for copy in orientation.with_defects(voxels)]
        found["ventricle-patients"] = _patient_table(paths)
        found["orientation-patients"] = _orientation_table(
            {"Patients": whole, "A wall halved": halved}
        )
    return found


def _orientation_table(groups: dict[str, list[Voxels]]) -> str:
    counted = list(map(orientation.outcomes, groups.values()))
    ends = get_args(orientation.Outcome)
    return markdown_table(
        ["Stored", *(f"{group}: {end}" for group in groups for end in ends)],
        (
            [name, *(str(counts[name][end]) for counts in counted for end in ends)]
            for name in orientation.FLIPS
        ),
    )


def _patient_table(paths: list[Path]) -> str:
    analyser = PerfusionAnalyser(Bundle.read(STARTERS["perfusion"]), "cpu")
    checks = [check_patient(path, analyser) for path in paths]
    rows = {
        "Mid-wall samples inside the published mask": [
            "no mask" if c.inside_mask is None else f"{c.inside_mask:.1%}" for c in checks
        ],
        "A wall halved: its territory positive": [f"{c.vessels_named} of 3" for c in checks],
        "A wall halved: axis moved, °": [f"{c.axis_moved_deg:.1f}" for c in checks],
        "A wall halved: base moved, mm": [f"{c.base_moved_mm:.1f}" for c in checks],
        "A wall halved: far wall moved, points": [f"{c.far_wall_points:.1f}" for c in checks],
        **{
            f"A third lost, in 8 ways: {outcome}": [str(c.infarcts.count(held)) for c in checks]
            for outcome, held in (("fit holds", True), ("refused", None), ("fit moves", False))
        },
        "Slices reversed or axes swapped, points": [f"{c.reordered_points:.1f}" for c in checks],
        "Resliced to short axis and masked, points": [f"{c.resliced_points:.1f}" for c in checks],
    }
    header = ["Patient", *(str(number) for number, _ in enumerate(paths, 1))]
    return markdown_table(header, ([name, *cells] for name, cells in rows.items()))


def phantom_table(trials: list[PhantomTrial], huge: Sequence[PhantomTrial] = ()) -> str:
    """Markdown: counts, then mean absolute errors among the results that were given."""
    groups = {
        "All": trials,
        **{f"Camera: {kind}": [t for t in trials if t.kind == kind] for kind in KINDS},
        "A quarter or more of the wall lost": [t for t in trials if t.lost >= 0.25],
        "EDV under 60 mL": [t for t in trials if t.edv_ml < 60],
        "EDV over 180 mL": [t for t in trials if t.edv_ml > 180],
        "Huge, drawn apart": list(huge),
        "Huge, EDV 550 to 700 mL": [t for t in huge if 550 <= t.edv_ml <= 700],
    }
    heads = ["Phantoms", "n", "Correct", "Flagged", "Wrong, unflagged", "EF given"]
    heads += ["Axis, °", "Base, mm", "EF, points", "EDV, %", "TID"]
    return markdown_table(
        heads, ([name, *_figures(group)] for name, group in groups.items() if group)
    )


def _figures(trials: list[PhantomTrial]) -> list[str]:
    correct, flagged = sum(t.correct for t in trials), sum(t.flagged for t in trials)
    errors = np.ma.masked_invalid(
        [[t.axis_error_deg, t.base_error_mm, t.ef_error, t.edv_error, t.tid_error] for t in trials]
    )
    counts = len(trials), correct, flagged, len(trials) - correct - flagged, errors[:, 2].count()
    *means, tid = abs(errors).mean(axis=0).filled(np.nan)
    return [*map(str, counts), *(f"{mean:.1f}" for mean in means), f"{tid:.2f}"]
