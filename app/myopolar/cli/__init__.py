"""The `myopolar` command. Each subcommand imports what it needs, so that none starts slowly."""

import click

from myopolar.cli.classify import classify
from myopolar.cli.database import audit, backup, export, ledger, migrate, reanalyse
from myopolar.cli.demo import demo
from myopolar.cli.doctor import doctor
from myopolar.cli.exchange import deliveries, listen, pairs
from myopolar.cli.group import Commands
from myopolar.cli.importing import import_studies
from myopolar.cli.keys import keys
from myopolar.cli.models import models
from myopolar.cli.reads import reads
from myopolar.cli.serve import serve, worker
from myopolar.cli.users import users


@click.group(cls=Commands)
@click.version_option(package_name="myopolar")
def main() -> None:
    """A second opinion on myocardial perfusion studies. Research software."""


for _command in (
    *(demo, classify, serve, worker, listen, doctor),
    *(keys, users, models, reanalyse, deliveries, pairs),
    *(import_studies, reads, export, migrate, backup, ledger, audit),
):
    main.add_command(_command)
