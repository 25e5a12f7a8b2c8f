"""Commands that write simulated studies."""

from pathlib import Path

import click

from myopolar.cohorts.reader import read_cohort
from myopolar.domain.errors import MyopolarError
from myopolar_train.simulation.files import write_samples, write_simulated_cohort


@click.command()
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), required=True)
@click.option("--studies", type=click.IntRange(1), help="By default 1000, or 1339 with --cad.")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
@click.option(
    "--cad",
    is_flag=True,
    help="Upright and supine stress with angiography, from four sites, as in Miller et al., 2023.",
)
def simulate(out: Path, studies: int | None, seed: int, cad: bool) -> None:
    """Write a cohort file of rest and stress studies with their truth, and its grids beside it."""
    if out.exists() and not _is_simulated(out):
        raise click.UsageError(f"{out} exists and is not a simulated cohort. Name another file.")
    if cad:
        from myopolar_train.cad.files import write_cad_cohort
        from myopolar_train.cad.simulation import PAPER_STUDIES

        write_cad_cohort(out, studies := studies or PAPER_STUDIES, seed)
    else:
        write_simulated_cohort(out, studies := studies or 1000, seed)
    click.echo(f"Wrote {studies} simulated studies to {out}.")


def _is_simulated(cohort: Path) -> bool:
    try:
        return all(study.origin == "simulated" for study in read_cohort(cohort))
    except MyopolarError:
        return False


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
def samples(folder: Path) -> None:
    """Write the sample polar maps."""
    for path in write_samples(folder):
        click.echo(path)
