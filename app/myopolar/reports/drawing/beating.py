"""The gates of a study, ready for `templates/drawings.svg`: cine, volume curve and bull's-eyes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import ceil
from typing import ClassVar, NamedTuple

import numpy as np

from myopolar.domain.display import BeatView, Cine, Display, VentricleView
from myopolar.domain.wording import view_name, whole
from myopolar.imaging.segments import reported
from myopolar.reports.drawing import disc
from myopolar.reports.drawing.bullseyes import Bullseye, coloured
from myopolar.reports.drawing.raster import data_uri
from myopolar.reports.drawing.slice_rows import Row

_SHORT_AXES = 3
# The top of each colour scale, its unit, and how a segment's value is written.
_QUANTITIES: dict[str, tuple[int, str, Callable[[float], str]]] = {
    "Thickening": (80, "%", lambda value: str(whole(value))),
    "Motion": (12, " mm", "{:.1f}".format),
}
_INKS = ("#ffb35c", "#79bbf5", "#7fd6a4", "#cdb2ff")
_DASHES = ("none", "5 3", "1 3", "7 2 1 2")


class Moment(NamedTuple):
    """One gate's slices."""

    gate: int  # from 0
    caption: str
    row: Row


@dataclass(frozen=True, slots=True)
class Loop:
    """One view's gates."""

    title: str
    sent: int
    moments: Sequence[Moment]
    measured: bool

    slices: ClassVar = "Apical", "Mid", "Basal", "Vertical long axis", "Horizontal long axis"


class Curve(NamedTuple):
    """One view's cavity through the cycle."""

    title: str
    path: str
    ink: str
    dashes: str


@dataclass(frozen=True, slots=True)
class BeatDrawings:
    """What was measured in a study's gates. It holds no opinion."""

    curves: Sequence[Curve]
    ticks_ml: Sequence[int]  # from 0 to the top of the chart
    eyes: Sequence[Bullseye]  # thickening in each view, then motion
    legend: str

    chart: ClassVar = 200, 130  # the curves' width and height, in drawing units


def loops(display: Display) -> list[Loop]:
    """One for each view that has gates."""
    return [_loop(view, cine) for view, cine in _gated(display)]


def beat_drawings(display: Display, scale: str = "grey") -> BeatDrawings | None:
    """None unless some view's gates gave a beat."""
    beats = [(view_name(view), cine.beat) for view, cine in _gated(display) if cine.beat]
    if not beats:
        return None
    most_ml = max(max(beat.volumes_ml) for _, beat in beats)
    step_ml = next((step for step in (10, 20, 50, 100, 200) if most_ml <= 5 * step), 500)
    top_ml = step_ml * ceil(most_ml / step_ml)
    error = max(whole(beat.thickening_error) for _, beat in beats)
    return BeatDrawings(
        curves=[_curve(n, name, beat, top_ml) for n, (name, beat) in enumerate(beats)],
        ticks_ml=range(0, top_ml + 1, step_ml),
        eyes=[
            *(_eye("Thickening", name, beat.thickening, scale) for name, beat in beats),
            *(_eye("Motion", name, beat.motion_mm, scale) for name, beat in beats),
        ],
        legend="Systolic thickening is normally greatest at the apex and least in the basal "
        f"septum. Here it is uncertain by about {error} points. Motion is the endocardium’s, "
        "inwards. Both are estimates that were checked on phantoms only.",
    )


def _gated(display: Display) -> list[tuple[VentricleView, Cine]]:
    views = sorted(display.ventricles, key=lambda view: view.phase != "stress")
    return [(view, view.cine) for view in views if view.cine]


def _loop(view: VentricleView, cine: Cine) -> Loop:
    side, title = view.side, view_name(view)
    counts = np.frombuffer(cine.counts, np.uint8).reshape(len(cine.gates), -1, side, side)
    captions = [f"gate {gate + 1} of {cine.sent}" for gate in cine.gates]
    if cine.beat:
        curve = cine.beat.volumes_ml
        times = np.arange(len(curve)) / len(curve)
        volumes_ml = np.interp(np.divide(cine.gates, cine.sent), times, curve, period=1)
        # The last gate is about as full as the first, where readers expect end-diastole.
        full = volumes_ml >= volumes_ml.max() - 0.15 * np.ptp(volumes_ml)
        ends = [0 if full[0] else int(volumes_ml.argmax()), int(volumes_ml.argmin())]
        for n, name in zip(ends, ("end-diastole", "end-systole"), strict=True):
            captions[n] += f", {name}"
    moments = []
    for n, gate in enumerate(cine.gates):
        picture = data_uri(np.hstack(counts[n]))
        wall, valve = _contours(cine.contours[n] if cine.contours else [], side)
        moments.append(
            Moment(gate, captions[n], Row(title, side, len(Loop.slices), picture, wall, valve))
        )
    return Loop(title, cine.sent, moments, cine.beat is not None)


def _contours(lines: Sequence[Sequence[tuple[float, float]]], side: int) -> tuple[str, str]:
    """A short axis shows a ring. On a long axis, the valve joins the two ends of the wall."""
    wall, valve = "", ""
    for place, line in enumerate(lines):
        points = np.clip(np.add(line, 0.5), 0, side) + np.array([place * side, 0])
        wall += _path(points) + "Z" * (place < _SHORT_AXES)
        valve += _path(points[[0, -1]]) * (place >= _SHORT_AXES)
    return wall, valve


def _curve(n: int, title: str, beat: BeatView, top_ml: int) -> Curve:
    volumes_ml = np.array([*beat.volumes_ml, beat.volumes_ml[0]])
    points = np.column_stack([np.linspace(0, 1, len(volumes_ml)), 1 - volumes_ml / top_ml])
    return Curve(
        title, _path(points * BeatDrawings.chart), _INKS[n % len(_INKS)], _DASHES[n % len(_DASHES)]
    )


def _eye(quantity: str, view: str, values: list[list[float]], scale: str) -> Bullseye:
    top, unit, shown = _QUANTITIES[quantity]
    texts = [*map(shown, reported(np.array(values)))]
    # These maps are smooth, and a page enlarges a grey picture before it colours it.
    step = 3 if scale == "grey" else 1
    picture = coloured(disc.painted(values)[step // 2 :: step, step // 2 :: step] / top, scale)
    return Bullseye(
        f"{quantity}: {view.lower()}", picture, None, top, labels={"values": texts}, unit=unit
    )


def _path(points: np.typing.NDArray[np.floating]) -> str:
    pattern: str = "M" + " ".join(["%.1f"] * points.size)
    return pattern % tuple(points.ravel().tolist())
