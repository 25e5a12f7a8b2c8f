"""The tables of docs/validation/priors.md: how often a change is found, and how often wrongly."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import trange

from myopolar.domain.acquisition import Acquisition
from myopolar.domain.comparison import Comparison
from myopolar.domain.stored import StoredStudy
from myopolar.domain.study import Floats, Study
from myopolar.inference.bundle import STARTERS, Bundle
from myopolar.inference.comparison.comparing import compare
from myopolar.inference.perfusion.analyser import PerfusionAnalyser
from myopolar_train.simulation.maps.visits import visits
from myopolar_train.simulation.visits import Visits
from myopolar_train.simulation.volumes.scan import generator
from myopolar_train.simulation.volumes.visits import scanned_visits
from myopolar_train.site.cohort.loading import load_cases
from myopolar_train.site.pages import markdown_table

# The limits were set on `visits` of seed 1, and on 70 phantoms of the "development" stream.
_SEED, _PATIENTS, _PHANTOMS = 2, 2000, 150
_LOSSES = ((0.1, 0.2), (0.2, 0.3), (0.3, 1))
_TRULY_CHANGED = 0.05  # a change is found if it names a segment that has lost this much


class Trial(NamedTuple):
    """One patient's first study against the two others."""

    unchanged: Comparison
    worse: Comparison
    lost: Floats


def tables(real_data: Path | None) -> dict[str, str]:
    """Each table by the name of its mark."""
    analyser = PerfusionAnalyser(Bundle.read(STARTERS["perfusion"]), "cpu")
    mapped = visits(np.random.default_rng(_SEED), _PATIENTS)
    groups = {
        name: [trial(analyser, one) for one in mapped if one.first.maps[0].form == form]
        for name, form in (("Polar maps", "grid"), ("17 segments", "segments"))
    }
    scanned = (
        scanned_visits(generator("evaluation", n, 7)) for n in trange(_PHANTOMS, disable=None)
    )
    phantoms = [(trial(analyser, one), ef_lost) for one, ef_lost in scanned]
    groups["Gated volumes, stress only"] = [one for one, _ in phantoms]
    columns = [_perfusion(trials) for trials in groups.values()]
    found = {
        "priors-simulated": markdown_table(
            ["Simulation", *groups], ([name, *(c[name] for c in columns)] for name in columns[0])
        ),
        "priors-ef": _ef_table(phantoms),
    }
    if real_data:
        found["priors-patients"] = _patient_table(analyser, real_data / "spectf" / "cohort.csv")
    return found


def trial(analyser: PerfusionAnalyser, one: Visits) -> Trial:
    """Analyse the three studies and compare them as the service does."""
    first, again, worse = _stored(analyser, [one.first, one.unchanged, one.worse])
    return Trial(compare(first, again), compare(first, worse), one.lost)


def is_found(comparison: Comparison, lost: Floats) -> bool:
    """Whether a change at stress is named in the right place and direction."""
    return any(
        change.phase == "stress"
        and change.uptake < 0
        and lost[np.subtract(change.segments, 1)].max() >= _TRULY_CHANGED
        for change in comparison.changes
    )


def _stored(analyser: PerfusionAnalyser, studies: Sequence[Study]) -> list[StoredStudy]:
    moment = datetime.now(UTC)
    blank = StoredStudy("", "perfusion", "", 1, 1, "done", None, None, moment, moment, "{}")
    return [
        replace(blank, report_json=ended.report.model_dump_json().encode())
        if ended.report
        else replace(blank, status=ended.status)
        for ended in analyser.analyse(studies)
    ]


def _perfusion(trials: Sequence[Trial]) -> dict[str, str]:
    same = [one.unchanged for one in trials if one.unchanged.maps]
    rows = {
        "Unchanged: a change in perfusion is named": _share([bool(c.changes) for c in same]),
        "Unchanged: one is named, with no caution": _share(
            [bool(c.changes) and not c.cautions for c in same]
        ),
    }
    for low, high in _LOSSES:
        band = f"{low:.0%} to {high:.0%}" if high < 1 else f"over {low:.0%}"
        worse = [one for one in trials if low <= one.lost.max() < high and one.worse.maps]
        rows[f"Worse by {band}: found"] = _share([is_found(one.worse, one.lost) for one in worse])
    return rows


def _ef_table(phantoms: Sequence[tuple[Trial, float]]) -> str:
    def measured(made: Comparison) -> bool:
        return bool(made.prior.ef and made.study.ef)

    same = [one.unchanged for one, _ in phantoms if measured(one.unchanged)]
    apart = np.std([made.study.ef["stress"] - made.prior.ef["stress"] for made in same])
    rows = [
        ["Unchanged: SD of the difference in EF", f"{apart:.1f} points"],
        ["Unchanged: a change in EF is named", _share([bool(made.ef_changes) for made in same])],
        [
            "Unchanged: a change in EF or perfusion is named",
            _share([bool(m.changed) for m in same]),
        ],
    ]
    for name, low, high in (("10 to 15", 10, 15), ("over 15", 15, 100)):
        fallen = (one.worse for one, lost in phantoms if low <= lost < high)
        found = [made.ef_changes.get("stress", 0) < 0 for made in fallen if measured(made)]
        rows.append([f"EF lower by {name} points: found", _share(found)])
    return markdown_table(["Simulation", "Gated volumes"], rows)


def _patient_table(analyser: PerfusionAnalyser, cohort: Path) -> str:
    """No patient here was scanned twice, so rest stands in for an earlier stress map."""
    named: dict[bool, list[bool]] = {False: [], True: []}
    for case in load_cases(cohort).cases:
        maps = sorted(case.study.maps, key=lambda polar: polar.acquisition.phase)
        alone = (replace(polar, acquisition=Acquisition(phase="stress")) for polar in maps)
        rest, stress = _stored(analyser, [replace(case.study, maps=(polar,)) for polar in alone])
        if (made := compare(rest, stress)).maps:
            named[bool(case.labels.abnormal)].append(bool(made.changes))
    return markdown_table(
        ["SPECTF patients, rest against stress", "A change is named"],
        [["Read as normal", _share(named[False])], ["Read as abnormal", _share(named[True])]],
    )


def _share(found: Sequence[bool]) -> str:
    return f"{np.mean(found):.0%} of {len(found)}"
