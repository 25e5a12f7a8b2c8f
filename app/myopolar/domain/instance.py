"""One DICOM file from a camera or a PACS, as far as assembling studies needs to know it."""

import re
from datetime import date
from typing import Literal, NamedTuple

from myopolar.domain.acquisition import Phase, Position
from myopolar.domain.patient import StudyIdentity
from myopolar.domain.report import Part

# `perfusion` is a reconstruction or a slice of one. `cardiac` is any other nuclear image that may
# be of a heart, such as projections. `other` is the rest: CT, screenshots, a bone scan.
Role = Literal["perfusion", "cardiac", "other"]

_PLACEHOLDER = re.compile(r"anon(ym(ous|e|i[sz]ed)?)?|unknown|none|null|n/?a|no.?id|[0x\W_]+", re.I)


class Instance(Part):
    """It is stored beside its file, so a new field needs a default."""

    sop_class_uid: str
    sop_instance_uid: str
    series_uid: str
    study_uid: str
    identity: StudyIdentity
    acquired_on: date | None
    acquired_at: str | None  # the date and time, if both are stated
    deidentified: bool
    role: Role
    nuclear: bool
    phase: Phase | None
    position: Position | None
    place: str | None  # of a file that is one slice: where and when in its series
    encoding: str | None  # the transfer syntax, while `pixels` is not of the decoded values
    to_decode: bool
    # Digests:
    header: str  # of the standard attributes
    pixels: str | None
    geometry: str  # of what places and scales the pixels
    conditions: str  # of the phase, position, correction and tracer

    @property
    def patient_id(self) -> str | None:
        return self.identity.patient.id

    @property
    def scan(self) -> str | None:
        """What tells a real patient's image under any UIDs and any name.

        A phantom and a copy for research have none, as those rightly go by many names.
        """
        real = self.identity.origin == "patient" and not self.deidentified
        known = (
            self.nuclear and self.pixels and self.acquired_at and names_a_person(self.patient_id)
        )
        return f"{self.acquired_at} {self.pixels}" if real and known else None

    def has_other_pixels_than(self, other: "Instance") -> bool:
        """False when it cannot be told, as between a compressed and an uncompressed file."""
        return self.encoding == other.encoding and self.pixels != other.pixels


class Arrival(NamedTuple):
    """A file that has been checked, and is ready to be stored."""

    instance: Instance
    kept: bytes  # all of it, or its header alone if no revision could use its pixels
    # Of the whole file:
    size: int
    digest: str  # which tells one that is sent again from a new version
    is_our_result: bool


def names_a_person(patient_id: str | None) -> bool:
    """Whether an id is more than what an anonymizer gives to everyone."""
    return bool(patient_id and not _PLACEHOLDER.fullmatch(patient_id))
