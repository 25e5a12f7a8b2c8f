"""The paper's networks beside the compact one, on EMIDEC, for docs/mde.md. It needs a GPU."""

import json
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
from scipy.special import logsumexp

from benchmarks.speed.mde_networks import served_gaps
from myopolar.cohorts.measures import auc
from myopolar.domain.mde import ENHANCED, PATTERNS
from myopolar_train.core.mri_cases import MriCase
from myopolar_train.models.mde.training import MdeRecipe
from myopolar_train.papers.ohta.training import OhtaRecipe
from myopolar_train.site.adaptation.mde import TrainedMde, train
from myopolar_train.site.cohort.mri_folders import read_folder
from myopolar_train.site.evaluation.mde import confusion_table, estimate_text
from myopolar_train.site.pages import markdown_table

_RECIPES = {
    "Compact": MdeRecipe(),
    "AlexNet": OhtaRecipe(architecture="alexnet"),
    "GoogLeNet": OhtaRecipe(architecture="googlenet"),
    "ResNet-152": OhtaRecipe(architecture="resnet152"),
}


class Result(NamedTuple):
    """One network's column of the comparison, and its confusion matrix."""

    figures: dict[str, str]
    confusion: str


def without_apex(case: MriCase) -> MriCase:
    """The paper leaves out the apex slice: the last at the end where the ventricle is smaller."""
    assert case.masks is not None
    areas = np.count_nonzero(case.masks, axis=(1, 2))
    kept = np.s_[1:] if areas[:2].sum() < areas[-2:].sum() else np.s_[:-1]
    stack = replace(case.stack, pixels=case.stack.pixels[kept])
    return replace(case, stack=stack, patterns=case.patterns[kept], masks=case.masks[kept])


def result_of(trained: TrainedMde) -> Result:
    """Accuracy is of the folds' networks. The bundle, fitted on everyone, is timed and served."""
    outputs = trained.evaluation.evaluation.outputs
    logits = np.concatenate([scores.logits for scores in trained.held_out.values()])
    scar = np.isin(np.concatenate([case.patterns for case in trained.held_out]), ENHANCED)
    odds = logsumexp(logits[:, np.isin(PATTERNS, ENHANCED)], 1) - logits[:, PATTERNS.index("none")]
    figures = {
        "Slice AUC, of the network alone": estimate_text(auc(odds, scar)._asdict()),
        "Slice AUC, as reported": estimate_text(outputs["slices"].overall.auc),
        "Patient AUC": estimate_text(outputs["study"].overall.auc),
        "Slices given the right pattern": f"{trained.evaluation.confusion.accuracy:.1%}",
        "Training time of one network": f"{trained.fitting_s:.0f} s",
        "Served probabilities differ from PyTorch's by": f"{served_gaps(trained)[1]:.0e}",
    }
    return Result(figures, confusion_table(trained.evaluation))


def tables_of(results: dict[str, Result]) -> dict[str, str]:
    """Side by side, then each one's confusion matrix."""
    columns = [result.figures for result in results.values()]
    rows = ([figure, *(column[figure] for column in columns)] for figure in columns[0])
    matrices = (f"#### {name}\n\n{result.confusion}" for name, result in results.items())
    return {
        "ohta-comparison": markdown_table(["", *results], rows),
        "ohta-confusion": "\n\n".join(matrices),
    }


@click.command()
@click.argument("emidec", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("results", type=click.Path(file_okay=False, path_type=Path))
@click.argument("networks", nargs=-1, type=click.Choice(list(_RECIPES)))
def main(emidec: Path, results: Path, networks: tuple[str, ...]) -> None:
    """Train these networks, or else those that the folder RESULTS lacks.

    Once it has the figures of all four, it prints their tables.
    """
    results.mkdir(parents=True, exist_ok=True)
    files = {name: results / f"{name}.json" for name in _RECIPES}
    labelled = read_folder(emidec)
    labelled = replace(labelled, cases=[*map(without_apex, labelled.cases)])
    for name in networks or [name for name, file in files.items() if not file.exists()]:
        result = result_of(train(labelled, _RECIPES[name]))
        files[name].write_text(json.dumps(result), "utf-8")
        click.echo(f"{name}: {result.figures}")
    if all(file.exists() for file in files.values()):
        found = {name: Result(*json.loads(file.read_text("utf-8"))) for name, file in files.items()}
        click.echo("\n\n".join(tables_of(found).values()))


if __name__ == "__main__":
    main()
