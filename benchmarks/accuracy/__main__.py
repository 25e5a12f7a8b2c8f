"""Regenerate the measured tables of the docs: `python -m benchmarks.accuracy [PAGES]`."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import get_args

import click

from benchmarks.accuracy import ohta, spier
from benchmarks.accuracy.model.tables import tables as model_tables
from benchmarks.accuracy.pages import PAGES, update_page
from myopolar_train.papers.spier.published import Family

_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


@click.command()
@click.argument("pages", nargs=-1, type=click.Choice(list(PAGES)))
@click.option(
    "--docs", type=click.Path(path_type=Path), default="docs/validation", show_default=True
)
@click.option(
    "--data",
    type=_FOLDER,
    envvar="MYOPOLAR_TEST_DATA",
    show_envvar=True,
    help="The public patient data. Without it, the tables on patients stay as they are.",
)
@click.option(
    "--bundle",
    type=_FOLDER,
    help="Instead, print the model page's tables for another build of the starter.",
)
@click.option(
    "--checkpoints",
    type=click.Path(file_okay=False, path_type=Path),
    help="Where the spier and ohta pages keep their networks, to go on after an interruption.",
)
@click.option(
    "--network",
    "networks",
    type=click.Choice(get_args(Family)),
    multiple=True,
    help="For the spier page. By default, all four.",
)
def main(
    pages: Sequence[str],
    docs: Path,
    data: Path | None,
    bundle: Path | None,
    checkpoints: Path | None,
    networks: Sequence[Family],
) -> None:
    """Measure again and rewrite the tables of these pages of the docs. By default, of all."""
    if bundle:
        click.echo("\n\n".join(model_tables(data, bundle).values()))
        return
    measures = PAGES | {
        "spier": partial(spier.tables, checkpoints=checkpoints, networks=networks),
        "ohta": partial(ohta.tables, checkpoints=checkpoints),
    }
    chosen = {docs / f"{name}.md": measures[name] for name in pages or PAGES}
    if absent := [page for page in chosen if not page.is_file()]:
        raise click.UsageError(f"There is no {absent[0]}. Run this in a checkout, or give --docs.")
    for page, measure in chosen.items():
        tables = measure(data)
        kept = update_page(page, tables)
        click.echo(f"{page}: rewrote {', '.join(tables) or 'nothing'}.")
        if kept:
            click.echo(f"{page}: kept {', '.join(kept)}, for lack of --data.")


if __name__ == "__main__":
    main()
