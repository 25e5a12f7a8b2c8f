"""What the renderings of an MRI report share."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from myopolar.domain.display import Display
from myopolar.domain.mde import ENHANCED, MdeReport, SliceReport, SliceView
from myopolar.domain.wording import percent
from myopolar.reports.captions import Basis, rests_on


class Tile(NamedTuple):
    """One slice as a picture, with the opinion on it if there is one to show."""

    number: int
    picture: str
    opinion: SliceReport | None


def tiles(display: Display, report: MdeReport | None, windowed: bool = True) -> list[Tile]:
    """Every slice, in the order of the stack. A page that has its own window takes them whole."""
    from myopolar.reports.drawing.raster import (
        data_uri,  # Pillow stays off the path of a text report
    )

    return [
        Tile(
            index + 1,
            data_uri(_levels(view, windowed), zoom=2),
            report.slices[index] if report else None,
        )
        for index, view in enumerate(display.slices)
    ]


def _levels(view: SliceView, windowed: bool) -> NDArray[np.uint8]:
    grey = np.frombuffer(view.grey, np.uint8).reshape(view.side, view.side)
    return np.interp(grey, view.window, (0, 255)).round().astype(np.uint8) if windowed else grey


def slice_table(report: MdeReport) -> list[tuple[str, ...]]:
    """A header, then each slice's pattern and probabilities.

    Those after `Unreadable` suppose that the slice can be read, as its `enhancement` does. So the
    patterns add up to `Enhanced`.
    """
    patterns = [name for name in report.classes if name in ENHANCED]

    def row(one: SliceReport) -> tuple[str, ...]:
        first = str(one.number), one.pattern, percent(one.probabilities["nondiagnostic"])
        if (enhanced := one.enhancement) is None:
            return *first, *["–"] * (1 + len(patterns))
        total = sum(one.probabilities[name] for name in patterns) or 1
        shares = (enhanced * one.probabilities[name] / total for name in patterns)
        return *first, *map(percent, (enhanced, *shares))

    header = "Slice", "Pattern", "Unreadable", "Enhanced", *map(str.capitalize, patterns)
    return [header, *map(row, report.slices)]


def basis(report: MdeReport) -> list[Basis]:
    """What the probabilities rest on. A site's model may know some classes only from simulation."""
    own = report.abnormal
    others = [
        Basis(name.capitalize(), rests_on(evidence, provisional=False))
        for name, evidence in report.classes.items()
        if evidence != own.evidence
    ]
    rest = f"All {'other ' * bool(others)}probabilities"
    return [*others, Basis(rest, rests_on(own.evidence, own.provisional))]
