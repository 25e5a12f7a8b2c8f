"""What several commands share: options, and the message for a missing `train` extra."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, get_args

import click

from myopolar.domain.errors import UnavailableError
from myopolar.inference.bundle import holds_other_files
from myopolar_train.papers.spier.published import Family

NetworkName = Family | Literal["cad"]

NETWORKS = click.Choice([*get_args(Family), "cad"])
epochs_option = click.option(
    "--epochs", type=click.IntRange(1), help="By default, those of the network's own recipe."
)
seed_option = click.option("--seed", type=click.IntRange(0, 2**31), default=0, show_default=True)


def for_a_bundle(_context: click.Context, _option: click.Parameter, folder: Path) -> Path:
    """Checked before any training, as a bundle replaces the files that have its names."""
    if holds_other_files(folder):
        raise click.BadParameter(f"{folder} holds other files than a bundle. Name a new folder.")
    return folder


@contextmanager
def train_extra() -> Iterator[None]:
    """Around imports that need the `train` extra: say how to get what is missing."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise UnavailableError(
            f"This command needs {error.name}; install myopolar[train]."
        ) from error
