"""Whose study it is."""

import re
from typing import Annotated, Literal

from pydantic import Field

from myopolar.domain.fields import OptionalDate, OptionalText, Strict, spelled

Origin = Literal["patient", "simulated"]
Sex = Literal["F", "M"]
_OID = r"[0-2](\.[0-9]+)+"
_SEXES = {"f": "F", "female": "F", "m": "M", "male": "M"} | dict.fromkeys(
    ("o", "other", "u", "unknown")
)


class Patient(Strict):
    """A patient is identified by (issuer, id). Every field may be unknown."""

    id: OptionalText = None
    issuer: OptionalText = None
    issuer_oid: Annotated[str | None, spelled()] = Field(
        None,
        max_length=199,
        pattern=f"^{_OID}$",
        description="The issuer's universal id, if it is known.",
        exclude_if=lambda oid: not oid,
    )
    name: OptionalText = None
    birth_date: OptionalDate = None
    sex: Annotated[Sex | None, spelled(_SEXES)] = None
    age: float | None = Field(None, ge=0, le=125, description="In years.")
    bmi: float | None = Field(None, ge=8, le=120, description="In kg/m².")
    known_cad: bool = Field(False, description="Earlier infarction or revascularization.")

    def is_not(self, earlier: "Patient") -> bool:
        """Whether a study has changed hands. Filling in what was missing changes no one."""
        issuers = {self.issuer, earlier.issuer} - {None}
        oids = {self.issuer_oid, earlier.issuer_oid} - {None}
        return earlier.id not in (None, self.id) or len(issuers) > 1 or len(oids) > 1


def as_uri(issuer: str) -> str | None:
    """An issuer that is an OID or a URI, and not a local name, as a URI."""
    if re.fullmatch(_OID, issuer):
        return f"urn:oid:{issuer}"
    return issuer if re.fullmatch(r"(https?|urn):\S+", issuer) else None


class StudyIdentity(Strict):
    """What a worklist shows of a study before any pixel is decoded."""

    patient: Patient = Patient()
    accession: OptionalText = None
    study_uid: str | None = Field(None, max_length=64, pattern=r"^[0-9]+(\.[0-9]+)+$")
    study_date: OptionalDate = None
    origin: Annotated[Origin, spelled()] = "patient"
