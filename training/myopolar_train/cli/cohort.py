"""`myopolar-train cohort`."""

from pathlib import Path

import click

from myopolar.domain.errors import RefusedError

_MOST_LISTED = 20


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--labels",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    required=True,
    help="A CSV or .xlsx with `accession` and the label columns of a cohort file.",
)
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    default="cohort.csv",
    show_default=True,
    help="The maps, the contact sheet and the list of what was left out go beside it.",
)
def cohort(folder: Path, labels: Path, out: Path) -> None:
    """Make a cohort file from a PACS export and a spreadsheet, joined by accession number."""
    from myopolar.cohorts.writer import write_mapped
    from myopolar_train.cohort.building import build_cohort
    from myopolar_train.cohort.cases import write_left_out
    from myopolar_train.cohort.contact_sheet import write_contact_sheet

    if out.exists():
        raise click.UsageError(f"{out} exists and may have been edited. Move it, or give --out.")
    built = build_cohort(folder, labels)
    out.parent.mkdir(parents=True, exist_ok=True)
    sheet, listed = (out.with_name(f"{out.stem}-{end}") for end in ("fits.html", "left-out.csv"))
    write_contact_sheet(sheet, built.cards, built.left_out)
    write_left_out(listed, built.left_out)
    for entry in built.left_out[:_MOST_LISTED]:
        click.echo(f"{entry.name}: {entry.why}. {entry.reason}")
    click.echo(f"{len(built.left_out)} left out, all listed in {listed}.")
    if not built.studies:
        raise RefusedError("No study has both usable images and a row. Correct what is listed.")
    write_mapped(out, built.studies)
    click.echo(f"Wrote {len(built.studies)} studies to {out}. Check their fits in {sheet}.")
