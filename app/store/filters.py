"""A `StudyFilter` as SQL that stays fast over millions of studies.

Lists run newest first. A planner therefore likes to walk back through the ids and test each study,
which is right for a common match and takes seconds for a rare or an old one.
"""

from collections.abc import Iterator
from datetime import date

from sqlalchemy import Column, ColumnElement, Connection, func, or_, select

from app.domain.stored import StudyFilter
from app.store.studies import name_key
from app.store.tables import revisions, studies

Condition = ColumnElement[bool]

_FEW = 3000  # matches that are quicker to sort than to come across


def conditions(connection: Connection, wanted: StudyFilter) -> Iterator[Condition]:
    """For a query that joins studies to their latest revisions."""
    for column, value in (
        (studies.c.patient_issuer, wanted.issuer),
        (revisions.c.status, wanted.status),
        (revisions.c.abnormal, wanted.finding and wanted.finding == "abnormal"),
    ):
        if value is not None:
            yield column == value
    narrowed = False
    for study_id, condition in _indexed(wanted):
        yield condition.is_(True)  # wrapped, so that no planner sorts a great many matches
        matches = select(study_id).where(condition).correlate(None)
        some = matches.limit(_FEW).subquery()
        if (
            not narrowed
            and connection.execute(select(func.count()).select_from(some)).one()[0] < _FEW
        ):
            narrowed = True
            yield studies.c.id.in_(matches)
    newest = _newest_until(connection, wanted.date_to) if wanted.date_to and not narrowed else None
    # Planners carry equality across a join, but not a bound.
    for study_id in (studies.c.id, revisions.c.study_id):
        if wanted.cursor:
            yield study_id < wanted.cursor
        if newest:
            yield study_id <= newest


def _indexed(wanted: StudyFilter) -> Iterator[tuple[Column[str], Condition]]:
    """The conditions that an index answers, rarest first, each with its table's study id."""
    s = studies.c
    if wanted.accession is not None:
        yield s.id, s.accession == wanted.accession
    if wanted.patient is not None:
        yield s.id, s.patient_id == wanted.patient
    if wanted.search:
        codes, name = [wanted.search, wanted.search.upper()], name_key(wanted.search)
        begins = (s.patient_name >= name) & (s.patient_name < name + "\U0010ffff")
        yield s.id, or_(s.patient_id.in_(codes), s.accession.in_(codes), begins)
    if wanted.updated_since:
        yield revisions.c.study_id, revisions.c.updated_at >= wanted.updated_since
    if wanted.date_from or wanted.date_to:
        yield s.id, s.day.between(wanted.date_from or date.min, wanted.date_to or date.max)


def _newest_until(connection: Connection, last_day: date) -> str | None:
    """The highest id on or before a day, found with two index probes for each day."""
    s = studies.c
    days = select(select(func.max(s.day)).where(s.day <= last_day).label("day")).cte(recursive=True)
    day_before = select(func.max(s.day)).where(s.day < days.c.day).scalar_subquery()
    days = days.union_all(select(day_before).where(days.c.day.is_not(None)))
    newest = select(s.id).where(s.day >= days.c.day, s.day <= days.c.day)
    newest = newest.order_by(s.day.desc(), s.id.desc()).limit(1)
    found: str | None = connection.scalar(
        select(func.max(newest.scalar_subquery())).select_from(days)
    )
    return found
