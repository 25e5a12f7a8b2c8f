"""What the renderings of an MRI report share."""

from typing import NamedTuple

import numpy as np

from myopolar.domain.display import Display
from myopolar.domain.mde import MdeReport, SliceReport
from myopolar.domain.wording import percent
from myopolar.reports.captions import Basis, rests_on


class Tile(NamedTuple):
    """One slice as a picture, with the opinion on it if there is one to show."""

    number: int
    picture: str
    opinion: SliceReport | None


def tiles(display: Display, report: MdeReport | None) -> list[Tile]:
    """Every slice, in the order of the stack."""
    from myopolar.reports.drawing.raster import (
        data_uri,  # Pillow stays off the path of a text report
    )

    return [
        Tile(
            index + 1,
            data_uri(np.frombuffer(view.grey, np.uint8).reshape(view.side, view.side), zoom=2),
            report.slices[index] if report else None,
        )
        for index, view in enumerate(display.slices)
    ]


def slice_table(report: MdeReport) -> list[tuple[str, ...]]:
    """A header, then each slice's pattern and its probability of every class the model knows."""
    classes = report.classes
    return [
        ("Slice", "Pattern", *map(str.capitalize, classes)),
        *(
            (str(one.number), one.pattern, *(percent(one.probabilities[name]) for name in classes))
            for one in report.slices
        ),
    ]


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
