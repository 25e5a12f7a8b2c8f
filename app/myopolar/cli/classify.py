"""`myopolar classify`: analysis with no server."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from myopolar.cli.group import starting

if TYPE_CHECKING:
    from myopolar.domain.acquisition import Phase
    from myopolar.domain.submission import Submission

NONDIAGNOSTIC_EXIT = 3

_EXISTING = click.Path(exists=True, path_type=Path)
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_OUTPUT = click.Path(dir_okay=False, path_type=Path)


@click.command()
@click.argument("paths", nargs=-1, type=_EXISTING)
@click.option(
    "--phase",
    type=click.Choice(["stress", "rest"], case_sensitive=False),
    help="The phase of all PATHS.",
)
@click.option("--stress", multiple=True, type=_EXISTING, help="A file or folder of this phase.")
@click.option("--rest", multiple=True, type=_EXISTING, help="A file or folder of this phase.")
@click.option("--metadata", type=_FILE, help="JSON with the request's other fields.")
@click.option("--bundle", type=_EXISTING, help="A bundle's folder. By default, the starter.")
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
@click.option("--pdf", type=_OUTPUT, help="Also write the report as a PDF.")
@click.option("--cohort", type=_FILE, help="Analyse every study of this cohort file.")
@click.option("--out", type=_OUTPUT, help="The CSV to write for --cohort.")
def classify(
    paths: tuple[Path, ...],
    phase: "Phase | None",
    stress: tuple[Path, ...],
    rest: tuple[Path, ...],
    metadata: Path | None,
    bundle: Path | None,
    as_json: bool,
    pdf: Path | None,
    cohort: Path | None,
    out: Path | None,
) -> None:
    """Report on one study: a JSON request, map files, or DICOM and NIfTI files, folders and zips.

    Nothing is stored. Exits with 1 if the input is refused and 3 if it is nondiagnostic.
    """
    one_study = bool(paths or stress or rest)
    if one_study == bool(cohort) or bool(cohort) != bool(out):
        raise click.UsageError("Give one study's files, or else both --cohort and --out.")
    if cohort and out:
        if phase or metadata or as_json or pdf:
            raise click.UsageError("--phase, --metadata, --json and --pdf are for one study.")
        from myopolar.cli.cohort import classify_cohort

        classify_cohort(cohort, out, bundle)
        return
    with starting():  # most of one study's time goes on imports
        from myopolar.intake.objects import submission_of

        request = metadata.read_bytes() if metadata else b"{}"
        submission = submission_of([(phase, paths), ("stress", stress), ("rest", rest)], request)
        _report(submission, bundle, as_json, pdf)


def _report(submission: "Submission", bundle: Path | None, as_json: bool, pdf: Path | None) -> None:
    import json

    from myopolar.classification import analyse
    from myopolar.reports.text import as_text

    outcome = analyse(submission, bundle)
    if outcome.report is None:
        ending = {"status": outcome.status, "reason": outcome.reason, "report": None}
        click.echo(json.dumps(ending) if as_json else f"Nondiagnostic. {outcome.reason}")
        sys.exit(NONDIAGNOSTIC_EXIT)
    click.echo(outcome.report.model_dump_json() if as_json else as_text(outcome.report))
    if pdf:
        from myopolar.inference.pipeline import inspect
        from myopolar.reports.pdf.page import as_pdf

        pdf.write_bytes(as_pdf(inspect(submission).identity, outcome.report, outcome.display))
