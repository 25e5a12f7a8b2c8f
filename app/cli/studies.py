"""Commands on stored studies."""

import click

from app.cli.group import open_database, open_service
from app.domain.caller import OPERATOR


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

    from app.store.audit import trail

    with open_database().read() as connection:
        for entry in trail(connection, study, actor):
            click.echo(orjson.dumps(entry))
