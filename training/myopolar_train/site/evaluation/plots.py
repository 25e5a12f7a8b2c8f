"""An evaluation's plots, each as the data URI of an SVG."""

from base64 import b64encode
from collections import Counter
from collections.abc import Iterable, Mapping
from io import BytesIO
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from myopolar_train.site.evaluation.outputs import MODEL, Curve
from myopolar_train.site.evaluation.workstation import FigureComparison

_OURS, _GUIDE = "#0b4f8a", "#b9c0c7"
# Okabe and Ito's colours, each with its own dashes for print.
_STYLES = (("#D55E00", "--"), ("#009E73", "-."), ("#CC79A7", ":"), ("#56B4E9", (0, (5, 1))))
_SETTINGS: dict[Any, object] = {
    "svg.hashsalt": "myopolar",
    "svg.fonttype": "none",
    "text.parse_math": False,
}


def roc_plot(curves: Mapping[str, Curve]) -> str:
    """Each score's sensitivity against its false positives."""
    return _curves(curves, "1 − specificity", "Sensitivity", marker=None)


def reliability_plot(curves: Mapping[str, Curve]) -> str:
    """What happened against what was predicted."""
    return _curves(curves, "Probability given", "Frequency observed", marker="o")


@rc_context(_SETTINGS)
def scatter_plot(found: FigureComparison) -> str:
    """Ours against the workstation's, about the line of identity."""
    axes = _axes(f"Workstation, {found.unit}", f"myopolar, {found.unit}")
    _dots(axes, found.pairs)
    ends = [*axes.get_xlim(), *axes.get_ylim()]
    span = min(ends), max(ends)
    axes.plot(span, span, color=_GUIDE, linewidth=1, zorder=0)
    axes.set(xlim=span, ylim=span)
    return _svg(axes)


@rc_context(_SETTINGS)
def bland_altman_plot(found: FigureComparison) -> str:
    """The difference against the mean, with the bias, the limits and their intervals."""
    axes = _axes(f"Mean of the two, {found.unit}", f"myopolar − workstation, {found.unit}")
    _dots(axes, (((ours + theirs) / 2, ours - theirs) for theirs, ours in found.pairs))
    axes.axhline(0, color=_GUIDE, linewidth=1, zorder=0)
    colour = _STYLES[0][0]
    for line, dashes in ((found.bias, "-"), (found.lower_limit, "--"), (found.upper_limit, "--")):
        if line:
            axes.axhspan(line["low"], line["high"], color=colour, alpha=0.09, linewidth=0)
            axes.axhline(line["value"], color=colour, linestyle=dashes, linewidth=1.4)
            text = f"{line['value']:+.1f}".replace("-", "−")
            beside = axes.get_yaxis_transform()
            axes.text(1.01, line["value"], text, transform=beside, va="center", color=colour)
    axes.set_position((0.16, 0.12, 0.73, 0.86))
    return _svg(axes)


@rc_context(_SETTINGS)
def _curves(curves: Mapping[str, Curve], x_label: str, y_label: str, marker: str | None) -> str:
    axes = _axes(x_label, y_label)
    axes.plot((0, 1), (0, 1), color=_GUIDE, linewidth=1)
    styles = cycle(_STYLES)
    for name, points in curves.items():
        ours = name == MODEL
        colour, dashes = (_OURS, "-") if ours else next(styles)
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
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    axes.legend(loc="lower right", frameon=False, fontsize=9)
    return _svg(axes)


def _dots(axes: Axes, points: Iterable[tuple[float, float]]) -> None:
    """Scores are whole numbers, so a dot grows with the studies that share it."""
    counts = Counter(points)
    sizes = 18 * np.sqrt([*counts.values()])
    x, y = np.array([*counts]).T
    axes.scatter(x, y, sizes, color=_OURS, alpha=0.6, linewidths=0, zorder=3)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(7, integer=True, steps=[1, 2, 5, 10]))


def _axes(x_label: str, y_label: str) -> Axes:
    axes = Figure((4.4, 4.2)).add_axes((0.14, 0.12, 0.83, 0.86))
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _svg(axes: Axes) -> str:
    svg, figure = BytesIO(), axes.get_figure(root=True)
    assert figure
    figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return f"data:image/svg+xml;base64,{b64encode(svg.getvalue()).decode()}"
