"""The tables of docs/validation/ohta.md: the paper's networks and ours, on one split of EMIDEC.

As a command, it trains without reading the tested patients, so a recipe can be chosen by it.
"""

import json
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import click
import numpy as np
from scipy.special import logsumexp

from benchmarks.accuracy.served_mde import served_gaps
from myopolar.cohorts.measures import auc
from myopolar.domain.mde import ENHANCED, PATTERNS
from myopolar.inference.bundle import Bundle
from myopolar.inference.mde.analyser import MdeAnalyser
from myopolar.inference.mde.scoring import score
from myopolar_train.core.mri_cases import MriCase
from myopolar_train.core.splits import hold_out
from myopolar_train.models.mde.bundling import MdeTraining
from myopolar_train.models.mde.calibration import Scored
from myopolar_train.models.mde.training import MdeRecipe
from myopolar_train.papers.ohta.short import ShortRecipe
from myopolar_train.site.cohort.mri_folders import LabelledFolder, read_folder
from myopolar_train.site.evaluation.mde import confusion_table, estimate_text, evaluate
from myopolar_train.site.pages import markdown_table

_RECIPES = {
    "Compact": MdeRecipe(),
    "AlexNet": ShortRecipe(architecture="alexnet"),
    "GoogLeNet": ShortRecipe(architecture="googlenet"),
    "ResNet-152": ShortRecipe(architecture="resnet152"),
}
_SEED = 2019
_FIGURES = "training.json"


class Split(NamedTuple):
    """A third of the patients are tested. A quarter of the others calibrate."""

    fitted: list[MriCase]
    calibrating: list[MriCase]
    tested: list[MriCase]


def split_of(cases: list[MriCase]) -> Split:
    """Always the same one, with no apex slices."""

    def parted(whole: list[MriCase], one_in: int) -> list[list[MriCase]]:
        parts = hold_out([c.patient for c in whole], [c.enhanced for c in whole], one_in, _SEED)
        return [[whole[row] for row in rows] for rows in parts]

    others, tested = parted([*map(without_apex, cases)], 3)
    fitted, calibrating = parted(others, 4)
    return Split(fitted, calibrating, tested)


def without_apex(case: MriCase) -> MriCase:
    """The paper leaves out the apex slice: the last at the end where the ventricle is smaller."""
    assert case.masks is not None
    areas = np.count_nonzero(case.masks, axis=(1, 2))
    kept = np.s_[1:] if areas[:2].sum() < areas[-2:].sum() else np.s_[:-1]
    stack = replace(case.stack, pixels=case.stack.pixels[kept])
    return replace(case, stack=stack, patterns=case.patterns[kept], masks=case.masks[kept])


def _own_auc(scored: list[Scored]) -> str:
    """Of each slice's logits alone, with no help from its neighbours or the compact reader."""
    logits = np.concatenate([scores.logits for _, scores in scored])
    scar = np.isin(np.concatenate([case.patterns for case, _ in scored]), ENHANCED)
    odds = logsumexp(logits[:, np.isin(PATTERNS, ENHANCED)], 1) - logits[:, PATTERNS.index("none")]
    return estimate_text(auc(odds, scar)._asdict())


def _train(name: str, labelled: LabelledFolder, folder: Path) -> None:
    fitted, calibrating, _ = split_of(labelled.cases)
    started = time.process_time()
    training = MdeTraining(fitted, labelled.labels, _RECIPES[name])
    model = training.fit(fitted)
    seconds = time.process_time() - started
    scored = [(case, score(case.stack, model.networks)) for case in calibrating]
    bundle = training.bundle(model, fitted, scored)
    bundle.write(folder)
    figures = {
        "Slice AUC of the network alone, on the calibrating patients": _own_auc(scored),
        "Training, CPU minutes": f"{seconds / 60:.1f}",
        "The API's probabilities differ from PyTorch's by": f"{served_gaps(model, bundle)[1]:.0e}",
    }
    (folder / _FIGURES).write_text(json.dumps(figures), "utf-8")
    click.echo(f"{name}: {figures}")


def _test(folder: Path, tested: LabelledFolder) -> tuple[dict[str, str], str]:
    """A network's column of the comparison, and its confusion matrix, as its bundle is served."""
    bundle = Bundle.read(folder)
    networks, found = MdeAnalyser(bundle).networks, evaluate(bundle, tested)
    outputs = found.evaluation.outputs
    figures = {
        "Slice AUC of the network alone": _own_auc(
            [(case, score(case.stack, networks)) for case in tested.cases]
        ),
        "Slice AUC, as reported": estimate_text(outputs["slices"].overall.auc),
        "Slices given the right pattern": f"{found.confusion.accuracy:.1%}",
    }
    return figures | json.loads((folder / _FIGURES).read_text("utf-8")), confusion_table(found)


def tables(real_data: Path | None, checkpoints: Path | None = None) -> dict[str, str]:
    """Each table by the name of its mark. Bundles that `checkpoints` lacks are trained first."""
    if not real_data:
        return {}
    labelled = read_folder(real_data / "emidec")
    tested, found = replace(labelled, cases=split_of(labelled.cases).tested), {}
    with TemporaryDirectory() as scratch:
        for name in _RECIPES:
            if not ((folder := Path(checkpoints or scratch, name)) / _FIGURES).exists():
                _train(name, labelled, folder)
            found[name] = _test(folder, tested)
    columns = [figures for figures, _ in found.values()]
    rows = ([figure, *(column[figure] for column in columns)] for figure in columns[0])
    slices = sum(len(case.patterns) for case in tested.cases)
    header = [f"{len(tested.cases)} patients' studies, {slices} slices", *found]
    matrices = (f"### {name}\n\n{matrix}" for name, (_, matrix) in found.items())
    return {"ohta": markdown_table(header, rows), "ohta-confusion": "\n\n".join(matrices)}


@click.command(help="Train these NETWORKS on EMIDEC, and write their bundles in CHECKPOINTS.")
@click.argument("emidec", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("checkpoints", type=click.Path(file_okay=False, path_type=Path))
@click.argument("networks", nargs=-1, required=True, type=click.Choice(list(_RECIPES)))
def _main(emidec: Path, checkpoints: Path, networks: tuple[str, ...]) -> None:
    labelled = read_folder(emidec)
    for name in networks:
        _train(name, labelled, checkpoints / name)


if __name__ == "__main__":
    _main()
