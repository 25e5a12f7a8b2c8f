"""Whose study a DICOM header says it is."""

import contextlib
import re
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydicom import Dataset

from myopolar.domain.patient import Patient, StudyIdentity
from myopolar.intake.dicom.header import first, text

Model = TypeVar("Model", bound=BaseModel)

_AGE = re.compile(r"(\d{1,3}) ?([DWMY]?)")
_UNITS_A_YEAR = {"D": 365.25, "W": 52.18, "M": 12, "Y": 1, "": 1}
_TALLEST_M = 3  # a larger PatientSize is in centimetres
_PHANTOM = ("myopolar", "phantom")


def identity_of(dataset: Dataset) -> StudyIdentity:
    """Whatever is absent or implausible is unknown."""
    maker = (text(dataset, "Manufacturer"), text(dataset, "ManufacturerModelName"))
    study = _valid_part(
        StudyIdentity,
        accession=text(dataset, "AccessionNumber"),
        study_uid=text(dataset, "StudyInstanceUID"),
        study_date=text(dataset, "StudyDate"),
        origin="simulated" if maker == _PHANTOM else "patient",
    )
    patient = _valid_part(
        Patient,
        id=text(dataset, "PatientID"),
        issuer=text(dataset, "IssuerOfPatientID"),
        issuer_oid=_issuer_oid(dataset),
        name=text(dataset, "PatientName").rstrip("^= "),
        birth_date=text(dataset, "PatientBirthDate"),
        sex=text(dataset, "PatientSex"),
        age=_stated_age(dataset),
        bmi=_bmi(dataset),
    )
    if patient.age is None and patient.birth_date and study.study_date:
        born, seen = patient.birth_date, study.study_date
        years = seen.year - born.year - ((seen.month, seen.day) < (born.month, born.day))
        patient = _valid_part(Patient, **dict(patient) | {"age": years})
    return study.model_copy(update={"patient": patient})


def _valid_part(model: type[Model], **fields: Any) -> Model:
    try:
        return model(**fields)
    except ValidationError as error:
        wrong = {problem["loc"][0] for problem in error.errors()}
        return model(**{name: value for name, value in fields.items() if name not in wrong})


def _issuer_oid(dataset: Dataset) -> str | None:
    """PS3.3 10.15. Some writers leave the type out, and only an OID passes as one."""
    qualifiers = first(dataset, "IssuerOfPatientIDQualifiersSequence")
    if text(qualifiers, "UniversalEntityIDType").upper() not in ("ISO", "URI", ""):
        return None
    return text(qualifiers, "UniversalEntityID").removeprefix("urn:oid:")


def _stated_age(dataset: Dataset) -> float | None:
    match = _AGE.fullmatch(text(dataset, "PatientAge").upper())
    # Anonymizers and worklists write 000Y for an age that they do not know.
    return (match and int(match[1]) / _UNITS_A_YEAR[match[2]]) or None


def _bmi(dataset: Dataset) -> float | None:
    with contextlib.suppress(ValueError):
        return float(text(dataset, "PatientBodyMassIndex"))
    with contextlib.suppress(ValueError, ArithmeticError):
        size = float(text(dataset, "PatientSize"))
        size_m = size / 100 if size > _TALLEST_M else size
        return round(float(text(dataset, "PatientWeight")) / size_m**2, 1)
    return None
