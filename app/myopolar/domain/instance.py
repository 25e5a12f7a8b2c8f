"""One DICOM file from a camera or a PACS, as far as assembling studies needs to know it."""

import re
from datetime import date
from typing import Literal

from myopolar.domain.acquisition import Phase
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
    role: Role
    nuclear: bool
    phase: Phase | None
    transfer_syntax: str
    place: str | None  # of a file that is one slice: where and when in its series
    # Digests:
    header: str  # of the standard attributes
    pixels: str | None  # of a reconstruction's, as they are encoded
    geometry: str  # of what places and scales the pixels
    conditions: str  # of the phase, position, correction and tracer

    @property
    def patient_id(self) -> str | None:
        return self.identity.patient.id

    def has_other_pixels_than(self, other: "Instance") -> bool:
        """False when it cannot be told, as between a compressed and an uncompressed file."""
        comparable = self.pixels and other.pixels and self.transfer_syntax == other.transfer_syntax
        return bool(comparable) and self.pixels != other.pixels


def names_a_person(patient_id: str | None) -> bool:
    """Whether an id is more than what an anonymizer gives to everyone."""
    return bool(patient_id and not _PLACEHOLDER.fullmatch(patient_id))
