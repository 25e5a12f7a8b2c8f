"""Numbers, from the request or from files, as polar maps on the working grid."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from myopolar.domain.acquisition import STANDARD_LAYOUT, Acquisition, Layout
from myopolar.domain.anatomy import NODES, RINGS, SECTORS, SEGMENTS
from myopolar.domain.errors import RefusedError
from myopolar.domain.study import Floats, PolarMap
from myopolar.imaging.grid import resample, turn_deg
from myopolar.imaging.segments import segments_to_grid
from myopolar.intake import limits
from myopolar.intake.contents import Contents
from myopolar.intake.errors import unknown_phase
from myopolar.intake.request import StudyRequest, acquisition_of
from myopolar.intake.statements import Source, Statements
from myopolar.intake.tables.headings import Cell

Headed = dict[str, tuple[Any, Cell]]  # fields of a layout, each with the cell that shows it

FEWEST_RINGS = 3  # apical, mid and basal
FEWEST_SECTORS = 4  # one for each wall
_HIGHEST_SCORE = 4
_LAYOUT_WORDS = {
    "first_angle_deg": "first sector's angle",
    "direction": "direction",
    "ring_order": "order of rings",
}


def as_numbers(data: object, name: str) -> Floats:
    """A list, a list of lists or an array as floats."""
    try:
        if isinstance(data, np.ndarray) and data.dtype.kind not in "iuf":
            raise TypeError(data.dtype)
        array = np.asarray(data, dtype=float)  # null, which is how JSON writes NaN, becomes NaN
    except (ValueError, TypeError, OverflowError):
        ragged = isinstance(data, list) and len({len(r) for r in data if isinstance(r, list)}) > 1
        fault = "has rings of different lengths" if ragged else "holds what is not a number"
        raise RefusedError(f"{name} {fault}. Give one number for every place.") from None
    limits.MAP_VALUES.check(array.size, name)
    return array


def polar_map(
    numbers: Floats, acquisition: Acquisition, layout: Layout | None, name: str
) -> PolarMap:
    """A map from a file's numbers, whose shape alone says whether they are segments."""
    numbers = numbers.squeeze()
    if numbers.shape == (SEGMENTS,):
        return segment_map(numbers, acquisition, name)
    return grid_map(numbers, acquisition, layout, name)


def grid_map(table: Floats, acquisition: Acquisition, layout: Layout | None, name: str) -> PolarMap:
    """A map from rings by sectors, or from 460 values ring by ring."""
    if table.shape == (NODES,):
        table = table.reshape(RINGS, SECTORS)
    if table.ndim != 2 or table.shape[0] < FEWEST_RINGS or table.shape[1] < FEWEST_SECTORS:
        raise RefusedError(
            f"{name} has the wrong shape ({_shape(table)}). Send rings by sectors (at least "
            f"{FEWEST_RINGS} × {FEWEST_SECTORS}), {NODES} values ring by ring, or {SEGMENTS} "
            "segments (`segments`)."
        )
    if table.shape == (SECTORS, RINGS) and layout is None:
        raise RefusedError(
            f"{name} is {SECTORS} × {RINGS}, so it is probably transposed. Send {RINGS} rings by "
            f"{SECTORS} sectors, or state its layout (`layout`) if it really has {SECTORS} rings."
        )
    _check_uptake(table, name)
    layout = layout or STANDARD_LAYOUT
    return PolarMap(acquisition, resample(table, layout), "grid", layout=layout)


def segment_map(uptake: Floats, acquisition: Acquisition, name: str) -> PolarMap:
    """A map from the uptake of 17 segments in AHA order."""
    if uptake.shape != (SEGMENTS,):
        raise RefusedError(
            f"{name} has the wrong shape ({_shape(uptake)}). Send {SEGMENTS} segments in AHA order."
        )
    if _check_uptake(uptake, name) <= _HIGHEST_SCORE and not (uptake % 1).any():
        raise RefusedError(
            f"{name} holds whole numbers from 0 to {_HIGHEST_SCORE}. Those are scores, which run "
            "the other way. Send each segment's uptake, such as per cent of the maximum."
        )
    return PolarMap(acquisition, segments_to_grid(uptake), "segments", segments=uptake)


def check_views(acquisitions: Sequence[Acquisition]) -> None:
    """Refuse two images that nothing tells apart."""
    limits.VIEWS.check(len(acquisitions), "The study")
    views = [acquisition.view for acquisition in acquisitions]
    for view in views:
        if views.count(view) > 1:
            raise RefusedError(
                f"The study has {views.count(view)} {view[0]} maps of the same position and "
                "correction. Send one, or name the files for what differs, as in stress-prone "
                "(or state each one's `phase`, `position` or `attenuation_corrected`)."
            )


def _check_uptake(values: Floats, name: str) -> float:
    highest = float(values.max())
    if values.min() >= 0 and highest < np.inf:
        return highest
    place = np.argwhere(~(np.isfinite(values) & (values >= 0)))[0]
    value = values[tuple(place)]
    fault = "NaN" if np.isnan(value) else "a negative value" if value < 0 else "an infinite value"
    where = "ring {}, sector {}" if values.ndim == 2 else "segment {}"
    raise RefusedError(
        f"{name} has {fault} at {where.format(*(place + 1))}, counting from 1. Send raw uptake, "
        "which is finite and not negative, rather than a difference or deviation map."
    )


def _shape(array: Floats) -> str:
    return " × ".join(map(str, array.shape)) + " values" if array.ndim else "one number"


@dataclass(frozen=True, slots=True)
class RawMap:
    """A map's numbers as they were sent."""

    source: Source
    data: object
    field: Literal["values", "segments"] | None = None  # None lets the shape decide
    headed: Headed | None = None


def inline_maps(request: StudyRequest) -> list[RawMap]:
    """The entries of `maps` that hold data."""
    return [
        RawMap(
            Source(f"maps[{index}]", {}, own=entry.stated()),
            entry.values if entry.segments is None else entry.segments,
            "values" if entry.segments is None else "segments",
        )
        for index, entry in enumerate(request.maps)
        if entry.has_data
    ]


def add_maps(found: Contents, raw_maps: Sequence[RawMap], statements: Statements) -> None:
    """Validate maps in full."""
    limits.VIEWS.check(len(raw_maps), "The study")
    sources = [raw.source for raw in raw_maps]
    statements.apply(sources)
    check_phases(sources)
    for raw in raw_maps:
        found.maps.append(_polar_map(raw))
        if raw.source.aliases:
            size = " × ".join(map(str, as_numbers(raw.data, raw.source.name).shape))
            found.note(raw.source.name, f"is the {raw.source.phase} map ({size})", used=True)


def check_phases(sources: Sequence[Source]) -> None:
    """Ask for the phase of maps that have none, each by its most particular name."""
    if unknown := [(s.aliases or [s.name])[-1] for s in sources if not s.phase]:
        raise unknown_phase(unknown, "nothing says `stress` or `rest`")


def _polar_map(raw: RawMap) -> PolarMap:
    facts = raw.source.facts
    name = f"{raw.source.name} ({raw.source.phase})"
    acquisition, numbers = acquisition_of(facts, name), as_numbers(raw.data, name)
    if raw.field == "segments":
        return segment_map(numbers, acquisition, name)
    build = grid_map if raw.field == "values" else polar_map
    layout = facts.get("layout")
    if raw.headed and (layout or numbers.shape != (SECTORS, RINGS)):
        layout = _with_headings(layout or STANDARD_LAYOUT, raw.headed)
    return build(numbers, acquisition, layout, name)


def _with_headings(stated: Layout, headed: Headed) -> Layout:
    """What a table's headings show of its layout, which the request may add to or repeat."""
    for key in sorted(stated.model_fields_set & headed.keys()):
        said, (shown, cell) = getattr(stated, key), headed[key]
        if said != shown and (isinstance(said, str) or abs(turn_deg(said, shown)) > 0.5):
            raise cell.refusal(
                f"so its {_LAYOUT_WORDS[key]} is {shown}, but {said} was stated "
                f"(`layout`: `{key}`). Leave out that statement, or remove the headings."
            )
    return stated.model_copy(update={key: shown for key, (shown, _) in headed.items()})
