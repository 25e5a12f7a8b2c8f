"""Commands on a site's own studies: cohort, adapt and evaluate."""

from collections.abc import Sequence
from pathlib import Path

import click

from myopolar.cli.reads import SHEET, echo_ignored, mapping_option
from myopolar.domain.errors import RefusedError
from myopolar.inference.bundle import STARTERS, Bundle
from myopolar_train.cli.mde import evaluate_mde
from myopolar_train.cli.options import for_a_bundle, train_extra

_MOST_LISTED = 20


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--labels", type=SHEET, required=True, help="The lab's log, as CSV or .xlsx.")
@mapping_option
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    default="cohort.csv",
    show_default=True,
    help="The maps, the contact sheet and the list of what was left out go beside it.",
)
def cohort(folder: Path, labels: Path, mapping: Path | None, out: Path) -> None:
    """Make a cohort file from a PACS export and a lab's log of reads."""
    from myopolar.cohorts.log.reader import read_log
    from myopolar.cohorts.log.studies import check_labelled
    from myopolar.cohorts.writer import write_mapped
    from myopolar_train.site.cohort.building import build_cohort
    from myopolar_train.site.cohort.contact_sheet import write_contact_sheet
    from myopolar_train.site.cohort.loading import write_left_out

    if out.exists():
        raise click.UsageError(f"{out} exists and may have been edited. Move it, or give --out.")
    built = build_cohort(folder, log := read_log(labels, mapping))
    out.parent.mkdir(parents=True, exist_ok=True)
    sheet, listed = (out.with_name(f"{out.stem}-{end}") for end in ("fits.html", "left-out.csv"))
    write_contact_sheet(sheet, built.cards, built.left_out)
    write_left_out(listed, built.left_out)
    echo_ignored(built.matched)
    for entry in built.left_out[:_MOST_LISTED]:
        click.echo(f"{entry.name}: {entry.why}. {entry.reason}")
    click.echo(f"{len(built.left_out)} left out, all listed in {listed}.")
    if not built.studies:
        raise RefusedError("No study has both usable images and a row. Correct what is listed.")
    check_labelled(log, built.matched, built.used)
    write_mapped(out, built.studies)
    click.echo(f"Wrote {len(built.studies)} studies to {out}. Check their fits in {sheet}.")


_SHARE = click.FloatRange(0.01, 0.99)


@click.command()
@click.argument("cohort", type=click.Path(path_type=Path))
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    required=True,
    callback=for_a_bundle,
    help="The bundle's folder.",
)
@click.option("--name", default="site", show_default=True, help="What reports call the bundle.")
@click.option(
    "--prevalence",
    type=_SHARE,
    help="The share of the clinic's studies that are abnormal, if the cohort is enriched.",
)
@click.option("--cad-prevalence", type=_SHARE, help="The same for obstructive CAD.")
@click.option(
    "--same-camera",
    type=(str, str),
    multiple=True,
    metavar="NAME NAME",
    help='Two cameras to treat as one. "" is a camera that is not stated. May be repeated.',
)
@click.option(
    "--same-tracer",
    type=(str, str),
    multiple=True,
    metavar="NAME NAME",
    help="Two tracers, likewise.",
)
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
def adapt(
    cohort: Path,
    out: Path,
    name: str,
    prevalence: float | None,
    cad_prevalence: float | None,
    same_camera: Sequence[tuple[str, str]],
    same_tracer: Sequence[tuple[str, str]],
    seed: int,
) -> None:
    """Fit the starter to a site, as far as the cohort's size and labels allow."""
    with train_extra():
        from myopolar.inference.perfusion.scope import Equivalents
        from myopolar_train.site.adaptation import adapt as adaptation
        from myopolar_train.site.adaptation.adapt import describe_adaptation
        from myopolar_train.site.adaptation.plan import AdaptOptions
        from myopolar_train.site.cohort.loading import load_cases, write_left_out

        same = Equivalents(same_camera, same_tracer)
        adapted = adaptation.adapt(
            load_cases(cohort), AdaptOptions(name, prevalence, cad_prevalence, seed, same)
        )
    adapted.bundle.write(out)
    click.echo(describe_adaptation(adapted))
    if left_out := adapted.cohort.left_out:
        # Beside the bundle and not in it, as it names studies.
        write_left_out(
            listed := out.resolve().with_name(f"{out.resolve().name}-left-out.csv"), left_out
        )
        click.echo(f"\n{listed} lists the studies that were left out.")
    click.echo(f"\nWrote {out}. To switch to it: myopolar models use {out}")


_FOLDER = click.Path(file_okay=False, path_type=Path)


@click.command()
@click.argument("bundle", type=_FOLDER)
@click.argument("cohort", type=click.Path(path_type=Path))
@click.option("--out", type=_FOLDER, required=True, help="The folder for the page and the JSON.")
@click.option("--against", type=_FOLDER, help="Another bundle. By default, the starter.")
@click.option("--skip-fitted", is_flag=True, help="Leave out the patients fitted on, not refuse.")
def evaluate(
    bundle: Path, cohort: Path, out: Path, against: Path | None, skip_fitted: bool
) -> None:
    """Measure a bundle on patients that it was not fitted on.

    BUNDLE is a folder, `starter` or `mde-starter`. For MRI, COHORT is a folder of labelled slices.
    """
    if (ours := _read(bundle)).manifest.kind == "mde":
        if against:
            raise click.UsageError("--against is for perfusion bundles.")
        evaluate_mde(ours, cohort, out, skip_fitted)
        return
    with train_extra():
        from myopolar.cohorts.measures import interval
        from myopolar_train.site.cohort.loading import load_cases, write_left_out
        from myopolar_train.site.evaluation import page, perfusion
        from myopolar_train.site.evaluation.workstation import describe_comparison

    theirs = _read(against or STARTERS["perfusion"])
    loaded = load_cases(cohort)
    found = perfusion.evaluate(
        ours, loaded, None if theirs.sha256 == ours.sha256 else theirs, skip_fitted
    )
    page.write(out, found)
    write_left_out(out / "left-out.csv", loaded.left_out)
    kind = "simulated studies" if found.origin == "simulated" else "patients' studies"
    left_out = "".join(f", {count} {why}" for why, count in found.left_out.items())
    click.echo(f"{found.studies} {kind} evaluated{left_out}.")
    for output in found.outputs.values():
        auc = output.overall.auc
        ends = auc and interval(auc["low"], auc["high"], "{:.3f}")
        area = f"AUC {auc['value']:.3f} ({ends})" if auc else "no AUC"
        click.echo(f"{output.title}: {area}, Brier score {output.overall.brier:.3f}")
    for read, shares in found.verdicts.items():
        given = ", ".join(f"{share['count']} {verdict}" for verdict, share in shares.items())
        click.echo(f"Verdicts on the studies read as {read}: {given}")
    for figure in found.workstation.values():
        click.echo(describe_comparison(figure))
    click.echo("\n".join([*found.notes, f"Wrote {out / page.PAGE} and {out / page.DATA}."]))


def _read(folder: Path) -> Bundle:
    shipped = {Path("starter"): STARTERS["perfusion"], Path("mde-starter"): STARTERS["mde"]}
    return Bundle.read(folder if folder.exists() else shipped.get(folder, folder))
