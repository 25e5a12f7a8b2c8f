"""Two studies' maps on one scale, and the change between them, ready to be drawn."""

from dataclasses import dataclass, replace
from typing import Final

import numpy as np

from myopolar.domain.comparison import Comparison, MapChange
from myopolar.domain.report import MapReport, Report
from myopolar.domain.stored import Images, MapImage
from myopolar.domain.study import Floats
from myopolar.domain.wording import view_name, whole
from myopolar.imaging.grid import blur
from myopolar.reports.drawing import disc
from myopolar.reports.drawing.bullseyes import Bullseye, map_picture
from myopolar.reports.drawing.raster import rgb_uri

CHANGE_TOP: Final = 40  # per cent of the well-perfused wall's uptake, either way

# From lower to higher uptake. Orange and blue are told apart by nearly everyone.
_STOPS = np.array([[255, 214, 140], [214, 96, 20], [16, 16, 16], [30, 110, 200], [170, 220, 255]])
_SMOOTH = blur(rings=1, sectors=0.6)


@dataclass(frozen=True, slots=True)
class ChangeRow:
    """One phase. `outlined` are the segments whose change is beyond noise."""

    prior: Bullseye
    study: Bullseye
    change: Bullseye
    outlined: list[int]


def change_rows(
    comparison: Comparison, prior: Report | Images, study: Report | Images
) -> list[ChangeRow]:
    """The brightest point of either map is the top of the scale for both."""
    rows = []
    for one in comparison.maps:
        top = max(one.scale, 1)
        rows.append(
            ChangeRow(
                _scaled(prior.maps[one.prior_map], 1 / top),
                _scaled(study.maps[one.map], one.scale / top),
                _of_change(one),
                [n for c in comparison.changes if c.phase == one.phase for n in c.segments],
            )
        )
    return rows


def change_ramp() -> str:
    """A colour bar, lowest on the left."""
    return _diverging(np.linspace(-CHANGE_TOP, CHANGE_TOP, 81)[None])


def signed(change: int) -> str:
    """Such as "+3"."""
    return f"{change:+}".replace("-", "\N{MINUS SIGN}") if change else "0"


def _scaled(view: MapReport | MapImage, gain: float) -> Bullseye:
    eye = Bullseye(view_name(view), map_picture(view, "grey", gain), view.phase)
    if isinstance(view, MapImage):
        return eye
    return replace(eye, labels={"scores": [str(segment.score) for segment in view.segments]})


def _of_change(one: MapChange) -> Bullseye:
    if one.values:
        pixels = disc.painted(_SMOOTH(np.array(one.values)))
    else:
        pixels = disc.painted_segments(one.segments)
    labels = [signed(whole(change)) for change in one.segments]
    title = f"Change at {one.phase}"
    return Bullseye(title, _diverging(pixels), one.phase, CHANGE_TOP, labels={"change": labels})


def _diverging(percent: Floats) -> str:
    places = np.linspace(-CHANGE_TOP, CHANGE_TOP, len(_STOPS))
    channels = [np.interp(percent, places, levels) for levels in _STOPS.T]
    return rgb_uri(np.dstack(channels).round().astype(np.uint8))
