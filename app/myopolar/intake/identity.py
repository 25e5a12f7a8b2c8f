"""One patient's identity from several sources. Two patients are never merged."""

import re
from collections.abc import Sequence
from itertools import combinations
from typing import Any

from myopolar.domain.errors import RefusedError
from myopolar.domain.findings import FindingCode
from myopolar.domain.names import plain, without_umlauts
from myopolar.domain.patient import Patient, StudyIdentity
from myopolar.domain.report import Finding
from myopolar.intake.contents import Contents

Witness = tuple[str, StudyIdentity]  # a file's name, and whose it says it is

_AGES_APART = 2  # years: a birthday may fall between two images, and an age may be rounded


def identify(
    found: Contents, stated: StudyIdentity, witnesses: Sequence[Witness], has_maps: bool = False
) -> None:
    """The request outranks the files, so that a caller can use a pseudonym."""
    if not found.assembled:
        check_one_patient(witnesses)
    in_files = combine(found.identity, *(identity for _, identity in witnesses))
    if field := difference(stated.patient, in_files.patient):
        if field == "id" and has_maps:
            check_one_patient([("the request's maps", stated), *witnesses])
        message = (
            f"The request and the files differ in the patient's {field}; the request's is used."
        )
        found.findings.append(Finding(code=FindingCode.PATIENT_OVERRIDDEN, message=message))
        if field == "id":
            in_files = _unidentified(in_files)
        elif field == "issuer":  # the OID was that of the files' issuer
            patient = in_files.patient.model_copy(update={"issuer_oid": None})
            in_files = in_files.model_copy(update={"patient": patient})
    found.identity = combine(stated, in_files)


def _unidentified(identity: StudyIdentity) -> StudyIdentity:
    """Under another id, nothing may lead back to the first, nor file a result in its study."""
    clinical = identity.patient.model_dump(include={"sex", "age", "bmi", "known_cad"})
    kept = identity.model_dump(include={"study_date", "origin"})
    return StudyIdentity(patient=Patient(**clinical), **kept)


def check_one_patient(witnesses: Sequence[Witness]) -> None:
    """Refuse files that belong to different people."""
    distinct = {identity.patient: name for name, identity in witnesses}
    for (one, name), (other, other_name) in combinations(distinct.items(), 2):
        if field := difference(one, other):
            raise RefusedError(
                f"These are two patients' files: {name} and {other_name} differ in the patient's "
                f"{field}. Send each patient as a study of their own."
            )


def difference(one: Patient, other: Patient) -> str | None:
    """What shows these to be two people, if anything does."""
    for field in ("id", "issuer", "issuer_oid", "birth_date", "sex"):
        values = {getattr(one, field), getattr(other, field)}
        if len(values - {None}) > 1:
            return field.replace("_", " ")
    born = one.birth_date and other.birth_date
    if not born and one.age and other.age and abs(one.age - other.age) > _AGES_APART:
        return "age"
    words, other_words = _name_words(one), _name_words(other)
    return None if words <= other_words or other_words <= words else "name"


def _name_words(patient: Patient) -> set[str]:
    """MÜLLER, MUELLER and MULLER are one name, as systems with and without accents hold it."""
    return set(re.findall(r"\w+", without_umlauts(plain(patient.name or ""))))


def combine(*identities: StudyIdentity) -> StudyIdentity:
    """Each field from the first identity that has it. Anything simulated makes it simulated."""
    study: dict[str, Any] = {}
    patient: dict[str, Any] = {}
    for identity in reversed(identities):
        study |= identity.model_dump(include=_STUDY_FIELDS, exclude_defaults=True)
        patient |= identity.patient.model_dump(exclude_defaults=True)
    return StudyIdentity(patient=Patient(**patient), **study)


_STUDY_FIELDS = set(StudyIdentity.model_fields) - {"patient"}
