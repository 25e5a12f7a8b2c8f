"""The command that rebuilds the shipped bundle."""

from pathlib import Path

import click

from app.inference.bundle import STARTERS
from training.cli.extra import train_extra


@click.command()
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default=STARTERS["perfusion"],
    help="The bundle's folder. By default the installed starter is replaced.",
)
def starter(out: Path) -> None:
    """Rebuild the starter bundle from simulation."""
    with train_extra():
        import torch

        from training.starter import Recipe, build_starter, phantom_backgrounds

    torch.set_num_threads(1)  # the matrices are too small to share out
    recipe = Recipe()
    bundle = build_starter(recipe, phantom_backgrounds(recipe))
    bundle.write(out)
    click.echo(f"Wrote {out}, SHA-256 {bundle.sha256}.")
