"""The commands for delayed-enhancement MRI."""

import shutil
from pathlib import Path
from typing import get_args

import click

from myopolar.inference.bundle import STARTERS, Bundle
from myopolar.inference.manifest import Architecture
from myopolar_train.cli.options import epochs_option, for_a_bundle, train_extra
from myopolar_train.core.builds import stamped, this_build

_FOLDER = click.Path(file_okay=False, path_type=Path)


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--out", type=_FOLDER, required=True, callback=for_a_bundle, help="The folder for the bundle."
)
@click.option(
    "--network",
    type=click.Choice(get_args(Architecture)),
    default="compact",
    show_default=True,
    help="The compact one is fine-tuned from the starter; the paper's start from random weights.",
)
@click.option(
    "--as-published",
    is_flag=True,
    help="Train one of the paper's networks by the paper's own recipe, which needs a GPU.",
)
@epochs_option
@click.option("--folds", type=click.IntRange(2), default=3, show_default=True)
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
def mde(
    folder: Path,
    out: Path,
    network: Architecture,
    as_published: bool,
    epochs: int | None,
    folds: int,
    seed: int,
) -> None:
    """Train the MRI classifier on an EMIDEC download, or on slices as PATTERN/PATIENT/FILE.

    Writes the bundle, with its cross-validated figures and confusion matrix. It takes minutes on
    a CPU, or longer for the paper's networks. If it is interrupted, the same command goes on.
    """
    if as_published and network == "compact":
        raise click.UsageError("--as-published needs one of the paper's networks as --network.")
    with train_extra():
        from myopolar_train.models.mde.training import MdeRecipe
        from myopolar_train.papers.ohta.short import ShortRecipe
        from myopolar_train.papers.ohta.training import PublishedRecipe
        from myopolar_train.site.adaptation.mde import train
        from myopolar_train.site.cohort.mri_folders import read_folder
        from myopolar_train.site.evaluation.mde import write_summary

    labelled = read_folder(folder)
    out.mkdir(parents=True, exist_ok=True)  # a folder that cannot be made should fail at once
    recipe = MdeRecipe(epochs, folds, seed)
    if network != "compact":
        kind = PublishedRecipe if as_published else ShortRecipe
        recipe = kind(epochs, folds, seed, architecture=network)
    trained = train(labelled, recipe, checkpoints := out / ".checkpoints")
    trained.bundle.write(out)
    click.echo(write_summary(out, trained.evaluation))
    shutil.rmtree(checkpoints)
    click.echo(f"To serve the bundle: myopolar models use {out}")


def evaluate_mde(bundle: Bundle, folder: Path, out: Path, skip_fitted: bool) -> None:
    """What `myopolar-train evaluate` does with an MRI bundle."""
    with train_extra():
        from myopolar_train.site.cohort.mri_folders import read_folder
        from myopolar_train.site.evaluation.mde import evaluate, write_summary

    click.echo(write_summary(out, evaluate(bundle, read_folder(folder), skip_fitted)))


@click.command("mde-starter")
@click.option(
    "--out",
    type=_FOLDER,
    default=STARTERS["mde"],
    callback=for_a_bundle,
    help="The bundle's folder. By default the installed starter is replaced.",
)
def mde_starter(out: Path) -> None:
    """Rebuild the MRI starter from synthetic slices."""
    with train_extra():
        from myopolar_train.models.mde.starter import build_mde_starter

    build = this_build()
    bundle = stamped(build_mde_starter(), build)
    bundle.write(out)
    click.echo(f"Wrote {out}, SHA-256 {bundle.sha256}.")


@click.command("mde-sample")
@click.argument("folder", type=_FOLDER)
def mde_sample(folder: Path) -> None:
    """Write a simulated MRI study with an infarct, as DICOM."""
    from myopolar_train.simulation.mri.dicom import write_sample

    for path in write_sample(folder):
        click.echo(path)
