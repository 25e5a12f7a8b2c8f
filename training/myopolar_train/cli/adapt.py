"""`myopolar-train adapt`."""

from pathlib import Path

import click

from myopolar_train.cli.extra import train_extra
from myopolar_train.cli.options import for_a_bundle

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
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
def adapt(
    cohort: Path,
    out: Path,
    name: str,
    prevalence: float | None,
    cad_prevalence: float | None,
    seed: int,
) -> None:
    """Fit the starter to a site, as far as the cohort's size and labels allow."""
    with train_extra():
        from myopolar_train.adaptation import adapt as adaptation
        from myopolar_train.adaptation.account import account
        from myopolar_train.adaptation.plan import Options
        from myopolar_train.cohort.cases import load_cases, write_left_out

        adapted = adaptation.adapt(
            load_cases(cohort), Options(name, prevalence, cad_prevalence, seed)
        )
    adapted.bundle.write(out)
    click.echo(account(adapted))
    if left_out := adapted.cohort.left_out:
        # Beside the bundle and not in it, as it names studies.
        write_left_out(
            listed := out.resolve().with_name(f"{out.resolve().name}-left-out.csv"), left_out
        )
        click.echo(f"\n{listed} lists the studies that were left out.")
    click.echo(f"\nWrote {out}. To switch to it: myopolar models use {out}")
