"""`myopolar-train fit`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, get_args

import click

from myopolar_train.cad.strategies import BEST_IN_THE_PAPER, Strategy
from myopolar_train.cli.extra import train_extra
from myopolar_train.cli.options import (
    NETWORKS,
    NetworkName,
    epochs_option,
    for_a_bundle,
    seed_option,
)
from myopolar_train.spier.presets import PRESETS, Family

if TYPE_CHECKING:
    from myopolar.inference.bundle import Bundle
    from myopolar_train.cohort.cases import Case


@click.command()
@click.argument("cohort", type=click.Path(path_type=Path))
@click.option(
    "--network",
    type=NETWORKS,
    required=True,
    help="One of Spier's four for abnormal perfusion, or Miller's for obstructive CAD.",
)
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    required=True,
    callback=for_a_bundle,
    help="The folder for the bundle.",
)
@click.option(
    "--strategy",
    type=click.Choice(get_args(Strategy)),
    help="For cad: Miller's Model 1, 2 or, by default, 3.",
)
@epochs_option
@seed_option
def fit(
    cohort: Path,
    network: NetworkName,
    out: Path,
    strategy: Strategy | None,
    epochs: int | None,
    seed: int,
) -> None:
    """Train a network from random weights, and calibrate it on held-out patients."""
    if strategy and network != "cad":
        raise click.UsageError("--strategy goes with --network cad alone.")
    with train_extra():
        from myopolar_train.cohort.cases import load_cases
        from myopolar_train.device import training_device

    loaded = load_cases(cohort).labelled().of_one_origin()
    click.echo(f"Read {loaded.summary()}. Training on {training_device()}.")
    out.mkdir(parents=True, exist_ok=True)  # a folder that cannot be made should fail at once
    if network == "cad":
        from myopolar_train.cad import site

        bundle = site.fit(loaded.cases, seed, epochs, strategy or BEST_IN_THE_PAPER)
    else:
        bundle = _classifiers(loaded.cases, network, epochs or PRESETS[network].epochs, seed)
    bundle.write(out)
    click.echo(f"Wrote {out}. To serve it: myopolar models use {out}")


def _classifiers(cases: Sequence["Case"], family: Family, epochs: int, seed: int) -> "Bundle":
    from myopolar_train.spier.bundling import fit_bundle

    bundle, areas = fit_bundle(cases, family, epochs, seed)
    for phase, entry in bundle.perfusion.networks.items():
        if area := areas.get(phase):
            click.echo(
                f"{phase.capitalize()}: held-out AUC {area.value:.3f} ({area.low:.2f} to "
                f"{area.high:.2f}), {entry.map.evidence}. Segments by {entry.localization}, "
                f"{entry.segments.evidence}."
            )
        else:
            click.echo(f"{phase.capitalize()}: too few labels, so the starter's network stays.")
    return bundle
