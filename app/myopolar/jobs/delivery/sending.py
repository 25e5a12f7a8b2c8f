"""One delivery: what this destination gets of a revision or of a signed version."""

from collections import defaultdict
from collections.abc import Sequence

from myopolar.domain.errors import NotFoundError
from myopolar.domain.final import Final
from myopolar.domain.findings import FindingCode
from myopolar.domain.release import Edition, Release, withdrawal
from myopolar.domain.stored import StoredStudy
from myopolar.jobs.delivery.finals import deliver_final, standing_over, withdrawn_by
from myopolar.jobs.delivery.forms import (
    Receipt,
    lacks,
    observations_held,
    post_fhir,
    post_webhook,
    store_releases,
)
from myopolar.jobs.delivery.releases import recalled_by, release_of, signed_release
from myopolar.reports.fhir import fhir_bundle, fhir_withdrawal
from myopolar.reports.webhook import new_images_body, webhook_body
from myopolar.settings import Destination, Settings
from myopolar.store import audit, deliveries, finals, search, studies
from myopolar.store.database import Database
from myopolar.store.deliveries import Attempt


def deliver(settings: Settings, database: Database, name: str, attempt: Attempt) -> Receipt:
    """Raises `UndeliveredError` if the destination does not take it."""
    with database.write() as connection:
        if (study := search.one(connection, attempt.study_id, attempt.revision)) is None:
            raise NotFoundError
        actor = f"destination:{name}"
        if attempt.final_version:
            audit.record(connection, audit.Entry(actor, "view final", study.id, study.revision))
        else:
            audit.record(connection, audit.sighting(actor, "view", study))
    send = deliver_final if attempt.final_version else _deliver_revision
    return send(settings, database, name, attempt, study)


def _deliver_revision(
    settings: Settings, database: Database, name: str, attempt: Attempt, study: StoredStudy
) -> Receipt:
    destination = settings.destinations[name]
    with database.read() as connection:
        superseded = studies.recalls(connection, study.id).get(study.revision)
        versions = finals.of_study(connection, study.id)
        signed = standing_over(connection, study, by_patient=destination.kind != "webhook")
        withdrawn = withdrawn_by(connection, study, name)
    released = release_of(database, study, destination.research)
    unsent = _why_unsent(study, released, destination, superseded)
    if signed:
        unsent = Receipt("skipped", "A signed report stands, and no opinion is sent over it.")
    if destination.kind == "webhook":
        if signed and _brings_new_images(database, study, signed):
            body = new_images_body(study, signed_release(database, signed.as_signed))
            post_webhook(destination, Edition.of(study, destination.research), body)
            return Receipt("sent", "Only that the images have changed since the signature.")
        gone = [final for final in versions if final.withdrawn_in == study.revision]
        if gone:  # it must hear of that, whatever has become of this revision's opinion
            return _notify(destination, study, None if unsent else released, gone[-1])
        return unsent or _notify(destination, study, released)

    going = None if unsent else released
    # A signed report has replaced the opinions before it, and stays when their images go.
    replaced_up_to = max((f.revision for f in versions if f.revision < study.revision), default=0)
    recalled = [
        Edition.of(one, destination.research)
        for one in recalled_by(database, study, name)
        if not lacks(one.identity, destination)
        and (withdrawn or not signed or one.revision > replaced_up_to)
    ]
    recalled += [edition for edition in withdrawn if not lacks(edition.identity, destination)]
    if destination.kind == "fhir":
        held = observations_held(database, attempt, name, going)
        recalls = [
            fhir_withdrawal(withdrawal([e], study), held.get((e.revision, e.version), 0))
            for e in recalled
        ]
        post_fhir(destination, [*recalls, fhir_bundle(going)] if going else recalls)
    else:
        notices = _notices(study, going, recalled)
        store_releases(settings, database, destination, [*notices, going] if going else notices)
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
    return lacks(study.identity, destination)


def _brings_new_images(database: Database, study: StoredStudy, signed: Final) -> bool:
    with database.read() as connection:
        last_change = finals.images_revision(connection, study.id)
    return not signed.withdrawn_in and signed.new_images and last_change == study.revision


def _notify(
    destination: Destination,
    study: StoredStudy,
    release: Release | None,
    withdrawn: Final | None = None,
) -> Receipt:
    message = webhook_body(study, release, withdrawn)
    post_webhook(destination, Edition.of(study, destination.research), message)
    note = _scope_note(release) if release else None
    return Receipt("sent", note, message["data"]["withheld"])


def _scope_note(release: Release) -> str | None:
    """Why a site that has fitted a model gets no opinion all the same."""
    reasons = [f.message for f in release.quality if f.code == FindingCode.OUTSIDE_SCOPE]
    return f"{deliveries.OUTSIDE_SCOPE} {reasons[0]}" if reasons and release.withheld else None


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
