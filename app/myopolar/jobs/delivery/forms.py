"""Sending in the form that each kind of destination takes."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import orjson
from pydicom import Dataset

from myopolar.domain.display import Display
from myopolar.domain.patient import StudyIdentity
from myopolar.domain.release import Edition, Release
from myopolar.jobs.delivery.dicom_sender import store
from myopolar.jobs.delivery.http_sender import post, signature_headers
from myopolar.jobs.delivery.releases import sources_of
from myopolar.reports.dicom.capture_and_pdf import encapsulated_pdf, secondary_capture
from myopolar.reports.dicom.structured_report import structured_report
from myopolar.reports.fhir import MEDIA_TYPE, Json
from myopolar.settings import Destination, Settings
from myopolar.store import deliveries, search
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


def lacks(identity: StudyIdentity, destination: Destination) -> Receipt | None:
    """Why a result for this patient and study cannot be filed there."""
    dicom = destination.kind == "dicom"
    if identity.study_uid if dicom else identity.patient.id:
        return None
    lacking = "Study Instance UID" if dicom else "patient id"
    return Receipt("skipped", f"The study has no {lacking} to file the result under.")


def post_webhook(destination: Destination, edition: Edition, message: Json) -> None:
    """Signed, and under the edition's id."""
    body = orjson.dumps(message)
    signed = signature_headers(destination.signing_key, edition.webhook_id, body)
    post(destination, body, signed | {"content-type": "application/json"}, TIMEOUT_S)


def observations_held(
    database: Database, attempt: Attempt, name: str, going: Release | None
) -> dict[tuple[int, int], int]:
    """Note those that are about to go, and count what a FHIR server may have of each edition."""
    with database.write() as connection:
        deliveries.note_observations(connection, attempt, len(going.outputs) if going else 0)
        return deliveries.observations(connection, attempt.study_id, name)


def post_fhir(destination: Destination, bundles: Sequence[Json]) -> None:
    """In order."""
    headers = {"content-type": MEDIA_TYPE, "accept": MEDIA_TYPE}
    for bundle in bundles:
        post(destination, orjson.dumps(bundle), headers, TIMEOUT_S)


def store_releases(
    settings: Settings, database: Database, destination: Destination, releases: Sequence[Release]
) -> None:
    """In one association."""
    if objects := [o for release in releases for o in _objects(database, release, destination)]:
        store(destination, settings.dicom_ae_title, objects, TIMEOUT_S)


def _objects(database: Database, release: Release, destination: Destination) -> list[Dataset]:
    study = release.study
    sources = [] if release.edition.withdraws else sources_of(database, study)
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
