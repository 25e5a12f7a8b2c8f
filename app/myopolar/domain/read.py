"""What clinicians record of a study: their own read, and the angiography result."""

import re
from datetime import datetime
from typing import Annotated, Final, Literal, Self

from pydantic import AfterValidator, Field, StringConstraints, computed_field, model_validator

from myopolar.domain.acquisition import Phase
from myopolar.domain.anatomy import SEGMENTS, Vessel
from myopolar.domain.fields import Strict
from myopolar.domain.report import Part
from myopolar.domain.scores import ABNORMAL_SUMMED_SCORE, WORST_SCORE

Undecided = Literal["equivocal", "unreadable"]
Call = Literal["normal", "abnormal", Undecided]

LONGEST_COMMENT: Final = 2000
SUM_NAMES: Final[dict[Phase, str]] = {"stress": "SSS", "rest": "SRS"}
LOG_READER: Final = "log:"  # before a name from a lab's log. No caller's name begins so


def _plain_lines(text: str) -> str | None:
    if re.search(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]", text):
        raise ValueError("remove control characters other than line breaks and tabs")
    return text or None


Comment = Annotated[
    str,
    StringConstraints(strip_whitespace=True, max_length=LONGEST_COMMENT),
    AfterValidator(_plain_lines),
]


class PhaseRead(Strict):
    """A read of the stress or the rest images."""

    abnormal: bool
    scores: list[Annotated[int, Field(ge=0, le=WORST_SCORE)]] | None = Field(
        None, min_length=SEGMENTS, max_length=SEGMENTS, description="In AHA order; 0 is normal."
    )

    @model_validator(mode="after")
    def _abnormal_has_a_place(self) -> Self:
        if self.abnormal and self.scores and not any(self.scores):
            raise ValueError("it is abnormal but every score is 0; score a segment or omit scores")
        return self


class RecordedPerfusion(Strict):
    """A read of the images as it was recorded. Release 0.1.0 did not hold it to its scores."""

    abnormal: bool | None = Field(None, description="The study as a whole. Null if `undecided`.")
    undecided: Undecided | None = Field(
        None, description="In place of `abnormal`.", exclude_if=lambda value: value is None
    )
    stress: PhaseRead | None = None
    rest: PhaseRead | None = None
    comment: Comment | None = Field(None, exclude_if=lambda value: value is None)

    @property
    def call(self) -> Call:
        return self.undecided or ("abnormal" if self.abnormal else "normal")

    @property
    def phases(self) -> dict[Phase, PhaseRead]:
        """Those that were read, stress first."""
        both: dict[Phase, PhaseRead | None] = {"stress": self.stress, "rest": self.rest}
        return {phase: read for phase, read in both.items() if read}


class PerfusionRead(RecordedPerfusion):
    """A read of the images."""

    @model_validator(mode="after")
    def _tells_one_story(self) -> Self:
        if (self.abnormal is None) == (self.undecided is None):
            raise ValueError("give either abnormal or undecided")
        if self.call == "unreadable" and self.phases:
            raise ValueError("the study cannot be read, but a phase is read; correct one")
        if self.call == "normal" and any(read.abnormal for read in self.phases.values()):
            raise ValueError("the study is read as normal but a phase as abnormal; correct one")
        for phase, read in self.phases.items():
            summed = sum(read.scores or ())
            if summed >= ABNORMAL_SUMMED_SCORE and not (read.abnormal or self.undecided):
                raise ValueError(
                    f"{phase} is read as normal, but its {SUM_NAMES[phase]} is {summed}, and "
                    f"{ABNORMAL_SUMMED_SCORE} or more is abnormal; score an artefact 0, or read "
                    "it as abnormal or equivocal"
                )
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


_SummedScore = Annotated[int, Field(ge=0, le=SEGMENTS * WORST_SCORE)]
_Ef = Annotated[float, Field(ge=1, lt=100)]
_Volume = Annotated[float, Field(gt=0, le=1000)]


class Workstation(Strict):
    """The lab's own figures for a study. They are compared with ours, and no model sees them."""

    sss: _SummedScore | None = None
    srs: _SummedScore | None = None
    sds: Annotated[int, Field(ge=-SEGMENTS * WORST_SCORE, le=SEGMENTS * WORST_SCORE)] | None = None
    stress_ef: _Ef | None = None
    rest_ef: _Ef | None = None
    stress_edv_ml: _Volume | None = None
    rest_edv_ml: _Volume | None = None
    stress_esv_ml: _Volume | None = None
    rest_esv_ml: _Volume | None = None


class Logged(Part):
    """What a lab's log says of the images, beyond what a read holds."""

    territories: list[Vessel] | None = Field(None, description="Those with a defect.")
    segments: dict[Phase, list[int]] = Field({}, description="Those marked abnormal.")
    workstation: Workstation = Workstation()


class RecordedRead(Part):
    """One entry in a study's record. A later entry adds to the record and erases nothing."""

    reader: str
    revision: int
    recorded_at: datetime
    opinion_shown: bool = Field(description="This reader had already seen the model's opinion.")
    perfusion: RecordedPerfusion | None
    angiography: Angiography | None
    lapsed: bool = Field(False, description="`perfusion` is not of the images as they now are.")
    logged: Logged | None = Field(None, exclude_if=lambda value: value is None)

    @computed_field(description="It was loaded from a lab's log, and is no caller's own.")  # type: ignore[prop-decorator]
    @property
    def from_log(self) -> bool:
        return self.reader.startswith(LOG_READER)
