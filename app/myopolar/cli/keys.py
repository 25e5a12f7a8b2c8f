"""`myopolar keys`."""

from typing import TYPE_CHECKING, get_args

import click

from myopolar.cli.group import open_database
from myopolar.domain.caller import Role

if TYPE_CHECKING:
    from myopolar.service.keys import Keys


signs_as_option = click.option(
    "--signs-as", metavar="FAMILY^GIVEN", help="Give the right to sign final reports, by this name."
)


def _keys(create: bool = False) -> "Keys":
    from myopolar.service.keys import Keys

    return Keys(open_database(create))


@click.group()
def keys() -> None:
    """Make, list and revoke API keys."""


@keys.command()
@click.argument("name")
@click.option("--role", type=click.Choice(get_args(Role)), required=True)
@signs_as_option
def create(name: str, role: Role, signs_as: str | None) -> None:
    """Print a new key. It is stored as a hash and cannot be shown again.

    Keys of one NAME are one caller, and share their studies.
    """
    click.echo(_keys(create=True).create(name, role, signs_as))


@keys.command("list")
def list_keys() -> None:
    """Show each key's id, name, role, dates and signer."""
    for key in _keys().every():
        state = f"revoked {key.revoked_at:%Y-%m-%d}" if key.revoked_at else "live"
        state += f"\tsigns as {key.signs_as}" if key.signs_as else ""
        click.echo(f"{key.id}\t{key.name}\t{key.role}\tmade {key.created_at:%Y-%m-%d}\t{state}")


@keys.command()
@click.argument("name")
@click.option("--id", "key_id", type=int, help="Only this one of NAME's keys.")
def revoke(name: str, key_id: int | None) -> None:
    """Revoke NAME's keys, with effect from the next request."""
    click.echo(f"Revoked {_keys().revoke(name, key_id)} of {name}'s keys.")
