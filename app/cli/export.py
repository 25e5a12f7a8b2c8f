"""`myopolar export`."""

from pathlib import Path

import click

from app.cli.group import open_database
from app.domain.caller import OPERATOR


@click.command()
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    required=True,
    help="The cohort's CSV file. Its grids are written beside it.",
)
@click.option("--unblinded", is_flag=True, help="Also use reads made after seeing the opinion.")
def export(out: Path, unblinded: bool) -> None:
    """Write the recorded reads and their maps as a cohort with no identifiers."""
    from app.service.export import export_cohort

    if out.exists():
        raise click.UsageError(f"{out} exists, and its pseudonyms cannot be made again. Move it.")
    counts = export_cohort(open_database(), OPERATOR, out, unblinded)
    click.echo(f"{out}: " + "; ".join(f"{count} {fate}" for fate, count in counts.items()))
