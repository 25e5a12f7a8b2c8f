"""The `myopolar` command. Each subcommand imports what it needs, so that none starts slowly."""

import click

from app.cli.classify import classify
from app.cli.database import backup, migrate
from app.cli.exchange import deliveries, listen, pairs
from app.cli.export import export
from app.cli.group import Commands
from app.cli.keys import keys
from app.cli.models import models
from app.cli.serve import serve
from app.cli.studies import audit, reanalyse
from app.cli.users import users


@click.group(cls=Commands)
@click.version_option(package_name="myopolar")
def main() -> None:
    """A second opinion on myocardial perfusion studies. Research software."""


for _command in (
    *(classify, serve, listen),
    *(keys, users, models, reanalyse, deliveries, pairs),
    *(export, migrate, backup, audit),
):
    main.add_command(_command)
