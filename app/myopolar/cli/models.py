"""`myopolar models`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from myopolar.cli.group import open_database

if TYPE_CHECKING:
    from myopolar.domain.submission import Kind
    from myopolar.inference.bundle import Bundle
    from myopolar.service.models import Models


def _models(create: bool = False) -> "Models":
    from myopolar.service.models import Models

    return Models(open_database(create))


def _bundle(folder_or_hash: str) -> "Bundle":
    from myopolar.inference.bundle import Bundle

    folder = Path(folder_or_hash)
    return Bundle.read(folder) if folder.is_dir() else _models().stored(folder_or_hash)


def _title(bundle: "Bundle") -> str:
    return f"{bundle.manifest.name} {bundle.manifest.version} ({bundle.sha256[:12]})"


def _use(bundle: "Bundle") -> None:
    _models(create=True).use(bundle)
    click.echo(f"{_title(bundle)} now analyses {bundle.manifest.kind} studies.")


@click.group(invoke_without_command=True)
@click.pass_context
def models(context: click.Context) -> None:
    """Show, verify and switch model bundles. BUNDLE is a folder or a stored bundle's hash."""
    if context.invoked_subcommand is None:
        context.invoke(list_bundles)


@models.command("list")
def list_bundles() -> None:
    """Show every bundle that has been active, newest first."""
    kinds = set()
    for used in _models().history():
        state = "earlier" if used.kind in kinds else "active"
        kinds.add(used.kind)
        facts = (state, used.kind, used.sha256[:12], f"{used.name} {used.version}")
        click.echo("\t".join((*facts, f"from {used.at:%Y-%m-%d %H:%M} UTC")))


@models.command()
@click.argument("bundle")
def show(bundle: str) -> None:
    """Print a bundle's manifest: what it was fitted and tested on, and its thresholds."""
    click.echo(_bundle(bundle).manifest.model_dump_json(indent=2))


@models.command()
@click.argument("bundle")
def verify(bundle: str) -> None:
    """Check a bundle's format and checksums, and load its networks."""
    from myopolar.service.models import verify

    verify(found := _bundle(bundle))
    click.echo(f"{_title(found)} is sound.")


@models.command()
@click.argument("bundle")
def use(bundle: str) -> None:
    """Verify a bundle and make it the active one. Stored reports do not change."""
    _use(_bundle(bundle))


@models.command()
@click.option(
    "--kind",
    type=click.Choice(["perfusion", "mde"]),
    help="By default, that of the last bundle of your own that you switched to.",
)
def back(kind: "Kind | None") -> None:
    """Switch back to the bundle that the active one replaced."""
    _use(_models().previous(kind))
