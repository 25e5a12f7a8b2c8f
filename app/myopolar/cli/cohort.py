"""`myopolar classify --cohort`."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import get_args

import click
from tqdm import tqdm

from myopolar.cohorts.reader import read_cohort
from myopolar.cohorts.spreadsheet import write_csv
from myopolar.domain.report import Verdict
from myopolar.inference.bundle import STARTERS, Bundle
from myopolar.inference.perfusion.analyser import PerfusionAnalyser
from myopolar.inference.pipeline import analyse_cohort
from myopolar.reports.spreadsheet import COLUMNS, as_row
from myopolar.settings import load_settings


def classify_cohort(cohort: Path, out: Path, bundle: Path | None) -> None:
    """Write one row for each study, refused and nondiagnostic ones too."""
    if out.exists() and out.samefile(cohort):
        raise click.UsageError("--out would overwrite the cohort. Name another file.")
    studies = read_cohort(cohort)
    analyser = PerfusionAnalyser(
        Bundle.read(bundle or STARTERS["perfusion"]), load_settings().device
    )
    endings: Counter[str] = Counter()
    verdicts: Counter[Verdict | None] = Counter()

    def rows() -> Iterator[list[object]]:
        outcomes = tqdm(analyse_cohort(analyser, studies), total=len(studies), unit="study")
        for outcome, study in zip(outcomes, studies, strict=True):
            endings[outcome.status] += 1
            verdicts[outcome.report.verdict if outcome.report else None] += 1
            yield [study.name, *map(as_row(outcome).get, COLUMNS)]

    write_csv(out, ("study", *COLUMNS), rows())
    click.echo(f"{out}: " + ", ".join(f"{count} {status}" for status, count in endings.items()))
    click.echo(", ".join(f"{verdicts[verdict]} {verdict}" for verdict in get_args(Verdict)))
