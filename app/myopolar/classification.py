"""`myopolar.classify`: one study analysed in this process, with nothing stored."""

from functools import lru_cache
from pathlib import Path
from typing import Any

from myopolar.cohorts.study import CohortStudy
from myopolar.domain.acquisition import Phase
from myopolar.domain.errors import NondiagnosticError, RefusedError
from myopolar.domain.outcome import Outcome
from myopolar.domain.submission import Submission
from myopolar.inference.bundle import MANIFEST, STARTERS, Bundle
from myopolar.inference.pipeline import Pipeline
from myopolar.intake.objects import Input, as_request, submission_of
from myopolar.reports.notebook import MdeReport, Report, for_notebook
from myopolar.settings import Device, load_settings


def classify(
    *inputs: "Input | CohortStudy",
    phase: Phase | None = None,
    stress: "Input | None" = None,
    rest: "Input | None" = None,
    bundle: Path | str | None = None,
    **fields: Any,
) -> Report | MdeReport:
    """Report on one study.

    An input is a path, a pydicom dataset, a polar map as an array, or a list of those. A study
    from `read_cohort` is given alone.

    `phase` is that of all `inputs`; `stress` and `rest` take inputs of that phase. `bundle` is a
    bundle's folder, by default the starter. `fields` are those of a request to the service, such
    as `patient={"sex": "F"}`.

    Raises `RefusedError` or `TooLargeError` for input that cannot be read, and
    `NondiagnosticError` for images that are not good enough for an opinion.
    """
    source: Submission | CohortStudy
    others = [one for one in inputs if not isinstance(one, CohortStudy)]
    if len(others) == len(inputs):
        given = [(phase, one) for one in others]
        source = submission_of([*given, ("stress", stress), ("rest", rest)], as_request(fields))
    elif len(inputs) > 1 or phase or fields or stress is not None or rest is not None:
        raise RefusedError("A cohort's study says all of itself. Give it alone, or with `bundle`.")
    else:
        [source] = (one for one in inputs if isinstance(one, CohortStudy))
    outcome = analyse(source, Path(bundle) if bundle else None)
    if outcome.report is None:
        raise NondiagnosticError(outcome.reason)
    return for_notebook(outcome.report)


def analyse(source: Submission | CohortStudy, bundle: Path | None) -> Outcome:
    """With the bundle in this folder, or else the starter for the study's kind."""
    folder = bundle or STARTERS[source.kind]
    manifest = folder / MANIFEST
    stamp = manifest.read_bytes() if manifest.is_file() else b""
    return _pipeline(folder, stamp, load_settings().device).read_and_analyse(source)


@lru_cache(maxsize=4)
def _pipeline(folder: Path, _manifest: bytes, device: Device) -> Pipeline:
    """The manifest holds every file's checksum, so a folder that is written again is read again."""
    return Pipeline(Bundle.read(folder), device)
