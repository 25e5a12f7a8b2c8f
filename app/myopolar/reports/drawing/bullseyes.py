"""A report's maps, ready for `templates/drawings.svg` to draw."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Final

import numpy as np

from myopolar.domain.acquisition import Phase
from myopolar.domain.report import MapReport, Report
from myopolar.domain.stored import Images, MapImage
from myopolar.domain.study import Floats
from myopolar.domain.wording import percent, view_name, whole
from myopolar.reports.drawing import disc
from myopolar.reports.drawing.raster import data_uri, mask_uri

REVERSIBILITY_TOP: Final = 0.5  # of normal uptake; a full scale would leave most ischaemia dark

_ORDER = ("stress", "rest", None)
_ATTENDED = 0.5
_HATCH_PIXELS = 9


@dataclass(frozen=True, slots=True)
class Bullseye:
    """`labels` holds sets of 17 short texts, of which a drawing shows one."""

    title: str
    picture: str
    phase: Phase | None = None
    top_percent: int = 100
    primary: bool = True
    labels: dict[str, Sequence[str]] = field(default_factory=dict)
    attention: str | None = None
    unit: str = "%"


def bullseyes(shown: Report | Images, scale: str = "grey") -> list[Bullseye]:
    """Stress, rest and reversibility, then any further views."""
    if isinstance(shown, Images):
        found = [
            Bullseye(view_name(view), map_picture(view, scale), view.phase, primary=view.primary)
            for view in shown.maps
        ]
    else:
        found = [_of_map(shown, view, scale) for view in shown.maps]
        if shown.reversibility:
            found.append(_reversibility(shown, scale))
    # A report's maps are in the order in which they were sent.
    return sorted(found, key=lambda eye: (not eye.primary, _ORDER.index(eye.phase)))


def _of_map(report: Report, view: MapReport, scale: str) -> Bullseye:
    labels: dict[str, Sequence[str]] = {
        "scores": [str(segment.score) for segment in view.segments],
        "uptake": [str(whole(segment.uptake)) for segment in view.segments],
        "probabilities": [_bare(segment.probability) for segment in view.segments],
    }
    attention = None
    if report.cad and view.primary and view.phase == "stress":
        labels["cad"] = [*map(_bare, report.cad.segments)]
        attention = _hatched(disc.painted(report.cad.attention) >= _ATTENDED)
    picture = map_picture(view, scale)
    return Bullseye(view_name(view), picture, view.phase, 100, view.primary, labels, attention)


def _reversibility(report: Report, scale: str) -> Bullseye:
    segments = {view.phase: view.segments for view in report.maps if view.primary}
    changes = [
        f"{before.score}›{after.score}" if before.score != after.score else ""  # noqa: RUF001
        for before, after in zip(segments["stress"], segments["rest"], strict=True)
    ]
    picture = coloured(disc.painted(np.array(report.reversibility)) / REVERSIBILITY_TOP, scale)
    top_percent = round(100 * REVERSIBILITY_TOP)
    return Bullseye("Reversibility", picture, None, top_percent, labels={"scores": changes})


def map_picture(view: MapReport | MapImage, scale: str, gain: float = 1) -> str:
    """With a gain of 1, the map's maximum is the top of the scale."""
    if isinstance(view, MapReport) and view.form == "segments":
        return coloured(
            gain * disc.painted_segments([s.uptake / 100 for s in view.segments]), scale
        )
    return coloured(gain * disc.painted(view.values), scale)


def coloured(fractions: Floats, scale: str) -> str:
    """A picture of fractions of a colour scale."""
    return data_uri(np.rint(255 * fractions.clip(0, 1)).astype(np.uint8), scale)


def _hatched(region: np.typing.NDArray[np.bool_]) -> str:
    # An outline and hatching leave the uptake's own colours to be seen.
    core = np.all([np.roll(region, step, axis) for step in (-2, 2) for axis in (0, 1)], axis=0)
    hatch = np.indices(region.shape).sum(axis=0) % _HATCH_PIXELS == 0
    return mask_uri(region & (hatch | ~core))


def _bare(probability: float) -> str:
    return percent(probability).removesuffix("%")
