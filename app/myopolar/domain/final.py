"""The final report: what a physician signs. A version never changes; an amendment follows it."""

import re
from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, StringConstraints, field_serializer, model_validator

from myopolar.domain.errors import RefusedError
from myopolar.domain.fields import Strict
from myopolar.domain.read import Call, PerfusionRead, RecordedPerfusion
from myopolar.domain.report import Part

LONGEST_IMPRESSION, _MOST_LINES = 4000, 60

_NAME_PART = r"[^\x00-\x1f\x7f-\x9f\\^=]"
_PERSON_NAME = re.compile(rf"{_NAME_PART}+\^{_NAME_PART}+(\^{_NAME_PART}*){{0,3}}")


def signer_name(typed: str) -> str:
    """A name as DICOM holds it (PS3.5 6.2.1), which may go on with ^MIDDLE^PREFIX^SUFFIX."""
    name = "^".join(part.strip() for part in typed.split("^")).rstrip("^")
    if not (_PERSON_NAME.fullmatch(name) and name.isprintable()) or len(name.encode()) > 64:
        raise RefusedError(
            "Give the signer as FAMILY^GIVEN, in at most 64 bytes and with no \\ or =."
        )
    return name


def spoken(signer: str) -> str:
    """FAMILY^GIVEN in the order in which it is read."""
    family, given, middle, prefix, suffix = [*signer.split("^"), "", "", "", ""][:5]
    name = " ".join(filter(None, (prefix, given, middle, family)))
    return f"{name}, {suffix}" if suffix else name


def _plain_lines(text: str) -> str:
    """PostgreSQL, DICOM and FHIR cannot all hold any other control character."""
    if re.search(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]", text):
        raise ValueError("remove control characters other than line breaks and tabs")
    if len(lines := text.replace("\t", " ").splitlines()) > _MOST_LINES:
        raise ValueError(f"write at most {_MOST_LINES} lines")
    return "\n".join(lines)


_Impression = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=LONGEST_IMPRESSION),
    AfterValidator(_plain_lines),
]


class Signing(Strict):
    """What the physician says."""

    verdict: Call = Field(description="On the whole study, function included.")
    perfusion: PerfusionRead | None = Field(None, description="As in a read.")
    impression: _Impression | None = Field(
        None, description="If it is left out, it is written from your verdict, scores and the EF."
    )

    @model_validator(mode="after")
    def _verdict_agrees_with_the_read(self) -> Self:
        """Function can make a study worse than its perfusion, and nothing can make it better."""
        verdict, call = self.verdict, self.read.call
        if verdict != call and (verdict == "normal" or "unreadable" in (verdict, call)):
            raise ValueError(f"the verdict is {verdict} but perfusion is {call}; correct one")
        return self

    @property
    def read(self) -> PerfusionRead:
        """A signature is also a read."""
        if self.perfusion:
            return self.perfusion
        if self.verdict == "equivocal" or self.verdict == "unreadable":
            return PerfusionRead(undecided=self.verdict)
        return PerfusionRead(abnormal=self.verdict == "abnormal")


class FinalSummary(Part):
    """One signed version, and what has happened to it since."""

    version: int = Field(description="From 1. A later one is an amendment.")
    revision: int = Field(description="Of the study, when it was signed.")
    signer: str = Field(description="FAMILY^GIVEN.")
    signed_at: datetime
    verdict: Call | None = Field(description="Null while it is hidden, and once erased.")
    new_images: bool = Field(description="The study's images have changed since it was signed.")
    withdrawn_in: int | None = Field(
        description="The revision that showed its images not to be this patient's study."
    )


class Final(FinalSummary):
    """One signed version, whole."""

    study_id: str
    signed_by: str = Field(description="The key or account, as in the audit trail.")
    perfusion: RecordedPerfusion | None
    impression: str | None = Field(description="Null once its images have been erased.")
    amends: int | None = Field(description="The version that it replaces.")
    superseded_by: int | None = Field(description="The version that replaces it.")
    first_signed_at: datetime = Field(
        description="When the report that it amends was first signed."
    )

    @property
    def state(self) -> Literal["final", "amended"]:
        return "amended" if self.amends else "final"

    @property
    def lapse(self) -> str | None:
        """Why it no longer stands."""
        if self.withdrawn_in:
            return "Withdrawn: its images are not this patient's study."
        return f"Superseded by version {self.superseded_by}." if self.superseded_by else None

    @property
    def as_signed(self) -> Self:
        """Without what has happened since, so that every attempt to deliver it sends the same."""
        since = {"new_images": False, "superseded_by": None, "withdrawn_in": None}
        return self.model_copy(update=since)

    @field_serializer("perfusion")
    def _without_the_comment(self, read: RecordedPerfusion | None) -> RecordedPerfusion | None:
        """A read's comment is for other readers, and a signed report goes further."""
        return read and read.model_copy(update={"comment": None})

    def says(self, signing: Signing) -> bool:
        said = signing.verdict, dict(signing.read), signing.impression
        return said == (self.verdict, dict(self.perfusion or {}), self.impression)
