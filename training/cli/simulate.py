"""Commands that write simulated studies."""

from pathlib import Path

import click

from training.simulation.files import write_samples, write_simulated_cohort


@click.command()
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), required=True)
@click.option("--studies", type=click.IntRange(1), default=1000, show_default=True)
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
def simulate(out: Path, studies: int, seed: int) -> None:
    """Write a cohort file of rest and stress studies with their truth, and its grids beside it."""
    write_simulated_cohort(out, studies, seed)
    click.echo(f"Wrote {studies} simulated studies to {out}.")


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
def samples(folder: Path) -> None:
    """Write the sample polar maps."""
    for path in write_samples(folder):
        click.echo(path)
