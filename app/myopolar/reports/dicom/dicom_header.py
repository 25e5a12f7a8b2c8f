"""What files a DICOM result with its patient and study, the same way on every attempt."""

import re
from collections.abc import Sequence
from datetime import datetime
from importlib.metadata import version
from io import BytesIO
from typing import Any, Final
from uuid import UUID, uuid5

from pydicom import Dataset
from pydicom.uid import ExplicitVRLittleEndian

from myopolar.domain.errors import ConflictError
from myopolar.domain.release import Edition, Release
from myopolar.intake.dicom.header import text

MAKER: Final = "myopolar"  # as both manufacturer and model, it marks our own results

_SERIES = {"sr": (9001, "report"), "capture": (9002, "bull's-eyes"), "pdf": (9003, "PDF")}
_TIME = re.compile(r"([01]\d|2[0-3])([0-5]\d([0-5]\d(\.\d{1,6})?)?)?", re.ASCII)
_OFFSET = re.compile(r"[+-](0\d|1[0-4])[0-5]\d", re.ASCII)
_NOT_IN_A_VALUE = re.compile(r"[\x00-\x1f\x7f-\x9f\\]")  # a backslash would start another
_SHORT_STRING, _LONG_STRING = 16, 64  # in characters, however they are encoded (PS3.5 6.2)


def uuid_of(edition: Edition, part: str) -> UUID:
    """The name of one part of an edition."""
    return uuid5(UUID(edition.study_id), f"{edition.name} {part}")


def uid_of(edition: Edition, part: str) -> str:
    """The same as a DICOM UID (PS3.5 B.2)."""
    return f"2.25.{uuid_of(edition, part).int}"


def study_uid_of(edition: Edition) -> str:
    """The original, or one of our own for a study that came without."""
    return edition.identity.study_uid or f"2.25.{UUID(edition.study_id).int}"


def patient_and_study(edition: Edition, sources: Sequence[Dataset]) -> Dataset:
    """The stored identity, and what only the original headers say of the study."""
    identity, patient = edition.identity, edition.identity.patient
    if not all(_fits(name, _LONG_STRING) for name in (patient.id, patient.issuer)):
        raise ConflictError(
            "DICOM cannot hold this patient id or issuer, and a shortened one could be another "
            "patient's. Send the study with at most 64 characters and no backslash in each."
        )
    dataset = Dataset()
    dataset.SpecificCharacterSet = "ISO_IR 192"
    dataset.PatientID = patient.id
    if patient.issuer:
        dataset.IssuerOfPatientID = patient.issuer
    if patient.issuer_oid:
        qualifiers = Dataset()
        qualifiers.UniversalEntityID, qualifiers.UniversalEntityIDType = patient.issuer_oid, "ISO"
        dataset.IssuerOfPatientIDQualifiersSequence = [qualifiers]
    dataset.PatientName = _person_name(patient.name or "")
    dataset.PatientBirthDate = patient.birth_date and patient.birth_date.isoformat().replace(
        "-", ""
    )
    dataset.PatientSex = patient.sex
    dataset.StudyInstanceUID = study_uid_of(edition)
    dataset.StudyDate = identity.study_date and identity.study_date.isoformat().replace("-", "")
    dataset.AccessionNumber = identity.accession if _fits(identity.accession, _SHORT_STRING) else ""
    dataset.StudyTime = dataset.StudyID = dataset.ReferringPhysicianName = None
    # Some archives take a study's attributes from whichever instance came last.
    for source in [s for s in sources if s.StudyInstanceUID == dataset.StudyInstanceUID][:1]:
        if _TIME.fullmatch(time := text(source, "StudyTime").replace(":", "")):
            dataset.StudyTime = time
        if _OFFSET.fullmatch(offset := text(source, "TimezoneOffsetFromUTC")):
            dataset.TimezoneOffsetFromUTC = offset
        dataset.StudyID = _cut(text(source, "StudyID"), _SHORT_STRING)
        dataset.StudyDescription = _cut(text(source, "StudyDescription"), _LONG_STRING)
        dataset.ReferringPhysicianName = _person_name(text(source, "ReferringPhysicianName"))
    return dataset


def series_arguments(release: Release, kind: str) -> dict[str, Any]:
    """The arguments that all of highdicom's objects take."""
    edition, (number, name) = release.edition, _SERIES[kind]
    which = f"version {edition.version}" if edition.version else f"revision {edition.revision}"
    return {
        "series_instance_uid": uid_of(edition, f"{kind} series"),
        "series_number": number,
        "series_description": f"myopolar {name}, {release.state}, {which}",
        "sop_instance_uid": uid_of(edition, kind),
        "instance_number": edition.version or edition.revision,
        "manufacturer": MAKER,
        "manufacturer_model_name": MAKER,
        "software_versions": version("myopolar"),
        "transfer_syntax_uid": ExplicitVRLittleEndian,
    }


def predecessors(release: Release, kind: str, sop_class_uid: str) -> list[Dataset]:
    """The documents that this one replaces, which may lie in the other phase's study."""
    studies: dict[str, Dataset] = {}
    for edition in release.replaces:
        study, series, document = Dataset(), Dataset(), Dataset()
        document.ReferencedSOPClassUID = sop_class_uid
        document.ReferencedSOPInstanceUID = uid_of(edition, kind)
        series.SeriesInstanceUID = uid_of(edition, f"{kind} series")
        series.ReferencedSOPSequence = [document]
        study.StudyInstanceUID, study.ReferencedSeriesSequence = study_uid_of(edition), []
        studies.setdefault(study.StudyInstanceUID, study).ReferencedSeriesSequence.append(series)
    return list(studies.values())


def verifying_observer(signer: str, sources: Sequence[Dataset]) -> Dataset:
    """The signer, at the institution that the images name (PS3.3 C.17.2)."""
    observer = Dataset()
    observer.VerifyingObserverName = signer
    observer.VerifyingObserverIdentificationCodeSequence = []
    names = (_cut(text(source, "InstitutionName"), _LONG_STRING) for source in sources)
    observer.VerifyingOrganization = next(filter(None, names), "Not stated")
    return observer


def with_header(dataset: Dataset, release: Release, header: Dataset) -> Dataset:
    """Add the patient and study, and put the analysis's or signature's time in place of now."""
    dataset.update(header)
    # One zone covers every time in an object, so it is that of the study's time, or else ours.
    offset = header.get("TimezoneOffsetFromUTC")
    made = release.study.updated_at.astimezone(offset and datetime.strptime(offset, "%z").tzinfo)
    dataset.TimezoneOffsetFromUTC = f"{made:%z}"
    dataset.ContentDate = dataset.InstanceCreationDate = f"{made:%Y%m%d}"
    dataset.ContentTime = dataset.InstanceCreationTime = f"{made:%H%M%S}"
    for observer in dataset.get("VerifyingObserverSequence", ()):
        observer.VerificationDateTime = f"{made:%Y%m%d%H%M%S%z}"
    dataset.pop("ContributingEquipmentSequence", None)  # highdicom's note of itself has the time
    return dataset


def as_file(dataset: Dataset) -> bytes:
    """A DICOM Part 10 file."""
    dataset.save_as(buffer := BytesIO(), enforce_file_format=True)
    return buffer.getvalue()


def _cut(value: str, length: int) -> str:
    return _NOT_IN_A_VALUE.sub(" ", value)[:length]


def _fits(value: str | None, length: int) -> bool:
    return value is None or _cut(value, length) == value


def _person_name(name: str) -> str:
    """Up to three spellings, each with five components and a length of its own (PS3.5 6.2.1)."""
    spellings = ("^".join(spelling.split("^")[:5]) for spelling in name.split("=")[:3])
    return "=".join(_cut(spelling, _LONG_STRING) for spelling in spellings)
