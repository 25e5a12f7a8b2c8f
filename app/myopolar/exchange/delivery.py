"""Delivering results: what a destination gets of a revision, and the attempts to get it there."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import orjson
from pydicom import Dataset

from myopolar.domain.caller import Caller
from myopolar.domain.errors import ConflictError, NotFoundError, UndeliveredError
from myopolar.domain.release import Release
from myopolar.domain.stored import StoredStudy
from myopolar.exchange.dicom_sender import store
from myopolar.exchange.http_sender import post, signature_headers
from myopolar.reports.dicom.capture_and_pdf import encapsulated_pdf, secondary_capture
from myopolar.reports.dicom.structured_report import structured_report
from myopolar.reports.fhir import MEDIA_TYPE, fhir_bundle
from myopolar.reports.webhook import webhook_body
from myopolar.service.core import Service
from myopolar.service.releases import release_of, sources_of
from myopolar.settings import Destination
from myopolar.store import deliveries
from myopolar.store.deliveries import DeliveryStatus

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
    release = release_of(service, study, destination.research)
    if destination.kind == "webhook":
        message = webhook_body(study, release)
        body = orjson.dumps(message)
        signed = signature_headers(destination.signing_key, f"{study.id}-{revision}", body)
        post(destination, body, signed | {"content-type": "application/json"}, TIMEOUT_S)
        return Receipt("sent", withheld=message["data"]["withheld"])
    if not (release and release.has_documents):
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


log = logging.getLogger(__name__)

MAX_ATTEMPTS = 100  # about four days
_FIRST_WAIT_S, _LONGEST_WAIT_S = 2, 3600
_LEASE_S = 50


def wait_s(attempt: int) -> float:
    """How long after this attempt the next is made."""
    return float(min(_FIRST_WAIT_S << (attempt - 1), _LONGEST_WAIT_S))


def deliver_next(service: Service, name: str) -> bool:
    """Make one attempt. False if nothing is due."""
    with service.database.write() as connection:
        attempt = deliveries.claim(connection, name, _LEASE_S)
    if attempt is None:
        return False
    facts = {"delivery": attempt.id, "destination": name, "attempt": attempt.number}
    try:
        receipt = deliver(service, name, attempt.study_id, attempt.revision)
    except NotFoundError:  # erased, and the delivery with it
        return True
    except ConflictError as error:  # it cannot be rendered, on this attempt or any other
        receipt = Receipt("failed", str(error))
    except Exception as error:
        detail = str(error)
        if not isinstance(error, UndeliveredError):
            log.exception("could not make a delivery", extra={"facts": facts})
            detail = f"A fault in the service ({type(error).__name__}). Its log has the place."
        receipt = Receipt("pending" if attempt.number < MAX_ATTEMPTS else "failed", detail)
    with service.database.write() as connection:
        again_in_s = wait_s(attempt.number)
        deliveries.end(
            connection, attempt, receipt.status, receipt.detail, receipt.withheld, again_in_s
        )
    level = logging.WARNING if receipt.status in ("pending", "failed") else logging.INFO
    log.log(level, "delivery", extra={"facts": facts | {"status": receipt.status}})
    return True
