"""What clinicians record of a study: their own read, and the angiography result."""

from datetime import datetime
from typing import Annotated, Self

from pydantic import Field, model_validator

from myopolar.domain.anatomy import SEGMENTS
from myopolar.domain.fields import Strict
from myopolar.domain.report import Part


class PhaseRead(Strict):
    """A read of the stress or the rest images."""

    abnormal: bool
    scores: list[Annotated[int, Field(ge=0, le=4)]] | None = Field(
        None, min_length=SEGMENTS, max_length=SEGMENTS, description="In AHA order; 0 is normal."
    )

    @model_validator(mode="after")
    def _abnormal_has_a_place(self) -> Self:
        if self.abnormal and self.scores and not any(self.scores):
            raise ValueError("it is abnormal but every score is 0; score a segment or omit scores")
        return self


class PerfusionRead(Strict):
    """A read of the images."""

    abnormal: bool = Field(description="The study as a whole.")
    stress: PhaseRead | None = None
    rest: PhaseRead | None = None

    @model_validator(mode="after")
    def _phases_agree_with_the_study(self) -> Self:
        if not self.abnormal and any(read and read.abnormal for read in (self.stress, self.rest)):
            raise ValueError("the study is read as normal but a phase as abnormal; correct one")
        return self


class Angiography(Strict):
    """A stenosis of 70% or more, or 50% in the left main, within 180 days of the study."""

    cad: bool
    cad_lad: bool | None = None
    cad_lcx: bool | None = None
    cad_rca: bool | None = None
    low_likelihood: bool = Field(False, description="No angiography: low likelihood of CAD.")

    @model_validator(mode="after")
    def _vessels_agree_with_the_patient(self) -> Self:
        if not self.cad and (self.cad_lad or self.cad_lcx or self.cad_rca):
            raise ValueError("cad is false but a vessel is obstructed; correct one")
        if self.cad and self.low_likelihood:
            raise ValueError("low_likelihood counts as no CAD, but cad is true; correct one")
        return self


class Read(Strict):
    """Either part or both. A part that is left out stays as this reader last recorded it."""

    perfusion: PerfusionRead | None = None
    angiography: Angiography | None = None

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if not (self.perfusion or self.angiography):
            raise ValueError("give perfusion, angiography or both")
        return self


class RecordedRead(Part):
    """One entry in a study's record. A later entry adds to the record and erases nothing."""

    reader: str
    revision: int
    recorded_at: datetime
    opinion_shown: bool = Field(description="This reader had already seen the model's opinion.")
    perfusion: PerfusionRead | None
    angiography: Angiography | None
