"""A release as a FHIR R4 transaction: one DiagnosticReport and its Observations."""

from base64 import b64encode
from collections.abc import Callable, Sequence
from typing import Any
from uuid import UUID, uuid5

from pydicom.sr.coding import Code

from myopolar.domain.final import Final, spoken
from myopolar.domain.findings import Topic
from myopolar.domain.outputs import Output
from myopolar.domain.patient import Patient, as_uri
from myopolar.domain.release import Edition, Release
from myopolar.domain.submission import Kind
from myopolar.reports import codes
from myopolar.reports.dicom.dicom_header import MAKER, uuid_of
from myopolar.reports.sections import Quantity, name_with_site, narrative, section_of

Json = dict[str, Any]
Subjects = Callable[[Patient], Json]

MEDIA_TYPE = "application/fhir+json"
_SYSTEMS = {
    "DCM": "http://dicom.nema.org/resources/ontology/DCM",
    "LN": "http://loinc.org",
    "SCT": "http://snomed.info/sct",
    "UCUM": "http://unitsofmeasure.org",
    codes.SCHEME: f"urn:oid:{codes.SCHEME_UID}",
}
_TERMINOLOGY = "http://terminology.hl7.org/CodeSystem"
_REPLACES = "http://hl7.org/fhir/StructureDefinition/diagnosticReport-replaces"
_REPORT = "report"


def subject(patient: Patient, system: str | None = None) -> Json:
    """By identifier alone. `system` is the site's, and outranks what the study says."""
    number: Json = {"type": _term("v2-0203", "MR"), "value": patient.id}
    if patient.issuer:
        number["assigner"] = {"display": patient.issuer}
    if uri := as_uri(system or patient.issuer_oid or patient.issuer or ""):
        number["system"] = uri
    return {"type": "Patient", "identifier": number}


def fhir_bundle(
    release: Release,
    pdf: bytes | None = None,
    retired: Sequence[tuple[Edition, int]] = (),
    subjects: Subjects = subject,
) -> Json:
    """Each entry is a PUT under a fixed id, so posting the bundle twice changes nothing.

    `retired` are the editions that it replaces at one server, with their number of Observations.
    """
    edition, kind = release.edition, release.study.kind
    shared = {"status": _status(release), "issued": release.study.updated_at.isoformat()}
    shared |= _patient_and_order(edition, subjects)
    observations = [
        _entry(edition, "Observation", f"section {n}", shared | _observation(release, output))
        for n, output in enumerate(release.outputs)
    ]
    report = shared | {
        "identifier": [_identifier(edition)],
        "category": [_term("v2-0074", codes.SERVICES[kind])],
        "code": _concept(codes.PROCEDURES[kind]),
        "result": [{"reference": entry["fullUrl"]} for entry in observations],
        "conclusion": ("\n" if release.final else " ").join(narrative(release)),
    }
    if pdf:
        page = {"contentType": "application/pdf", "data": b64encode(pdf).decode()}
        report["presentedForm"] = [page | {"title": edition.reference}]
    if release.final:
        report["resultsInterpreter"] = [_signer(release.final)]
    if study_uid := edition.identity.study_uid:
        uid = {"system": "urn:dicom:uid", "value": f"urn:oid:{study_uid}"}
        report["imagingStudy"] = [{"type": "ImagingStudy", "identifier": uid}]
    if release.conclusion:
        report["conclusionCode"] = [_concept(codes.CONCLUSIONS[kind][release.conclusion])]
    others = {_name(one, _REPORT): one for one in release.replaces}
    others.pop(_name(edition, _REPORT), None)
    if others:
        earlier = ({"identifier": _identifier(one)} for one in others.values())
        report["extension"] = [{"url": _REPLACES, "valueReference": one} for one in earlier]
    entries = [_entry(edition, "DiagnosticReport", _REPORT, report), *observations]
    for old, count in retired:
        why = f"Replaced by “{edition.reference}”."
        stubs = _stubs(old, kind, count, "cancelled", why, subjects)
        entries += stubs[1:] if old.version else stubs  # an amendment updates the report itself
    return {"resourceType": "Bundle", "type": "transaction", "entry": entries}


def fhir_withdrawal(notice: Release, observations: int, subjects: Subjects) -> Json:
    """The recalled report's resources again, as entered in error."""
    [edition], kind = notice.replaces, notice.study.kind
    entries = _stubs(edition, kind, observations, "entered-in-error", notice.impression, subjects)
    return {"resourceType": "Bundle", "type": "transaction", "entry": entries}


def _stubs(
    edition: Edition, kind: Kind, observations: int, status: str, why: str, subjects: Subjects
) -> list[Json]:
    """A report and then its Observations, with no results: the edition may have been erased."""
    shared = {"status": status, "code": _concept(codes.PROCEDURES[kind])}
    shared |= _patient_and_order(edition, subjects)
    entries = [_entry(edition, "Observation", f"section {n}", shared) for n in range(observations)]
    report = shared | {
        "identifier": [_identifier(edition)],
        "category": [_term("v2-0074", codes.SERVICES[kind])],
        "conclusion": why,
    }
    return [_entry(edition, "DiagnosticReport", _REPORT, report), *entries]


def _status(release: Release) -> str:
    if release.final is None:
        return "preliminary"
    return "entered-in-error" if release.final.withdrawn_in else release.final.state


def _signer(final: Final) -> Json:
    return {"type": "Practitioner", "display": spoken(final.signer)}


def _name(edition: Edition, part: str) -> UUID:
    """A signed report is one resource, which its amendments update. A lapsed copy must not."""
    if part == _REPORT and edition.first_signed_at and not edition.lapsed:
        return uuid5(UUID(edition.study_id), f"signed {edition.first_signed_at.isoformat()}")
    return uuid_of(edition, part)


def _entry(edition: Edition, kind: str, part: str, content: Json) -> Json:
    name = _name(edition, part)
    return {
        "fullUrl": name.urn,
        "resource": {"resourceType": kind, "id": str(name), **content},
        "request": {"method": "PUT", "url": f"{kind}/{name}"},
    }


def _identifier(edition: Edition) -> Json:
    return {"system": "urn:ietf:rfc:3986", "value": _name(edition, _REPORT).urn}


def _patient_and_order(edition: Edition, subjects: Subjects) -> Json:
    """The record system owns them, and we must not create or alter one."""
    identity = edition.identity
    facts: Json = {"subject": subjects(identity.patient)} if identity.patient.id else {}
    if identity.accession:
        accession = {"type": _term("v2-0203", "ACSN"), "value": identity.accession}
        facts["basedOn"] = [{"type": "ServiceRequest", "identifier": accession}]
    if identity.study_date:
        facts["effectiveDateTime"] = identity.study_date.isoformat()
    return facts


def _observation(release: Release, output: Output) -> Json:
    section = section_of(output)
    coded = [{"code": _concept(n), "valueCodeableConcept": _concept(v)} for n, v in section.coded]
    observation: Json = {
        "category": [_term("observation-category", "imaging")],
        "code": _concept(section.code) | {"text": section.title},
    }
    if model := release.model:
        observation["device"] = {
            "display": f"{MAKER}, model {model.name} {model.version} ({model.sha256})"
        }
    elif release.final and output.topic != Topic.MEASUREMENTS:
        observation["performer"] = [_signer(release.final)]
    else:
        observation["device"] = {"display": MAKER}
    if components := [*map(_component, section.quantities), *coded]:
        observation["component"] = components
    if section.call:
        observation["valueCodeableConcept"] = _concept(section.call)
    if section.vessel:
        observation["bodySite"] = _concept(codes.ARTERIES[section.vessel])
    return observation


def _component(quantity: Quantity) -> Json:
    value, unit = quantity.value, quantity.unit
    amount = {"value": value, "system": _SYSTEMS[unit.scheme_designator], "code": unit.value}
    return {"code": _concept(name_with_site(quantity)), "valueQuantity": amount}


def _concept(code: Code) -> Json:
    system = _SYSTEMS[code.scheme_designator]
    return {"coding": [{"system": system, "code": code.value}], "text": code.meaning}


def _term(system: str, code: str) -> Json:
    return {"coding": [{"system": f"{_TERMINOLOGY}/{system}", "code": code}]}
