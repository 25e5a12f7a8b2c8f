"""The command that regenerates the starter's accuracy tables."""

from pathlib import Path

import click

from app.inference.bundle import STARTERS, Bundle

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@click.option("--spectf", type=_FILE, help="The SPECTF cohort file, for the table on patients.")
@click.option("--page", type=_FILE, help="A Markdown page whose marked tables are rewritten.")
@click.option(
    "--bundle",
    type=click.Path(path_type=Path),
    default=STARTERS["perfusion"],
    help="Another build of the starter.",
)
def figures(spectf: Path | None, page: Path | None, bundle: Path) -> None:
    """Measure the starter, and print the tables of docs/model.md."""
    from training.figures.tables import rewrite, starter_tables

    tables = starter_tables(Bundle.read(bundle), spectf)
    click.echo("\n\n".join(tables.values()))
    if page:
        page.write_text(rewrite(page.read_text("utf-8"), tables), "utf-8")
