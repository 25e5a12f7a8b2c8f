"""`myopolar users`."""

import sys
from typing import TYPE_CHECKING, get_args

import click

from myopolar.cli.group import open_database
from myopolar.cli.keys import signs_as_option
from myopolar.domain.caller import Role

if TYPE_CHECKING:
    from myopolar.service.accounts import Accounts

_ROLE = click.Choice(get_args(Role))


def _accounts(create: bool = False) -> "Accounts":
    from myopolar.service.accounts import Accounts

    return Accounts(open_database(create))


def _password() -> str:
    if sys.stdin.isatty():
        return str(click.prompt("Password", hide_input=True, confirmation_prompt=True))
    return sys.stdin.readline().rstrip("\r\n")


@click.group()
def users() -> None:
    """Manage the accounts of the reading room.

    A password is asked for, or else read from standard input.
    """


@users.command()
@click.argument("name")
@click.option("--role", type=_ROLE, required=True)
@signs_as_option
def create(name: str, role: Role, signs_as: str | None) -> None:
    """Make an account. `read` reads studies, `submit` uploads them, and `admin` does both."""
    _accounts(create=True).create(name, role, _password(), signs_as)
    click.echo(f"{name} can now sign in.")


@users.command("list")
def list_users() -> None:
    """Show each account's name, role, state, signer and identity in the directory."""
    for account in _accounts().every():
        state: str = account.state
        state += f"\tsigns as {account.signs_as}" if account.signs_as else ""
        state += f"\tsubject {account.subject} of {account.issuer}" if account.identity else ""
        click.echo(f"{account.name}\t{account.role}\tmade {account.created_at:%Y-%m-%d}\t{state}")


@users.command()
@click.argument("name")
def password(name: str) -> None:
    """Set NAME's password. This ends their sessions, and lifts a lock-out or a disabling."""
    _accounts().set_password(name, _password())
    click.echo(f"{name} has a new password.")


@users.command()
@click.argument("name")
@click.argument("role", type=_ROLE)
def role(name: str, role: Role) -> None:
    """Change NAME's role, with effect from the next request."""
    _accounts().set_role(name, role)
    click.echo(f"{name} has the role {role}.")


@users.command()
@click.argument("name")
@signs_as_option
@click.option("--none", is_flag=True, help="Take the right away.")
def signer(name: str, signs_as: str | None, none: bool) -> None:
    """Give or take NAME's right to sign, with effect from the next request."""
    if none == (signs_as is not None):
        raise click.UsageError("Give either --signs-as or --none.")
    _accounts().set_signer(name, signs_as)
    click.echo(f"{name} cannot sign." if none else f"{name} signs as {signs_as}.")


@users.command()
@click.argument("name")
def disable(name: str) -> None:
    """Sign NAME out and keep them out. Their reads stay."""
    _accounts().disable(name)
    click.echo(f"{name} is disabled.")


@users.command()
@click.argument("name")
def enable(name: str) -> None:
    """Let NAME, who was disabled, sign in through the hospital's directory again."""
    _accounts().enable(name)
    click.echo(f"{name} is enabled.")
