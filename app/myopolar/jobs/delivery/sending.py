"""One delivery: what this destination gets of a revision or of a signed version."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from myopolar.domain.errors import NotFoundError
from myopolar.domain.final import Final
from myopolar.domain.findings import FindingCode
from myopolar.domain.release import Edition, Release
from myopolar.domain.stored import StoredStudy
from myopolar.jobs.delivery.finals import deliver_final, standing_over
from myopolar.jobs.delivery.forms import Receipt, file_documents, lacks, post_webhook
from myopolar.jobs.delivery.holdings import Holding, holdings
from myopolar.jobs.delivery.releases import release_of, signed_release, why_too_old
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
        if study.imported:  # only a signature gets this far
            return Receipt("withheld", "The study was imported, and nothing of it is delivered.")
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
        recalls = studies.recalls(connection, study.id)
        versions = finals.of_study(connection, study.id)
        signed = standing_over(connection, study, by_patient=destination.kind != "webhook")
    released = release_of(database, study, destination.research)
    unsent = _why_unsent(study, released, destination, recalls.get(study.revision))
    unsent = _unless_old(settings, database, destination, study, unsent)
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

    with database.read() as connection:
        held = holdings(connection, study.id, name, destination)
    # A retry can follow its successor, and a chart takes whatever comes last for the newest.
    last = held[-1].edition.revision if held else 0
    if last > study.revision and not unsent and destination.kind != "dicom":
        unsent = Receipt("skipped", f"Revision {last} has replaced it.")
    going = None if unsent else released
    recalled = _recalled(study, held, recalls, versions, bool(signed))
    file_documents(settings, database, name, attempt, study, going, recalled)
    if unsent and recalled:
        return Receipt(
            "sent", f"Only the withdrawal of what it had. {unsent.detail}", unsent.withheld
        )
    return unsent or Receipt("sent", withheld=going.withheld if going else ())


def _recalled(
    study: StoredStudy,
    held: Sequence[Holding],
    recalls: Mapping[int, int],
    versions: Sequence[Final],
    signed: bool,
) -> list[Holding]:
    """The opinions that this revision recalls, and the signed versions that it withdraws."""
    gone = {final.version for final in versions if final.withdrawn_in == study.revision}
    withdrawn = [one for one in held if one.edition.version in gone]
    # A signed report has replaced the opinions before it, and stays when their images go.
    replaced_up_to = max((f.revision for f in versions if f.revision < study.revision), default=0)
    opinions = [
        one
        for one in held
        if not one.edition.version
        and recalls.get(one.edition.revision) == study.revision
        and (withdrawn or not signed or one.edition.revision > replaced_up_to)
    ]
    return [*opinions, *withdrawn]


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


def _unless_old(
    settings: Settings,
    database: Database,
    destination: Destination,
    study: StoredStudy,
    unsent: Receipt | None,
) -> Receipt | None:
    """An old study is withheld from the clinic, and says so beside any other reason."""
    files_results = not destination.research and destination.kind != "webhook"
    if not files_results or (unsent and unsent.status != "withheld"):
        return unsent
    if not (why := why_too_old(database, study, settings.old_after_days)):
        return unsent
    return replace(unsent, detail=f"{why} {unsent.detail}") if unsent else Receipt("withheld", why)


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
