"""Talking to a FHIR R4 server: finding a patient there, and posting a transaction."""

import re
from typing import Literal
from urllib.parse import quote, urlencode

import orjson
from pydantic import BaseModel, Field, ValidationError

from myopolar.domain.errors import UndeliveredError
from myopolar.domain.patient import Patient
from myopolar.intake.identity import difference
from myopolar.jobs.delivery import oauth
from myopolar.jobs.delivery.http_sender import excerpt, fetch, refusal
from myopolar.reports.fhir import MEDIA_TYPE, Json, subject
from myopolar.settings import Destination

TIMEOUT_S = 15

_ID = r"[A-Za-z0-9.-]{1,64}"
_THEN = "then retry it."
_MAP_IT = "map the issuer to its system in the destination's ISSUERS or DEFAULT_ISSUER"
_NO_SEARCH = "Check the url, or set FIND_PATIENT=false if it keeps no patients."


# As much of FHIR as is read here.
class _Identifier(BaseModel):
    system: str | None = None
    value: str | None = None


class _Name(BaseModel):
    text: str = ""
    family: str = ""
    given: list[str | None] = []


class _Reference(BaseModel):
    reference: str = ""


class _Link(BaseModel):
    type: str = ""
    relation: str = ""
    other: _Reference = _Reference()


class _Record(BaseModel):
    id: str = Field(pattern=f"^{_ID}$")
    identifier: list[_Identifier] = []
    birth_date: str | None = Field(None, alias="birthDate")
    name: list[_Name] = []
    link: list[_Link] = []

    @property
    def reference(self) -> str:
        """That of the record which it was merged into, if it was."""
        heirs = (link.other.reference for link in self.link if link.type == "replaced-by")
        return next(heirs, "") or f"Patient/{self.id}"


class _Outcome(BaseModel):
    status: str = ""
    outcome: Json = {}


class _Entry(BaseModel):
    resource: Json = {}
    response: _Outcome = _Outcome()


class _Bundle(BaseModel):
    kind: Literal["Bundle"] = Field(alias="resourceType")
    entry: list[_Entry] = []
    link: list[_Link] = []


def find_subject(destination: Destination, patient: Patient) -> Json:
    """A reference to the one Patient there who is this patient, unless that is not wanted.

    Raises a final `UndeliveredError` if there is none, if there are several, or if it is in doubt.
    """
    named = subject(patient, destination.issuer_of(patient))
    if not destination.find_patient:
        return named
    system = named["identifier"].get("system")
    records = search_patients(destination, system, named["identifier"]["value"])
    under = "under its issuer's system" if system else "under any system"
    if not records:
        cure = f"Register the patient there, or {_MAP_IT}, {_THEN}"
        raise UndeliveredError(f"No patient there has this id {under}. {cure}", final=True)
    if len(references := {record.reference for record in records}) > 1:
        cure = f"Merge them there, {_THEN}" if system else f"To tell them apart, {_MAP_IT}, {_THEN}"
        raise UndeliveredError(f"Several patients there have this id {under}. {cure}", final=True)
    if doubt := _doubt(patient, records[0], sure_of_issuer=bool(system)):
        raise UndeliveredError(f"The patient there with this id {doubt}, {_THEN}", final=True)
    return {"reference": references.pop(), **named}


def search_patients(destination: Destination, system: str | None, value: str) -> list[_Record]:
    """Exactly these: a server may ignore letter case, or a parameter that it does not know."""
    token = "|".join(re.sub(r"[\\,|$]", r"\\\g<0>", part) for part in (system, value) if part)
    base = destination.address
    query = "&".join(filter(None, (base.query, urlencode({"identifier": token}, quote_via=quote))))
    url = base._replace(path=f"{base.path.rstrip('/')}/Patient", query=query).geturl()
    try:
        found = _Bundle.model_validate_json(_request(destination, url))
        resources = (entry.resource for entry in found.entry)
        records = [_Record(**one) for one in resources if one.get("resourceType") == "Patient"]
    except UndeliveredError as error:
        message = f"The search for the patient failed. {error}" + f" {_NO_SEARCH}" * error.final
        raise UndeliveredError(message, error.answer, error.final, error.wait_s) from None
    except ValidationError:
        message = f"Its answer to a search for the patient is not a FHIR bundle. {_NO_SEARCH}"
        raise UndeliveredError(message) from None
    if any(link.relation == "next" for link in found.link):
        raise UndeliveredError(
            f"Several patients there match this id, more than a page. Check the url, {_MAP_IT}, "
            + _THEN,
            final=True,
        )
    return [
        record
        for record in records
        if any(one.value == value and system in (None, one.system) for one in record.identifier)
    ]


def _doubt(patient: Patient, record: _Record, sure_of_issuer: bool) -> str | None:
    """With no system, the same number could be another hospital's, or not a record number."""
    if patient.birth_date and record.birth_date:
        if not patient.birth_date.isoformat().startswith(record.birth_date):
            return "has another birth date. Correct the one that is wrong"
        if patient.birth_date.isoformat() == record.birth_date:
            return None
    if sure_of_issuer:
        return None
    spelt = (" ".join(filter(None, (n.family, *n.given))) or n.text for n in record.name)
    if patient.name and (names := [Patient.model_construct(name=name) for name in spelt if name]):
        if all(difference(patient, other) for other in names):
            return f"has another name. Correct the one that is wrong, or {_MAP_IT}"
    elif patient.issuer:
        return f"could be another issuer's, with no birth date or name to tell by. Please {_MAP_IT}"
    return None


def transact(destination: Destination, bundle: Json) -> None:
    """Some servers take a transaction as a batch, and answer 200 though entries have failed."""
    answer = _request(destination, destination.url.get_secret_value(), orjson.dumps(bundle))
    try:
        entries = _Bundle.model_validate_json(answer).entry
    except ValidationError:  # an interface engine may answer with its status alone
        return
    for response in (entry.response for entry in entries):
        if status := re.match("[45][0-9][0-9]", response.status):
            words = orjson.dumps(response.outcome).decode()
            said = excerpt(words, destination, oauth.last_token(destination))
            error = refusal(int(status[0]), said)
            raise UndeliveredError(f"Part of the bundle failed. {error}", said, error.final)


def _request(destination: Destination, url: str, body: bytes | None = None) -> bytes:
    headers = {"accept": MEDIA_TYPE, **oauth.bearer(destination, TIMEOUT_S)}
    if body:
        headers |= {"content-type": MEDIA_TYPE, "prefer": "return=minimal"}
    try:
        return fetch(destination, url, headers, TIMEOUT_S, body)
    except UndeliveredError:
        oauth.forget(destination)
        raise
