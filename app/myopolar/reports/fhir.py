"""A release as a FHIR R4 transaction: one DiagnosticReport and its Observations."""

import re
from typing import Any

from pydicom.sr.coding import Code

from myopolar.domain.release import Edition, Release
from myopolar.reports import codes
from myopolar.reports.dicom.dicom_header import MAKER, uuid_of
from myopolar.reports.sections import Quantity, Section, section_of

Json = dict[str, Any]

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


def fhir_bundle(release: Release) -> Json:
    """Each entry is a PUT under a fixed id, so posting the bundle twice changes nothing."""
    edition = release.edition
    shared = {"status": "preliminary", "issued": release.study.updated_at.isoformat()}
    shared |= _patient_and_order(edition)
    observations = [
        _entry(edition, "Observation", f"section {n}", shared | _observation(release, section))
        for n, section in enumerate(map(section_of, release.outputs))
    ]
    report = shared | {
        "identifier": [_identifier(edition)],
        "category": [_term("v2-0074", "NMS")],
        "code": _concept(codes.PROCEDURE),
        "result": [{"reference": entry["fullUrl"]} for entry in observations],
        "conclusion": " ".join((release.impression, *release.notes)),
    }
    if study_uid := edition.identity.study_uid:
        uid = {"system": "urn:dicom:uid", "value": f"urn:oid:{study_uid}"}
        report["imagingStudy"] = [{"type": "ImagingStudy", "identifier": uid}]
    if release.conclusion:
        report["conclusionCode"] = [_concept(codes.CONCLUSIONS[release.conclusion])]
    if release.replaces:
        earlier = ({"identifier": _identifier(edition)} for edition in release.replaces)
        report["extension"] = [{"url": _REPLACES, "valueReference": one} for one in earlier]
    entries = [_entry(edition, "DiagnosticReport", _REPORT, report), *observations]
    return {"resourceType": "Bundle", "type": "transaction", "entry": entries}


def fhir_withdrawal(notice: Release, observations: int) -> Json:
    """The recalled report's resources again, as entered in error and with no results.

    They are made without that report, which may have been erased.
    """
    [edition] = notice.replaces
    shared = {"status": "entered-in-error", "code": _concept(codes.PROCEDURE)}
    shared |= _patient_and_order(edition)
    entries = [_entry(edition, "Observation", f"section {n}", shared) for n in range(observations)]
    report = shared | {
        "identifier": [_identifier(edition)],
        "category": [_term("v2-0074", "NMS")],
        "conclusion": notice.impression,
    }
    entries.insert(0, _entry(edition, "DiagnosticReport", _REPORT, report))
    return {"resourceType": "Bundle", "type": "transaction", "entry": entries}


def _entry(edition: Edition, kind: str, part: str, content: Json) -> Json:
    name = uuid_of(edition, part)
    return {
        "fullUrl": name.urn,
        "resource": {"resourceType": kind, "id": str(name), **content},
        "request": {"method": "PUT", "url": f"{kind}/{name}"},
    }


def _identifier(edition: Edition) -> Json:
    return {"system": "urn:ietf:rfc:3986", "value": uuid_of(edition, _REPORT).urn}


def _patient_and_order(edition: Edition) -> Json:
    """By identifier alone: the record system owns them, and we must not create or alter one."""
    identity, patient = edition.identity, edition.identity.patient
    facts: Json = {}
    if patient.id:
        number: Json = {"type": _term("v2-0203", "MR"), "value": patient.id}
        if issuer := patient.issuer:
            number["assigner"] = {"display": issuer}
            if re.fullmatch(r"[0-2](\.[0-9]+)+", issuer):
                number["system"] = f"urn:oid:{issuer}"
            elif re.fullmatch(r"(https?|urn):\S+", issuer):
                number["system"] = issuer
        facts["subject"] = {"type": "Patient", "identifier": number}
    if identity.accession:
        accession = {"type": _term("v2-0203", "ACSN"), "value": identity.accession}
        facts["basedOn"] = [{"type": "ServiceRequest", "identifier": accession}]
    if identity.study_date:
        facts["effectiveDateTime"] = identity.study_date.isoformat()
    return facts


def _observation(release: Release, section: Section) -> Json:
    model = release.model
    assert model  # only a withdrawal has none, and that is not sent as observations
    coded = [{"code": _concept(n), "valueCodeableConcept": _concept(v)} for n, v in section.coded]
    observation = {
        "category": [_term("observation-category", "imaging")],
        "code": _concept(section.code) | {"text": section.title},
        "device": {"display": f"{MAKER}, model {model.name} {model.version} ({model.sha256})"},
        "component": [*map(_component, section.quantities), *coded],
    }
    if section.call:
        observation["valueCodeableConcept"] = _concept(section.call)
    if section.vessel:
        observation["bodySite"] = _concept(codes.ARTERIES[section.vessel])
    return observation


def _component(quantity: Quantity) -> Json:
    name, value, unit, site = quantity
    if site:  # an R4 component has no body site, so the segment is part of its code
        number = codes.SEGMENTS.index(site) + 1
        name = Code(f"{name.value}-{number}", codes.SCHEME, f"{name.meaning}, {site.meaning}")
    amount = {"value": value, "system": _SYSTEMS[unit.scheme_designator], "code": unit.value}
    return {"code": _concept(name), "valueQuantity": amount}


def _concept(code: Code) -> Json:
    system = _SYSTEMS[code.scheme_designator]
    return {"coding": [{"system": system, "code": code.value}], "text": code.meaning}


def _term(system: str, code: str) -> Json:
    return {"coding": [{"system": f"{_TERMINOLOGY}/{system}", "code": code}]}
