"""Sending in the form that each kind of destination takes."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import orjson
from pydicom import Dataset

from myopolar.domain.patient import StudyIdentity
from myopolar.domain.release import Edition, Release, withdrawal
from myopolar.domain.stored import StoredStudy
from myopolar.jobs.delivery.charts import FhirChart, Hl7Chart, display_of
from myopolar.jobs.delivery.dicom_sender import store
from myopolar.jobs.delivery.holdings import Holding, holdings, key_lacking, replaced_by
from myopolar.jobs.delivery.http_sender import post, signature_headers
from myopolar.jobs.delivery.releases import sources_of
from myopolar.reports.dicom.capture_and_pdf import encapsulated_pdf, secondary_capture
from myopolar.reports.dicom.structured_report import structured_report
from myopolar.reports.fhir import Json
from myopolar.settings import Destination, Settings
from myopolar.store import deliveries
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
    if lacking := key_lacking(identity, destination):
        return Receipt("skipped", f"The study has no {lacking} to file the result under.")
    return None


def post_webhook(destination: Destination, edition: Edition, message: Json) -> None:
    """Signed, and under the edition's id."""
    body = orjson.dumps(message)
    signed = signature_headers(destination.signing_key, edition.webhook_id, body)
    post(destination, body, signed | {"content-type": "application/json"}, TIMEOUT_S)


def file_documents(
    settings: Settings,
    database: Database,
    name: str,
    attempt: Attempt,
    study: StoredStudy,
    going: Release | None,
    recalled: Sequence[Holding] = (),
) -> None:
    """At a PACS or in a chart. What `study` recalls goes first, whatever becomes of the rest."""
    destination = settings.destinations[name]
    if destination.kind == "dicom":
        releases = _notices(study, going, [one.edition for one in recalled])
        releases += [going] if going else []
        if objects := [o for release in releases for o in _objects(database, release, destination)]:
            _note(database, attempt, going)
            store(destination, settings.dicom_ae_title, objects, TIMEOUT_S)
        return
    chart = (FhirChart if destination.kind == "fhir" else Hl7Chart)(database, destination)
    chart.withdraw(recalled, study)
    if going:
        with database.read() as connection:
            held = holdings(connection, study.id, name, destination)
            replaced = replaced_by(connection, going.edition, held)
        send = chart.prepare(going, replaced)
        _note(database, attempt, going)
        send()


def _note(database: Database, attempt: Attempt, going: Release | None) -> None:
    if going:
        with database.write() as connection:
            deliveries.note_observations(connection, attempt, len(going.outputs))


def _notices(
    study: StoredStudy, going: Release | None, recalled: Sequence[Edition]
) -> list[Release]:
    """One for each DICOM study, unless the new report goes there and so replaces them itself.

    No opinion replaces a signed report.
    """
    by_study = defaultdict(list)
    for edition in recalled:
        by_study[edition.identity.study_uid].append(edition)
    if going and not any(edition.version for edition in recalled):
        by_study.pop(going.edition.identity.study_uid, None)
    return [withdrawal(editions, study) for editions in by_study.values()]


def _objects(database: Database, release: Release, destination: Destination) -> list[Dataset]:
    sources = [] if release.edition.withdraws else sources_of(database, release.study)
    objects = []
    if "sr" in destination.objects:
        objects.append(structured_report(release, sources))
    if "capture" in destination.objects:
        objects.append(secondary_capture(release, sources))
    if "pdf" in destination.objects:
        objects.append(encapsulated_pdf(release, sources, display_of(database, release)))
    return objects
