"""The command that rebuilds the shipped bundle."""

from dataclasses import replace
from pathlib import Path

import click

from myopolar.inference.bundle import STARTERS
from myopolar_train.cli.options import for_a_bundle, train_extra
from myopolar_train.core.builds import stamped, this_build


@click.command()
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default=STARTERS["perfusion"],
    callback=for_a_bundle,
    help="The bundle's folder. By default the installed starter is replaced.",
)
@click.option(
    "--filters", type=(click.IntRange(1), click.IntRange(1)), help="Of the two graph layers."
)
@click.option(
    "--steps", type=click.IntRange(100), help="Of training on single maps; pairs get half."
)
def starter(out: Path, filters: tuple[int, int] | None, steps: int | None) -> None:
    """Rebuild the starter bundle from simulation."""
    with train_extra():
        import torch

        from myopolar_train.models.perfusion.starter import (
            StarterRecipe,
            build_starter,
            phantom_backgrounds,
        )

    torch.set_num_threads(1)  # the matrices are too small to share out
    build, recipe = this_build(), StarterRecipe()
    if filters:
        recipe = replace(recipe, architecture=replace(recipe.architecture, filters=filters))
    if steps:
        recipe = replace(recipe, shared_steps=steps)
    bundle = stamped(build_starter(recipe, phantom_backgrounds(recipe)), build)
    bundle.write(out)
    click.echo(f"Wrote {out}, SHA-256 {bundle.sha256}.")
