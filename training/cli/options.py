"""What `fit` and `compare` share."""

from typing import Literal, get_args

import click

from training.spier.presets import Family

NetworkName = Family | Literal["cad"]

NETWORKS = click.Choice([*get_args(Family), "cad"])
epochs_option = click.option(
    "--epochs", type=click.IntRange(1), help="By default, those of the network's own recipe."
)
seed_option = click.option("--seed", type=click.IntRange(0, 2**31), default=0, show_default=True)
