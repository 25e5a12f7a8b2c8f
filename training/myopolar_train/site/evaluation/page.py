"""An evaluation as JSON, and as one HTML page that needs no other file."""

from base64 import b64encode
from collections.abc import Mapping
from io import BytesIO
from itertools import cycle
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure
from pydantic import BaseModel

from myopolar.domain.patient import Origin
from myopolar.domain.report import ModelInfo
from myopolar.inference.manifest import MIN_PER_CLASS
from myopolar_train.site.evaluation.outputs import MODEL, Curve, OutputEvaluation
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
    overall = [(name, output.overall) for name, output in evaluation.outputs.items()]
    shown = {"plots": plots, "overall": overall, "ours": MODEL, "fewest": MIN_PER_CLASS}
    render(folder / PAGE, PAGE, **dict(evaluation), **shown)


# Okabe and Ito's colours, each with its own dashes for print.
_STYLES = (("#D55E00", "--"), ("#009E73", "-."), ("#CC79A7", ":"), ("#56B4E9", (0, (5, 1))))


def roc_plot(curves: Mapping[str, Curve]) -> str:
    """As a data URI."""
    return _plot(curves, "1 − specificity", "Sensitivity", marker=None)


def reliability_plot(curves: Mapping[str, Curve]) -> str:
    """As a data URI."""
    return _plot(curves, "Probability given", "Frequency observed", marker="o")


@rc_context({"svg.hashsalt": "myopolar", "svg.fonttype": "none", "text.parse_math": False})
def _plot(curves: Mapping[str, Curve], x_label: str, y_label: str, marker: str | None) -> str:
    figure = Figure((4.4, 4.2))
    axes = figure.add_axes((0.14, 0.12, 0.83, 0.86))
    axes.plot((0, 1), (0, 1), color="#b9c0c7", linewidth=1)
    styles = cycle(_STYLES)
    for name, points in curves.items():
        ours = name == MODEL
        colour, dashes = ("#0b4f8a", "-") if ours else next(styles)
        axes.plot(
            *zip(*points, strict=True),
            label=name,
            color=colour,
            linestyle=dashes,
            linewidth=2.2 if ours else 1.4,
            marker=marker,
            markersize=5,
            zorder=2 + ours,
        )
    axes.set(xlabel=x_label, ylabel=y_label, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right", frameon=False, fontsize=9)
    svg = BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return f"data:image/svg+xml;base64,{b64encode(svg.getvalue()).decode()}"
