"""Every ventricle fit of a cohort on one page, to be checked by eye."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from myopolar.domain.display import Display
from myopolar.domain.outcome import Outcome
from myopolar.domain.report import Finding
from myopolar.imaging.ventricle.slices import span
from myopolar.reports.drawing.slice_rows import HEADINGS, row_of
from myopolar.reports.drawing.svg import DRAW
from myopolar_train.core.cases import LeftOut
from myopolar_train.site.pages import render

_DEPTHS = {"short": (0.3, 0.7), "vertical": (0.5,), "horizontal": (0.5,)}


class Card(NamedTuple):
    """One study. It shows no label and no opinion, which would sway the check."""

    name: str
    warnings: list[str]
    failed: bool
    views: dict[str, list[str]]  # each one's slices, as SVG


def card(name: str, display: Display, outcome: Outcome, findings: Sequence[Finding]) -> Card:
    """Two short-axis and both long-axis slices of each volume, with the wall that was found."""
    views = {}
    for view in sorted(display.ventricles, key=lambda view: view.phase != "stress"):
        drawn = []
        for plane, heading in HEADINGS.items():
            through = span(view, plane) if view.found else range(view.side)
            indices = [through[round(depth * (len(through) - 1))] for depth in _DEPTHS[plane]]
            for row in (row_of(view, plane, [index]) for index in indices):
                drawn.append(DRAW["slice_row"](row, heading))
        views[row.title + ", not found" * (not view.found)] = drawn
    warnings = [outcome.reason] if outcome.reason else [finding.message for finding in findings]
    return Card(name, warnings, outcome.report is None, views)


def write_contact_sheet(path: Path, cards: Sequence[Card], left_out: Sequence[LeftOut]) -> None:
    """Failed fits come first, then those with a warning."""
    ordered = sorted(cards, key=lambda card: (not card.failed, not card.warnings))
    render(path, "contact_sheet.html", cards=ordered, left_out=left_out)
