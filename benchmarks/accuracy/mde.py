"""The tables of docs/mde.md."""

from pathlib import Path

from myopolar.inference.bundle import STARTERS, Bundle
from myopolar_train.models.mde.training import MdeRecipe
from myopolar_train.simulation.mri.studies import simulate
from myopolar_train.site.adaptation.mde import train
from myopolar_train.site.cohort.mri_folders import LabelledFolder, read_folder
from myopolar_train.site.evaluation.mde import confusion_table, evaluate, summary_tables

_TEST_SEEDS = range(4_000_000, 4_000_200)  # used for nothing else


def tables(real_data: Path | None) -> dict[str, str]:
    """The tables of docs/mde.md, by their marks."""
    starter = Bundle.read(STARTERS["mde"])
    simulated = evaluate(starter, LabelledFolder([*map(simulate, _TEST_SEEDS)], "the simulator's"))
    found = {"mde-simulated": confusion_table(simulated)}
    if real_data:
        emidec = read_folder(real_data / "emidec")
        found["mde-starter"] = summary_tables(evaluate(starter, emidec))
        found["mde-tuned"] = summary_tables(train(emidec, MdeRecipe()).evaluation)
    return found
