"""A bundle's normal limits, and which of them a map is compared with."""

from collections.abc import Mapping
from itertools import product
from typing import Annotated, Self, get_args

import numpy as np
from pydantic import Field, PositiveFloat, TypeAdapter, ValidationError

from app.domain.acquisition import Phase
from app.domain.anatomy import NODES, SEGMENTS
from app.domain.errors import RefusedError
from app.domain.fields import explain
from app.domain.patient import Sex
from app.imaging.limits import NormalLimits
from app.inference.manifest import Entry

# Whom a set of limits is for: (phase, sex, whether the map came as segments). None is any.
Group = tuple[Phase | None, Sex | None, bool]
_Nodes = Annotated[list[PositiveFloat], Field(min_length=NODES, max_length=NODES)]


class _Stored(Entry):
    phase: Phase | None
    sex: Sex | None
    segmental: bool
    mean: _Nodes
    deviation: _Nodes
    segment_deviation: list[PositiveFloat] = Field(min_length=SEGMENTS, max_length=SEGMENTS)


_FILE = TypeAdapter(list[_Stored])


class NormalDatabase:
    """Limits by group. A map gets the closest group's: its sex counts before its phase."""

    def __init__(self, groups: Mapping[Group, NormalLimits]) -> None:
        self.groups = groups
        for phase, segmental in product(get_args(Phase), (False, True)):
            self.limits_for(phase, None, segmental)

    def limits_for(self, phase: Phase, sex: Sex | None, segmental: bool) -> NormalLimits:
        for of_sex, of_phase in product((sex, None), (phase, None)):
            if limits := self.groups.get((of_phase, of_sex, segmental)):
                return limits
        form = "17-segment" if segmental else "grid"
        raise RefusedError(f"The bundle has no normal limits for {phase} {form} maps; rebuild it.")

    @classmethod
    def from_json(cls, text: bytes) -> Self:
        try:
            stored = _FILE.validate_json(text)
        except ValidationError as error:
            raise RefusedError(
                f"The bundle's normal limits are damaged ({explain(error)}); rebuild it."
            ) from error
        return cls(
            {
                (s.phase, s.sex, s.segmental): NormalLimits(
                    np.array(s.mean),
                    np.array(s.deviation),
                    np.array(s.segment_deviation),
                    s.segmental,
                )
                for s in stored
            }
        )

    def to_json(self) -> bytes:
        return _FILE.dump_json(
            [
                _Stored(
                    phase=phase,
                    sex=sex,
                    segmental=segmental,
                    mean=limits.mean.round(5).tolist(),
                    deviation=limits.deviation.round(5).tolist(),
                    segment_deviation=limits.segment_deviation.round(5).tolist(),
                )
                for (phase, sex, segmental), limits in self.groups.items()
            ]
        )
