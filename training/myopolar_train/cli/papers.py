"""Commands that follow the papers of Spier and Miller: fit and compare."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, get_args

import click

from myopolar_train.cli.options import (
    NETWORKS,
    NetworkName,
    epochs_option,
    for_a_bundle,
    seed_option,
    train_extra,
)
from myopolar_train.models.cad.strategies import BEST_IN_THE_PAPER, Strategy
from myopolar_train.papers.spier.published import PRESETS, Family

if TYPE_CHECKING:
    from myopolar.inference.bundle import Bundle
    from myopolar_train.core.cases import Case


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
        from myopolar_train.core.fitting import training_device
        from myopolar_train.site.cohort.loading import load_cases

    loaded = load_cases(cohort).labelled().of_one_origin()
    click.echo(f"Read {loaded.summary()}. Training on {training_device()}.")
    out.mkdir(parents=True, exist_ok=True)  # a folder that cannot be made should fail at once
    if network == "cad":
        from myopolar_train.papers.miller import site_cohort

        bundle = site_cohort.fit_cad_bundle(
            loaded.cases, seed, epochs, strategy or BEST_IN_THE_PAPER
        )
    else:
        bundle = _fit_classifiers(loaded.cases, network, epochs or PRESETS[network].epochs, seed)
    bundle.write(out)
    click.echo(f"Wrote {out}. To serve it: myopolar models use {out}")


def _fit_classifiers(cases: Sequence["Case"], family: Family, epochs: int, seed: int) -> "Bundle":
    from myopolar_train.papers.spier.bundling import fit_bundle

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


if TYPE_CHECKING:
    from myopolar_train.core.cases import Case

_PICTURE = "frequency-maps.png"


@click.command()
@click.argument("cohort", type=click.Path(path_type=Path))
@click.option(
    "--network",
    "networks",
    type=NETWORKS,
    multiple=True,
    help="May be repeated. By default, Spier's four. cad compares Miller's three strategies.",
)
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    required=True,
    help="The folder for the tables and the frequency maps.",
)
@click.option(
    "--held-out-site", help="For cad. By default, the one with most low-likelihood patients."
)
@epochs_option
@seed_option
def compare(
    cohort: Path,
    networks: Sequence[NetworkName],
    out: Path,
    held_out_site: str | None,
    epochs: int | None,
    seed: int,
) -> None:
    """Cross-validate networks by patient, and write the papers' tables for this cohort."""
    if held_out_site and "cad" not in networks:
        raise click.UsageError("--held-out-site goes with --network cad alone.")
    with train_extra():
        from myopolar_train.core.fitting import training_device
        from myopolar_train.site.cohort.loading import load_cases, write_left_out

    loaded = load_cases(cohort).labelled().of_one_origin()
    out.mkdir(parents=True, exist_ok=True)  # a folder that cannot be made should fail at once
    sections: dict[str, str] = {}
    if "cad" in networks:
        from myopolar_train.papers.miller import site_cohort

        tables = site_cohort.compare_on_cohort(loaded.cases, seed, epochs, held_out_site)
        sections |= {name.replace("cad-", "CAD: "): text for name, text in tables.items()}
    lengths = {
        name: epochs or PRESETS[name].epochs for name in networks or PRESETS if name != "cad"
    }
    if lengths:
        sections |= _compare_classifiers(loaded.cases, lengths, seed, out)
    parts = [f"## {heading}\n\n{text}" for heading, text in sections.items()]
    run = f"Seed {seed}, on {training_device()}; {loaded.summary()}."
    page = "\n\n".join(["# Cross-validation", run, *parts])
    (out / "tables.md").write_text(f"{page}\n", "utf-8")
    write_left_out(out / "left-out.csv", loaded.left_out)
    click.echo(f"{page}\n\nWrote {out}.")


def _compare_classifiers(
    cases: Sequence["Case"], epochs: Mapping[Family, int], seed: int, out: Path
) -> dict[str, str]:
    from myopolar_train.papers.spier import comparison
    from myopolar_train.papers.spier.localization import draw_frequency_maps
    from myopolar_train.papers.spier.maps import SingleMaps
    from myopolar_train.papers.spier.tables import HEADINGS, comparison_tables, origin

    picture, checkpoints = out / _PICTURE, out / ".checkpoints"
    found = comparison.compare_networks(SingleMaps.of(cases), epochs, seed, checkpoints)
    shutil.rmtree(checkpoints)
    sections = {HEADINGS[name]: text for name, text in comparison_tables(found).items()}
    if not found.localization:
        picture.unlink(missing_ok=True)  # an earlier run's would pass for this one's
        return sections | {"Localization": "Too few abnormal maps have `abnormal_segments`."}
    title = f"Share of abnormal maps with each segment abnormal ({origin(found.maps)})"
    draw_frequency_maps(found.localization.frequencies(), title, picture)
    return sections | {"Frequency maps": f"![{title}]({picture.name})"}
