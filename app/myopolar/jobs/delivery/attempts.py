"""Delivering results: what a destination gets of a revision, and the attempts to get it there."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field

import orjson
from pydicom import Dataset

from myopolar.domain.display import Display
from myopolar.domain.errors import ConflictError, NotFoundError, UndeliveredError
from myopolar.domain.release import Edition, Release
from myopolar.domain.stored import StoredStudy
from myopolar.jobs.delivery.dicom_sender import store
from myopolar.jobs.delivery.http_sender import post, signature_headers
from myopolar.jobs.delivery.releases import release_of, sources_of
from myopolar.reports.dicom.capture_and_pdf import encapsulated_pdf, secondary_capture
from myopolar.reports.dicom.structured_report import structured_report
from myopolar.reports.fhir import MEDIA_TYPE, fhir_bundle
from myopolar.reports.webhook import webhook_body
from myopolar.settings import Destination, Settings
from myopolar.store import audit, deliveries, search
from myopolar.store.database import Database
from myopolar.store.deliveries import Attempt, DeliveryStatus

TIMEOUT_S = 15


@dataclass(frozen=True, slots=True)
class Receipt:
    """How a delivery ended."""

    status: DeliveryStatus
    detail: str | None = None
    withheld: Sequence[str] = ()
    answer: str | None = field(default=None, repr=False)


def deliver(settings: Settings, database: Database, name: str, attempt: Attempt) -> Receipt:
    """Raises `UndeliveredError` if the destination does not take it."""
    destination, revision = settings.destinations[name], attempt.revision
    with database.write() as connection:
        if (study := search.one(connection, attempt.study_id, revision)) is None:
            raise NotFoundError
        audit.record(connection, audit.sighting(f"destination:{name}", "view", study))
    release = release_of(database, study, destination.research)
    if destination.kind == "webhook":
        message = webhook_body(study, release)
        body = orjson.dumps(message)
        webhook_id = Edition.of(study, destination.research).webhook_id
        signed = signature_headers(destination.signing_key, webhook_id, body)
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
        objects = _objects(database, release, destination)
        store(destination, settings.dicom_ae_title, objects, TIMEOUT_S)
    return Receipt("sent", withheld=release.withheld)


def _lacks(study: StoredStudy, destination: Destination) -> str | None:
    if destination.kind == "dicom":
        return None if study.identity.study_uid else "Study Instance UID"
    return None if study.identity.patient.id else "patient id"


def _objects(database: Database, release: Release, destination: Destination) -> list[Dataset]:
    study = release.study
    sources = sources_of(database, study)
    objects = []
    if "sr" in destination.objects:
        objects.append(structured_report(release, sources))
    if "capture" in destination.objects:
        objects.append(secondary_capture(release, sources))
    if "pdf" in destination.objects:
        with database.read() as connection:
            display = search.display(connection, study.id, study.revision) or Display()
        objects.append(encapsulated_pdf(release, sources, display))
    return objects


log = logging.getLogger(__name__)

MAX_ATTEMPTS = 100  # about four days
_FIRST_WAIT_S, _LONGEST_WAIT_S = 2, 3600
_LEASE_S = 50


def wait_s(attempt: int) -> float:
    """How long after this attempt the next is made."""
    return float(min(_FIRST_WAIT_S << (attempt - 1), _LONGEST_WAIT_S))


def deliver_next(settings: Settings, database: Database, name: str) -> bool:
    """Make one attempt. False if nothing is due."""
    with database.write() as connection:
        attempt = deliveries.claim(connection, name, _LEASE_S)
    if attempt is None:
        return False
    facts = {"delivery": attempt.id, "destination": name, "attempt": attempt.number}
    again: DeliveryStatus = "pending" if attempt.number < MAX_ATTEMPTS else "failed"
    again_in_s = wait_s(attempt.number)
    try:
        receipt = deliver(settings, database, name, attempt)
    except NotFoundError:  # erased, and the delivery with it
        return True
    except ConflictError as error:  # it cannot be rendered, on this attempt or any other
        receipt = Receipt("failed", str(error))
    except UndeliveredError as error:
        receipt = Receipt("failed" if error.final else again, str(error), answer=error.answer)
        again_in_s = max(again_in_s, min(error.wait_s, _LONGEST_WAIT_S))
    except Exception as error:
        log.exception("could not make a delivery", extra={"facts": facts})
        detail = f"A fault in the service ({type(error).__name__}). Its log has the place."
        receipt = Receipt(again, detail)
    with database.write() as connection:
        outcome = receipt.status, receipt.detail, receipt.withheld
        deliveries.end(connection, attempt, *outcome, again_in_s, receipt.answer)
    level = logging.WARNING if receipt.status in ("pending", "failed") else logging.INFO
    log.log(level, "delivery", extra={"facts": facts | {"status": receipt.status}})
    return True
