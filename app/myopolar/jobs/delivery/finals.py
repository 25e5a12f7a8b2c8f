"""Signed reports on their way out, and what they keep from going."""

from sqlalchemy import Connection

from myopolar.domain.errors import NotFoundError
from myopolar.domain.final import Final
from myopolar.domain.stored import StoredStudy
from myopolar.jobs.delivery.forms import Receipt, file_documents, lacks, post_webhook
from myopolar.jobs.delivery.releases import signed_release
from myopolar.reports.webhook import signed_body
from myopolar.settings import Settings
from myopolar.store import deliveries, finals
from myopolar.store.database import Database
from myopolar.store.deliveries import Attempt


def deliver_final(
    settings: Settings, database: Database, name: str, attempt: Attempt, study: StoredStudy
) -> Receipt:
    """`study` is the revision that was signed."""
    destination = settings.destinations[name]
    with database.read() as connection:
        if not (versions := finals.of_study(connection, study.id)):
            raise NotFoundError
        final = versions[attempt.final_version - 1]
        if why := _why_unsent(connection, final, name):
            return Receipt("skipped", why)
    release = signed_release(database, final.as_signed)
    if destination.kind == "webhook":
        post_webhook(destination, release.edition, signed_body(release))
    elif lacking := lacks(study.identity, destination):
        return lacking
    else:
        file_documents(settings, database, name, attempt, study, release)
    return Receipt("sent")


def standing_over(connection: Connection, study: StoredStudy, by_patient: bool) -> Final | None:
    """The signed report that an opinion on this revision must not follow, if there is one.

    Where results are filed `by_patient` and not by our ids, it may be another study's.
    """
    others = []
    if by_patient:
        others += finals.sharing_images(connection, study.id, study.revision)
        others += finals.filed_with(connection, study)
    standing = [f for f in others if not f.withdrawn_in]
    own = finals.of_study(connection, study.id)
    standing += [f for f in own if not f.withdrawn_in or f.withdrawn_in > study.revision]
    return standing[-1] if standing else None


def _why_unsent(connection: Connection, final: Final, name: str) -> str | None:
    """Versions go in order, but one can be asked for again after its successor has gone."""
    if final.withdrawn_in:
        return f"Revision {final.withdrawn_in} withdrew the signed report."
    if final.impression is None:
        return "The signed report was erased with its images."
    for later in deliveries.of_study(connection, final.study_id):
        if (
            later.destination == name
            and later.attempts
            and (later.final_version or 0) > final.version
        ):
            return f"Version {later.final_version} has replaced it."
    return None
