"""What a DICOM listener needs to know of one instance, from its header alone."""

from dataclasses import dataclass

from myopolar.domain.acquisition import Phase
from myopolar.domain.patient import StudyIdentity
from myopolar.domain.submission import Upload
from myopolar.intake.archives import as_member
from myopolar.intake.dicom.conditions import conditions_of
from myopolar.intake.dicom.header import damaged, read_header, text
from myopolar.intake.dicom.patient import identity_of
from myopolar.intake.dicom.perfusion import why_not_perfusion, why_not_tracer
from myopolar.intake.errors import refusing


@dataclass(frozen=True, slots=True)
class Instance:
    """One DICOM file."""

    sop_class_uid: str
    sop_instance_uid: str
    series_uid: str
    study_uid: str
    identity: StudyIdentity
    phase: Phase | None
    reason: str | None  # why it is not a perfusion reconstruction or a slice of one

    @property
    def usable(self) -> bool:
        return self.reason is None


def describe_instance(data: bytes, name: str = "The instance") -> Instance:
    """Raises `RefusedError` for what is not DICOM. Geometry is judged later, with the series."""
    header = read_header(as_member(Upload(name, data)))
    with refusing(damaged(name)):
        dataset, facts = header.dataset, conditions_of(header)
        if not (instance_uid := text(dataset, "SOPInstanceUID")):
            raise ValueError("no SOP Instance UID")
        return Instance(
            header.sop_class,
            instance_uid,
            text(dataset, "SeriesInstanceUID"),
            text(dataset, "StudyInstanceUID"),
            identity_of(dataset),
            facts.get("phase"),
            why_not_perfusion(header) or why_not_tracer(facts.get("tracer")),
        )
