"""`myopolar reads`, and what it shares with `myopolar-train cohort`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from myopolar.cli.group import open_database
from myopolar.domain.caller import OPERATOR

if TYPE_CHECKING:
    from myopolar.cohorts.log.studies import MatchedLog

SHEET = click.Path(exists=True, dir_okay=False, path_type=Path)
mapping_option = click.option(
    "--mapping",
    type=click.Path(dir_okay=False, path_type=Path),
    help="What the log's columns and words mean. It is drafted if it does not exist. "
    "By default it is NAME.mapping.toml, beside the log.",
)


def echo_ignored(matched: "MatchedLog") -> None:
    """Everything in a log that was passed over, and every id that was not matched as written."""
    _echo_list("Ignored", matched.ignored)
    completed = [f"{written} as {whole}" for written, whole in matched.completed.items()]
    _echo_list("Taken to have lost their leading zeros", completed)


def _echo_list(title: str, lines: Sequence[str]) -> None:
    if lines:
        click.echo("\n  ".join([f"{title}:", *lines]))


@click.group()
def reads() -> None:
    """Load a lab's log as reads of the stored studies, or take such reads out."""


@reads.command()
@click.argument("log", type=SHEET)
@mapping_option
@click.option("--blinded", is_flag=True, help="Its readers never saw the model's opinion.")
@click.option("--dry-run", is_flag=True, help="Say what would happen, and load nothing.")
def load(log: Path, mapping: Path | None, blinded: bool, dry_run: bool) -> None:
    """Load the reads in a CSV or .xlsx LOG. Loading it again adds only what has changed."""
    from myopolar.cohorts.log.reader import read_log
    from myopolar.service.logged_reads import load_log

    sheet = read_log(log, mapping)
    done = load_log(open_database(), OPERATOR, sheet, blinded=blinded, dry_run=dry_run)
    echo_ignored(done.matched)
    _echo_list("Left out", [entry.reason for entry in done.matched.unused])
    click.echo(
        f"Reads {'to load' if dry_run else 'loaded'}: {done.reads['loaded']}. "
        f"Loaded before: {done.reads['loaded before']}. "
        f"Studies left out: {len(done.matched.unused)}."
    )
    if done.opinion_shown:
        click.echo(
            f"{done.opinion_shown} of the reads count as made in view of the opinion, which was "
            "out at the time. If their readers did not see it, load again with --blinded."
        )


@reads.command()
@click.confirmation_option(prompt="Remove every read that was loaded from any log?")
def unload() -> None:
    """Remove all reads that came from logs. Those that people recorded here stay."""
    from myopolar.service.logged_reads import unload_logs

    click.echo(f"Reads removed: {unload_logs(open_database(), OPERATOR)}.")
