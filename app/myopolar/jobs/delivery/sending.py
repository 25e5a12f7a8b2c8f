"""One delivery: what this destination gets of this revision, and getting it there."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import orjson
from pydicom import Dataset

from myopolar.domain.display import Display
from myopolar.domain.errors import NotFoundError
from myopolar.domain.findings import FindingCode
from myopolar.domain.release import Edition, Release, withdrawal
from myopolar.domain.stored import StoredStudy
from myopolar.jobs.delivery.dicom_sender import store
from myopolar.jobs.delivery.http_sender import post, signature_headers
from myopolar.jobs.delivery.releases import recalled_by, release_of, sources_of
from myopolar.reports.dicom.capture_and_pdf import encapsulated_pdf, secondary_capture
from myopolar.reports.dicom.structured_report import structured_report
from myopolar.reports.fhir import MEDIA_TYPE, Json, fhir_bundle, fhir_withdrawal
from myopolar.reports.webhook import webhook_body
from myopolar.settings import Destination, Settings
from myopolar.store import audit, deliveries, search, studies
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
        superseded = studies.recalls(connection, study.id).get(revision)
    released = release_of(database, study, destination.research)
    unsent = _why_unsent(study, released, destination, superseded)
    if destination.kind == "webhook":
        return unsent or _notify(destination, study, released)

    going = None if unsent else released
    recalled = [
        Edition.of(one, destination.research)
        for one in recalled_by(database, study, name)
        if not _lacks(one, destination)
    ]
    if destination.kind == "fhir":
        with database.write() as connection:
            deliveries.note_observations(connection, attempt, len(going.outputs) if going else 0)
            held = deliveries.observations(connection, study.id, name)
        recalls = [
            fhir_withdrawal(withdrawal([e], study), held.get(e.revision, 0)) for e in recalled
        ]
        _post_fhir(destination, [*recalls, fhir_bundle(going)] if going else recalls)
    else:
        notices = _notices(study, going, recalled)
        objects = [
            o for r in filter(None, (*notices, going)) for o in _objects(database, r, destination)
        ]
        if objects:
            store(destination, settings.dicom_ae_title, objects, TIMEOUT_S)
    if unsent and recalled:
        return Receipt(
            "sent", f"Only the withdrawal of what it had. {unsent.detail}", unsent.withheld
        )
    return unsent or Receipt("sent", withheld=going.withheld if going else ())


def _why_unsent(
    study: StoredStudy, release: Release | None, destination: Destination, superseded: int | None
) -> Receipt | None:
    if superseded:
        return Receipt("skipped", f"Revision {superseded} replaced its images before it was sent.")
    if destination.kind == "webhook":
        return None
    if not (release and release.has_documents):
        return Receipt("skipped", f"The {study.kind} study is {study.status}: no perfusion report.")
    if not release.has_opinion:
        why = "Every opinion rests on simulation, and this destination is not marked as research."
        return Receipt("withheld", _scope_note(release) or why, release.withheld)
    if lacking := _lacks(study, destination):
        return Receipt("skipped", f"The study has no {lacking} to file the result under.")
    return None


def _notify(destination: Destination, study: StoredStudy, release: Release | None) -> Receipt:
    message = webhook_body(study, release)
    body = orjson.dumps(message)
    webhook_id = Edition.of(study, destination.research).webhook_id
    signed = signature_headers(destination.signing_key, webhook_id, body)
    post(destination, body, signed | {"content-type": "application/json"}, TIMEOUT_S)
    note = _scope_note(release) if release else None
    return Receipt("sent", note, message["data"]["withheld"])


def _scope_note(release: Release) -> str | None:
    """Why a site that has fitted a model gets no opinion all the same."""
    reasons = [f.message for f in release.quality if f.code == FindingCode.OUTSIDE_SCOPE]
    return f"{deliveries.OUTSIDE_SCOPE} {reasons[0]}" if reasons and release.withheld else None


def _post_fhir(destination: Destination, bundles: Sequence[Json]) -> None:
    headers = {"content-type": MEDIA_TYPE, "accept": MEDIA_TYPE}
    for bundle in bundles:
        post(destination, orjson.dumps(bundle), headers, TIMEOUT_S)


def _notices(
    study: StoredStudy, going: Release | None, recalled: Sequence[Edition]
) -> list[Release]:
    """One for each DICOM study, unless the new report goes there and so replaces them itself."""
    by_study = defaultdict(list)
    for edition in recalled:
        by_study[edition.identity.study_uid].append(edition)
    if going:
        by_study.pop(going.edition.identity.study_uid, None)
    return [withdrawal(editions, study) for editions in by_study.values()]


def _lacks(study: StoredStudy, destination: Destination) -> str | None:
    if destination.kind == "dicom":
        return None if study.identity.study_uid else "Study Instance UID"
    return None if study.identity.patient.id else "patient id"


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
