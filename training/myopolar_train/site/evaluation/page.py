"""An evaluation as JSON, and as one HTML page that needs no other file."""

from pathlib import Path

from pydantic import BaseModel

from myopolar.domain.patient import Origin
from myopolar.domain.report import ModelInfo, Verdict
from myopolar.inference.manifest import MIN_PER_CLASS
from myopolar_train.site.evaluation.outputs import MODEL, Estimate, OutputEvaluation
from myopolar_train.site.evaluation.plots import (
    bland_altman_plot,
    reliability_plot,
    roc_plot,
    scatter_plot,
)
from myopolar_train.site.evaluation.workstation import FEWEST_PAIRS, FigureComparison
from myopolar_train.site.pages import render

PAGE = "evaluation.html"
DATA = "evaluation.json"


class Evaluation(BaseModel):
    """It names no study and no patient, so that it can be passed on."""

    model: ModelInfo
    against: ModelInfo | None = None
    origin: Origin
    studies: int
    patients: int
    left_out: dict[str, int] = {}
    notes: list[str] = []
    outputs: dict[str, OutputEvaluation]
    verdicts: dict[Verdict, dict[Verdict, Estimate]] = {}  # by the read, the share of each verdict
    workstation: dict[str, FigureComparison] = {}
    tables: dict[str, list[list[str]]] = {}  # by title; the first row is the header


def write(folder: Path, evaluation: Evaluation) -> None:
    """Write `PAGE` and `DATA` into a folder."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / DATA).write_text(f"{evaluation.model_dump_json(indent=2)}\n", "utf-8")
    plots = {
        name: (roc_plot(output.roc), reliability_plot(output.reliability))
        for name, output in evaluation.outputs.items()
        if output.roc
    }
    plots |= {
        name: (scatter_plot(found), bland_altman_plot(found))
        for name, found in evaluation.workstation.items()
        if found.bias
    }
    overall = [(name, output.overall) for name, output in evaluation.outputs.items()]
    shown = {"plots": plots, "overall": overall, "ours": MODEL, "fewest": MIN_PER_CLASS}
    render(folder / PAGE, PAGE, **dict(evaluation), **shown, fewest_pairs=FEWEST_PAIRS)
