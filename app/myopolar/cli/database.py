"""Commands on the stored data: migrate, backup, ledger, export, reanalyse and audit."""

from contextlib import closing
from pathlib import Path
from typing import TextIO

import click

from myopolar.cli.group import open_database, open_service
from myopolar.domain.caller import OPERATOR


@click.command()
def migrate() -> None:
    """Bring the database up to this release, and store the shipped bundles in it."""
    from myopolar.store.bundles import install_starters
    from myopolar.store.schema import VERSION

    install_starters(open_database(create=True))
    click.echo(f"The database has schema {VERSION}.")


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
def backup(file: Path) -> None:
    """Copy the embedded database to a new FILE, as it is. The service may be running."""
    from myopolar.settings import load_settings
    from myopolar.store.database import Database

    with closing(Database(load_settings(), migrate=False, create=False)) as database:
        database.back_up(file)
    click.echo(
        f"Wrote {file}. To restore it, stop the service, delete myopolar.db* from the data folder, "
        "and put this there as myopolar.db. Keep the folder `ledger`."
    )


@click.command()
@click.option(
    "--repeat",
    "copy",
    type=click.File(encoding="utf-8-sig", errors="replace"),
    help="Make the changes in this copy of the ledger again. `-` is standard input.",
)
def ledger(copy: TextIO | None) -> None:
    """Print the erasures, revocations and changes of accounts that a restore must not undo."""
    from myopolar.store.ledger import lines
    from myopolar.store.restoring import repeat

    database = open_database()
    if copy is None:
        with database.read() as connection:
            click.echo("".join(f"{line}\n" for line in lines(connection)), nl=False)
        return
    repeated, damaged = repeat(database, copy.read().splitlines())
    click.echo(f"Changes repeated: {repeated}.")
    if damaged:
        raise click.ClickException(f"Lines that are not a ledger's, or are damaged: {damaged}.")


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
    from myopolar.service.export import export_cohort

    if out.exists():
        raise click.UsageError(f"{out} exists, and its pseudonyms cannot be made again. Move it.")
    counts = export_cohort(open_database(), OPERATOR, out, unblinded)
    click.echo(f"{out}: " + "; ".join(f"{count} {fate}" for fate, count in counts.items()))


@click.command()
@click.argument("study_ids", nargs=-1, required=True)
def reanalyse(study_ids: tuple[str, ...]) -> None:
    """Queue a new revision of each study, for the active bundle."""
    service = open_service()
    for study_id in study_ids:
        study = service.submissions.reanalyse(OPERATOR, study_id)
        click.echo(f"{study.id}\trevision {study.revision}\t{study.status}")


@click.command()
@click.option("--study", help="Only this study id.")
@click.option("--actor", help="Only this caller, such as key:pacs.")
def audit(study: str | None, actor: str | None) -> None:
    """Print who saw or changed what, one JSON object a line, oldest first."""
    import orjson

    from myopolar.store.audit import trail

    with open_database().read() as connection:
        for entry in trail(connection, study, actor):
            click.echo(orjson.dumps(entry))
