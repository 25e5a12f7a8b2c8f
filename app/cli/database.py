"""`myopolar migrate` and `myopolar backup`."""

from pathlib import Path

import click

from app.cli.group import open_database


@click.command()
def migrate() -> None:
    """Bring the database up to this release, and store the shipped bundles in it."""
    from app.jobs.starters import install_starters
    from app.store.schema import VERSION

    install_starters(open_database())
    click.echo(f"The database has schema {VERSION}.")


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
def backup(file: Path) -> None:
    """Copy the embedded database to a new FILE. The service may be running."""
    open_database().back_up(file)
    click.echo(f"Wrote {file}. To restore it, put it in an empty data folder as myopolar.db.")
