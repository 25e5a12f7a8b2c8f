"""`myopolar-train compare`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from myopolar_train.cli.extra import train_extra
from myopolar_train.cli.options import NETWORKS, NetworkName, epochs_option, seed_option
from myopolar_train.spier.presets import PRESETS, Family

if TYPE_CHECKING:
    from myopolar_train.cohort.cases import Case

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
        from myopolar_train.cohort.cases import load_cases, write_left_out
        from myopolar_train.device import training_device

    loaded = load_cases(cohort).labelled().of_one_origin()
    out.mkdir(parents=True, exist_ok=True)  # a folder that cannot be made should fail at once
    sections: dict[str, str] = {}
    if "cad" in networks:
        from myopolar_train.cad import site

        tables = site.compare(loaded.cases, seed, epochs, held_out_site)
        sections |= {name.replace("cad-", "CAD: "): text for name, text in tables.items()}
    lengths = {
        name: epochs or PRESETS[name].epochs for name in networks or PRESETS if name != "cad"
    }
    if lengths:
        sections |= _classifiers(loaded.cases, lengths, seed, out / _PICTURE)
    parts = [f"## {heading}\n\n{text}" for heading, text in sections.items()]
    run = f"Seed {seed}, on {training_device()}; {loaded.summary()}."
    page = "\n\n".join(["# Cross-validation", run, *parts])
    (out / "tables.md").write_text(f"{page}\n", "utf-8")
    write_left_out(out / "left-out.csv", loaded.left_out)
    click.echo(f"{page}\n\nWrote {out}.")


def _classifiers(
    cases: Sequence["Case"], epochs: Mapping[Family, int], seed: int, picture: Path
) -> dict[str, str]:
    from myopolar_train.spier import comparison
    from myopolar_train.spier.frequency_maps import draw_frequency_maps
    from myopolar_train.spier.maps import Maps
    from myopolar_train.spier.tables import HEADINGS, comparison_tables, origin

    found = comparison.compare(Maps.of(cases), epochs, seed)
    sections = {HEADINGS[name]: text for name, text in comparison_tables(found).items()}
    if not found.localization:
        picture.unlink(missing_ok=True)  # an earlier run's would pass for this one's
        return sections | {"Localization": "Too few abnormal maps have `abnormal_segments`."}
    title = f"Share of abnormal maps with each segment abnormal ({origin(found.maps)})"
    draw_frequency_maps(found.localization.frequencies(), title, picture)
    return sections | {"Frequency maps": f"![{title}]({picture.name})"}
