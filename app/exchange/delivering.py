"""One delivery: what this destination gets of this revision, and getting it there."""

from collections.abc import Sequence
from dataclasses import dataclass

import orjson
from pydicom import Dataset

from app.domain.caller import Caller
from app.domain.stored import StoredStudy
from app.exchange.posting import post, signature_headers
from app.exchange.storing import store
from app.exchange_settings import Destination
from app.reports.encapsulated import encapsulated_pdf, secondary_capture
from app.reports.event import event
from app.reports.fhir import MEDIA_TYPE, fhir_bundle
from app.reports.release import Release
from app.reports.structured import structured_report
from app.service.core import Service
from app.service.releases import release_of, sources_of
from app.store.deliveries import DeliveryStatus

TIMEOUT_S = 15


@dataclass(frozen=True, slots=True)
class Receipt:
    """How a delivery ended."""

    status: DeliveryStatus
    detail: str | None = None
    withheld: Sequence[str] = ()


def deliver(service: Service, name: str, study_id: str, revision: int) -> Receipt:
    """Raises `UndeliveredError` if the destination does not take it."""
    destination = service.settings.destinations[name]
    caller = Caller(f"destination:{name}", "admin")
    study = service.studies.fetch(caller, study_id, revision)
    reported = study.status == "done" and study.kind == "perfusion"
    release = release_of(service, study, destination.research) if reported else None
    if destination.kind == "webhook":
        message = event(study, release, destination.research)
        body = orjson.dumps(message)
        signed = signature_headers(destination.signing_key, f"{study.id}-{revision}", body)
        post(destination, body, signed | {"content-type": "application/json"}, TIMEOUT_S)
        return Receipt("sent", withheld=message["data"]["withheld"])
    if release is None:
        return Receipt("skipped", f"The {study.kind} study is {study.status}: no perfusion report.")
    if not release.has_opinion:
        why = "Every opinion rests on simulation, and this destination is not marked as research."
        return Receipt("withheld", why, release.withheld)
    if lacking := _lacks(study, destination):
        return Receipt("skipped", f"The study has no {lacking} to file the result under.")
    if destination.kind == "fhir":
        headers = {"content-type": MEDIA_TYPE, "accept": MEDIA_TYPE}
        post(destination, orjson.dumps(fhir_bundle(release)), headers, TIMEOUT_S)
    else:
        objects = _objects(service, caller, release, destination)
        store(destination, service.settings.dicom_ae_title, objects, TIMEOUT_S)
    return Receipt("sent", withheld=release.withheld)


def _lacks(study: StoredStudy, destination: Destination) -> str | None:
    if destination.kind == "dicom":
        return None if study.identity.study_uid else "Study Instance UID"
    return None if study.identity.patient.id else "patient id"


def _objects(
    service: Service, caller: Caller, release: Release, destination: Destination
) -> list[Dataset]:
    study = release.study
    sources = sources_of(service, caller, study)
    objects = []
    if "sr" in destination.objects:
        objects.append(structured_report(release, sources))
    if "capture" in destination.objects:
        objects.append(secondary_capture(release, sources))
    if "pdf" in destination.objects:
        display = service.studies.display(caller, study.id, study.revision)
        objects.append(encapsulated_pdf(release, sources, display))
    return objects
