"""Whether two stored studies are one patient's, by the rules that pair rest with stress."""

from typing import NamedTuple

from myopolar.domain.instance import names_a_person
from myopolar.domain.patient import StudyIdentity
from myopolar.intake.identity import difference

_DAYS_A_YEAR = 365.25


class Mismatch(NamedTuple):
    """What differs. If it is not `decisive`, a person may still know them for one patient."""

    field: str
    decisive: bool


def mismatch(one: StudyIdentity, other: StudyIdentity) -> Mismatch | None:
    """None if they are surely one patient's."""
    if not (names_a_person(one.patient.id) and names_a_person(other.patient.id)):
        return Mismatch("id, which one of them lacks", True)
    if one.origin != other.origin:
        return Mismatch("origin, as one is simulated", True)
    age = None  # the other's, on the day of the one
    if other.patient.age and one.study_date and other.study_date:
        age = other.patient.age + (one.study_date - other.study_date).days / _DAYS_A_YEAR
    if field := difference(one.patient, other.patient.model_copy(update={"age": age})):
        return Mismatch(field, field != "name")
    return Mismatch("issuer", False) if one.patient.issuer != other.patient.issuer else None
