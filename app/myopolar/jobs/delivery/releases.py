"""A stored result in the form in which it may leave the service."""

from collections.abc import Iterator, Sequence

from pydicom import Dataset
from sqlalchemy import Connection

from myopolar.domain.errors import NotFoundError
from myopolar.domain.final import Final
from myopolar.domain.final_release import final_edition, final_release
from myopolar.domain.release import Edition, Release, release
from myopolar.domain.stored import StoredStudy
from myopolar.domain.study_age import day_of, is_old
from myopolar.intake.archives import unpack
from myopolar.intake.dicom.header import read_header, text
from myopolar.intake.dicom.instance import acquisition_date
from myopolar.intake.file_types import file_type
from myopolar.store import finals, search, studies
from myopolar.store.database import Database

_UIDS = ("StudyInstanceUID", "SeriesInstanceUID", "SOPClassUID", "SOPInstanceUID")


def release_of(database: Database, study: StoredStudy, research: bool) -> Release | None:
    """The caller of this audits it. None for a revision that has no report."""
    with database.read() as connection:
        earlier = [search.one(connection, study.id, n) for n in range(1, study.revision)]
    released = filter(None, (release(revision, research) for revision in earlier if revision))
    return release(study, research, [r.edition for r in released if r.has_opinion])


def why_too_old(database: Database, study: StoredStudy, old_after_days: int) -> str | None:
    """Why an opinion must not reach a chart as a new result.

    The age is that at the analysis, so a destination that was down for long loses nothing.
    """
    acquired = map(acquisition_date, sources_of(database, study))
    day = day_of(acquired, study.identity.study_date, study.created_at)
    if not is_old(day, study.updated_at, old_after_days):
        return None
    return (
        f"It is an old study, acquired more than {old_after_days} days before this analysis "
        "(MYOPOLAR_OLD_AFTER_DAYS). A clinical destination gets only a signed report of it."
    )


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


def signed_release(database: Database, final: Final) -> Release:
    """The caller of this audits it."""
    with database.read() as connection:
        study = signed_revision(connection, final)
        earlier = [*_preliminaries(connection, final), *_earlier_finals(connection, final)]
    patient = study.identity.patient
    replaces = [edition for edition in earlier if not patient.is_not(edition.identity.patient)]
    return final_release(final, study, replaces)


def signed_revision(connection: Connection, final: Final) -> StoredStudy:
    """It holds the version's patient and measurements."""
    if (study := search.one(connection, final.study_id, final.revision)) is None:
        raise NotFoundError("The study has just been erased.")
    return study


def _preliminaries(connection: Connection, final: Final) -> Iterator[Edition]:
    """Those of either audience that could have gone before the first signature."""
    for number in range(1, final.revision + 1):
        study = search.one(connection, final.study_id, number)
        if study and study.kind == "perfusion" and study.updated_at <= final.first_signed_at:
            released = (release(study, research) for research in (True, False))
            yield from (one.edition for one in released if one and one.has_opinion)


def _earlier_finals(connection: Connection, final: Final) -> Sequence[Edition]:
    """Also those of another study, from before its images were paired into this one or parted."""
    others = finals.sharing_images(connection, final.study_id, final.revision)
    return [
        final_edition(one, signed_revision(connection, one))
        for one in (*others, *finals.of_study(connection, final.study_id))
        if one.signed_at < final.signed_at
    ]
