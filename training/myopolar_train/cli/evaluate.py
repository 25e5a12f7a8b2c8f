"""`myopolar-train evaluate`."""

from pathlib import Path

import click

from myopolar.inference.bundle import STARTERS, Bundle
from myopolar_train.cli.extra import train_extra
from myopolar_train.cli.mde import evaluate_mde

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
        from myopolar_train.cohort.cases import load_cases, write_left_out
        from myopolar_train.evaluation import page, perfusion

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
        area = "AUC {value:.3f} ({low:.3f} to {high:.3f})".format_map(auc) if auc else "no AUC"
        click.echo(f"{output.title}: {area}, Brier score {output.overall.brier:.3f}")
    click.echo("\n".join([*found.notes, f"Wrote {out / page.PAGE} and {out / page.DATA}."]))


def _read(folder: Path) -> Bundle:
    shipped = {Path("starter"): STARTERS["perfusion"], Path("mde-starter"): STARTERS["mde"]}
    return Bundle.read(folder if folder.exists() else shipped.get(folder, folder))
