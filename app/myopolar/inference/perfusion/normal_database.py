"""A bundle's normal limits, and which of them a map is compared with."""

from collections.abc import Mapping
from itertools import product
from typing import Annotated, Self, get_args

import numpy as np
from pydantic import Field, PositiveFloat, TypeAdapter, ValidationError

from myopolar.domain.acquisition import Phase
from myopolar.domain.anatomy import NODES, SEGMENTS
from myopolar.domain.errors import RefusedError
from myopolar.domain.fields import explain
from myopolar.domain.patient import Sex
from myopolar.domain.study import PolarMap
from myopolar.imaging.normal_limits import NormalLimits
from myopolar.inference.manifest import Entry
from myopolar.inference.perfusion.scope import Protocol, protocol_for

# Whom a set of limits is for: (phase, sex, whether the map came as segments). None is any.
Group = tuple[Phase | None, Sex | None, bool]
SiteGroup = tuple[Protocol, Sex | None]
_Nodes = Annotated[list[PositiveFloat], Field(min_length=NODES, max_length=NODES)]


class _Stored(Entry):
    phase: Phase | None
    sex: Sex | None
    segmental: bool
    protocol: Protocol | None = None
    mean: _Nodes
    deviation: _Nodes
    segment_deviation: list[PositiveFloat] = Field(min_length=SEGMENTS, max_length=SEGMENTS)

    @classmethod
    def of(
        cls,
        limits: NormalLimits,
        phase: Phase | None,
        sex: Sex | None,
        protocol: Protocol | None = None,
    ) -> Self:
        return cls(
            phase=phase,
            sex=sex,
            segmental=bool(limits.segmental),
            protocol=protocol,
            mean=limits.mean.round(5).tolist(),
            deviation=limits.deviation.round(5).tolist(),
            segment_deviation=limits.segment_deviation.round(5).tolist(),
        )

    def limits(self) -> NormalLimits:
        arrays = self.mean, self.deviation, self.segment_deviation
        mean, deviation, segment_deviation = map(np.array, arrays)
        return NormalLimits(mean, deviation, segment_deviation, self.segmental)


_FILE = TypeAdapter(list[_Stored])


class NormalDatabase:
    """Limits by group. A map gets the closest group's: its sex counts before its phase."""

    def __init__(
        self,
        groups: Mapping[Group, NormalLimits],
        of_site: Mapping[SiteGroup, NormalLimits] | None = None,
    ) -> None:
        self.groups, self.of_site = groups, of_site or {}
        self._protocols = [protocol for protocol, sex in self.of_site if sex is None]
        for phase, segmental in product(get_args(Phase), (False, True)):
            self.limits_for(phase, None, segmental)

    def of_map(self, polar: PolarMap, sex: Sex | None) -> NormalLimits:
        """The site's own limits for the map's protocol, or else the general ones."""
        protocol = protocol_for(polar, self._protocols)
        own = self.of_site.get((protocol, sex)) if protocol else None
        return own or self.limits_for(polar.acquisition.phase, sex, polar.form == "segments")

    def is_site_fitted(self, polar: PolarMap) -> bool:
        return protocol_for(polar, self._protocols) is not None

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
            {(s.phase, s.sex, s.segmental): s.limits() for s in stored if not s.protocol},
            {(s.protocol, s.sex): s.limits() for s in stored if s.protocol},
        )

    def to_json(self) -> bytes:
        general = [_Stored.of(x, phase, sex) for (phase, sex, _), x in self.groups.items()]
        own = [_Stored.of(x, how.phase, sex, how) for (how, sex), x in self.of_site.items()]
        return _FILE.dump_json([*general, *own], exclude_defaults=True)
