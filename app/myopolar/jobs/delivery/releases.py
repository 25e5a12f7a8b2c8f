"""A stored result in the form in which it may leave the service."""

from pydicom import Dataset

from myopolar.domain.release import Release, release
from myopolar.domain.stored import StoredStudy
from myopolar.intake.archives import unpack
from myopolar.intake.dicom.header import read_header, text
from myopolar.intake.file_types import file_type
from myopolar.store import deliveries, search, studies
from myopolar.store.database import Database

_UIDS = ("StudyInstanceUID", "SeriesInstanceUID", "SOPClassUID", "SOPInstanceUID")


def release_of(database: Database, study: StoredStudy, research: bool) -> Release | None:
    """The caller of this audits it. None for a revision that has no report."""
    with database.read() as connection:
        earlier = [search.one(connection, study.id, n) for n in range(1, study.revision)]
    released = filter(None, (release(revision, research) for revision in earlier if revision))
    return release(study, research, [r.edition for r in released if r.has_opinion])


def recalled_by(database: Database, study: StoredStudy, name: str) -> list[StoredStudy]:
    """The reports that this revision recalls and that the destination may hold, oldest first."""
    with database.read() as connection:
        recalls = studies.recalls(connection, study.id)
        earlier = [
            search.one(connection, study.id, delivery.revision)
            for delivery in reversed(deliveries.of_study(connection, study.id))
            if (delivery.destination, recalls.get(delivery.revision)) == (name, study.revision)
            # One that was skipped in the end may have arrived in an attempt whose answer was lost.
            and (delivery.status in ("sent", "failed") or delivery.attempts > 1)
        ]
    # One that is `withdrawn` itself had its report erased with its images.
    return [one for one in earlier if one and one.status in ("done", "withdrawn")]


def sources_of(database: Database, study: StoredStudy) -> list[Dataset]:
    """The headers of the instances that the report used.

    There are none if the request renamed the patient or the study, lest they give away a pseudonym.
    """
    with database.read() as connection:
        report = (whole := search.one(connection, study.id, study.revision)) and whole.report
        used = {series.series_uid for series in report.series if series.used} if report else set()
        files = studies.uploads_of(connection, study.id, study.revision) if any(used) else ()
    headers = [
        read_header(member).dataset for member in unpack(files) if file_type(member) == "dicom"
    ]
    sources = [
        header
        for header in headers
        if text(header, "SeriesInstanceUID") in used and all(text(header, uid) for uid in _UIDS)
    ]
    filed_under = study.identity.study_uid, study.identity.patient.id or ""
    claims = {(text(source, "StudyInstanceUID"), text(source, "PatientID")) for source in sources}
    return sources if filed_under in claims else []
