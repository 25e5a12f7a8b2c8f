"""Polar maps from the request or from files, given their conditions and added to the study."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from app.domain.study import PolarMap
from app.intake import limits
from app.intake.contents import Contents
from app.intake.errors import unknown_phase
from app.intake.maps import as_numbers, grid_map, polar_map, segment_map
from app.intake.request import StudyRequest, acquisition_of
from app.intake.statements import Source, Statements


@dataclass(frozen=True, slots=True)
class RawMap:
    """A map's numbers as they were sent."""

    source: Source
    data: object
    field: Literal["values", "segments"] | None = None  # None lets the shape decide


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
    """Ask for the phase of maps that have none."""
    if unknown := [(s.aliases or [s.name])[0] for s in sources if not s.phase]:
        raise unknown_phase(unknown, "nothing says `stress` or `rest`")


def _polar_map(raw: RawMap) -> PolarMap:
    facts = raw.source.facts
    name = f"{raw.source.name} ({raw.source.phase})"
    acquisition, numbers = acquisition_of(facts, name), as_numbers(raw.data, name)
    if raw.field == "segments":
        return segment_map(numbers, acquisition, name)
    build = grid_map if raw.field == "values" else polar_map
    return build(numbers, acquisition, facts.get("layout"), name)
