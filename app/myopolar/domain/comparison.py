"""A study beside an earlier one of the same patient. It is made on request and never stored."""

from datetime import date
from typing import Literal

from pydantic import Field

from myopolar.domain.acquisition import Phase
from myopolar.domain.anatomy import Vessel
from myopolar.domain.final import Final
from myopolar.domain.outcome import Status
from myopolar.domain.report import Evidence, Part, Verdict
from myopolar.domain.submission import Kind

Trend = Literal["new", "worse", "better", "resolved"]
Aspect = Literal["modality", "tracer", "camera", "position", "correction", "form", "model"]


class ComparedStudy(Part):
    """One of the two, with the model's opinion on it."""

    id: str
    revision: int
    kind: Kind
    status: Status
    reason: str | None
    study_date: date | None
    accession: str | None
    verdict: Verdict | None
    impression: str | None = None
    sss: int | None = None
    srs: int | None = None
    sds: int | None = None
    tpd: dict[Phase, float] = {}
    ef: dict[Phase, float] = {}
    final: Final | None = Field(None, description="Its signed report, in the last version.")


class MapChange(Part):
    """Uptake now minus uptake then, in per cent of the well-perfused wall's."""

    phase: Phase
    map: int = Field(description="Its place among the `maps` of the study's report.")
    prior_map: int
    scale: float = Field(description="Times the study's map, this puts it on the prior's scale.")
    segments: list[float] = Field(description="In AHA order.")
    values: list[list[float]] | None = Field(
        description="23 rings by 20 sectors. Null if either map came as 17 segments."
    )


class Change(Part):
    """Neighbouring segments whose uptake has changed by more than noise."""

    phase: Phase
    trend: Trend
    segments: list[int]
    territories: list[Vessel] = Field(description="The main one first.")
    uptake: float = Field(description="The mean of the segments' changes.")


class ProtocolDifference(Part):
    """Something other than the heart that differs."""

    aspect: Aspect
    prior: str
    study: str


class Comparison(Part):
    """What has changed since an earlier study."""

    study: ComparedStudy
    prior: ComparedStudy
    interval_days: int | None = Field(description="Null unless both have a study date.")
    summary: str
    changed: bool | None = Field(
        None, description="In perfusion or EF, beyond noise. Null if neither could be compared."
    )
    changes: list[Change] = Field([], description="For the worse first.")
    ef_changes: dict[Phase, int] = Field({}, description="In points; only those beyond noise.")
    maps: list[MapChange] = []
    protocol_differences: list[ProtocolDifference] = []
    cautions: list[str] = []
    evidence: Evidence = Field("simulated", description="What the limits of noise rest on.")
