"""The tables of docs/validation/mde.md."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from myopolar.domain.mde import MdeStudy, Stack
from myopolar.domain.patient import StudyIdentity
from myopolar.imaging.mde.locating import locate, overview
from myopolar.imaging.mde.nulling import contrast_of
from myopolar.inference.bundle import STARTERS, Bundle
from myopolar.inference.mde.analyser import MdeAnalyser
from myopolar_train.core.mri_cases import MriCase
from myopolar_train.models.mde.training import MdeRecipe
from myopolar_train.simulation.mri.studies import other_contrast, simulate, without_a_heart
from myopolar_train.site.adaptation.mde import train
from myopolar_train.site.cohort.mri_folders import LabelledFolder, read_folder
from myopolar_train.site.evaluation.mde import confusion_table, evaluate, summary_tables
from myopolar_train.site.pages import markdown_table

_TEST_SEEDS = range(4_000_000, 4_000_200)  # used for nothing else
_OTHER_CONTRASTS = 60
_ABDOMENS = 40
_TALL_ROWS = 230  # a shorter image has little below the heart
_BELOW_THE_HEART = 35  # rows from the middle, where EMIDEC has the ventricle


def tables(real_data: Path | None) -> dict[str, str]:
    """The tables of docs/validation/mde.md, by their marks."""
    starter = Bundle.read(STARTERS["mde"])
    analyser, cases = MdeAnalyser(starter), [*map(simulate, _TEST_SEEDS)]
    simulated = evaluate(starter, LabelledFolder(cases, "the simulator's"))
    found = {
        "mde-simulated": confusion_table(simulated),
        "mde-abstaining": _abstentions(analyser, _simulated_stacks(cases)),
    }
    if real_data:
        emidec = read_folder(real_data / "emidec")
        found["mde-heartless"] = _abstentions(analyser, _patients_stacks(emidec.cases))
        found["mde-margins"] = _margins(analyser, emidec.cases)
        found["mde-starter"] = summary_tables(evaluate(starter, emidec))
        found["mde-tuned"] = summary_tables(train(emidec, MdeRecipe()).evaluation)
    return found


def abdomens(cases: Iterable[MriCase]) -> list[Stack]:
    """What lies below the heart in EMIDEC's first tall stacks. The others set the limit."""
    tall = [case.stack for case in cases if case.stack.pixels.shape[1] > _TALL_ROWS]
    return [
        replace(stack, pixels=stack.pixels[:, stack.pixels.shape[1] // 2 + _BELOW_THE_HEART :])
        for stack in tall[:_ABDOMENS]
    ]


def _patients_stacks(cases: list[MriCase]) -> dict[str, list[Stack]]:
    stacks = [case.stack for case in cases]
    return {
        "With the heart cut away": abdomens(cases),
        "As scanned": stacks,
        "The middle slice alone": [
            replace(s, pixels=s.pixels[[len(s.pixels) // 2]]) for s in stacks
        ],
    }


def _simulated_stacks(cases: list[MriCase]) -> dict[str, list[Stack]]:
    shares = [*zip(_TEST_SEEDS, np.linspace(0, 1, _OTHER_CONTRASTS).tolist(), strict=False)]
    return {
        "A wall at 55 to 95% of the blood's signal": [
            other_contrast(seed, wall=0.55 + 0.4 * share) for seed, share in shares
        ],
        "Blood at 5 to 50% of the wall's signal": [
            other_contrast(seed, wall=1, blood=0.05 + 0.45 * share) for seed, share in shares
        ],
        "No heart": [*map(without_a_heart, _TEST_SEEDS)],
        "A heart, with no readable slice": [c.stack for c in cases if not _readable(c)],
        "A heart, with readable slices": [c.stack for c in cases if _readable(c)],
    }


def _readable(case: MriCase) -> bool:
    return set(case.patterns) != {"nondiagnostic"}


def _abstentions(analyser: MdeAnalyser, groups: dict[str, list[Stack]]) -> str:
    rows = []
    for name, stacks in groups.items():
        outcomes = analyser.analyse([MdeStudy(StudyIdentity(), stack) for stack in stacks])
        reasons = [outcome.reason or "" for outcome in outcomes if outcome.report is None]
        counts = len(stacks), len(reasons), sum("not nulled" in reason for reason in reasons)
        rows.append([name, *map(str, counts)])
    return markdown_table(["Stacks", "Count", "Get no opinion", "Of those, as not nulled"], rows)


def _margins(analyser: MdeAnalyser, cases: list[MriCase]) -> str:
    """How near the patients come to the limits of nulling."""
    found = []
    for case in cases:
        [votes] = analyser.networks.locator(overview(case.stack)[:, None])
        found.append(contrast_of(case.stack, locate(votes)))
    wall, air = np.transpose(found)
    return markdown_table(
        [f"Among {len(cases)} patients", "Signal"],
        [
            ["The darkest air", f"{air.min():.2f}"],
            ["The brightest wall, from air to blood", f"{((wall - air) / (1 - air)).max():.2f}"],
        ],
    )
