"""Finding stored studies, with SQL that stays fast over millions of them.

Lists run newest first. A planner therefore likes to walk back through the ids and test each study,
which is right for a common match and takes seconds for a rare or an old one.
"""

from collections.abc import Iterator, Sequence
from datetime import date

from sqlalchemy import (
    Column,
    ColumnElement,
    Connection,
    Select,
    bindparam,
    exists,
    func,
    or_,
    select,
)

from myopolar.domain.display import Display
from myopolar.domain.names import typed_words
from myopolar.domain.outcome import CLOSED
from myopolar.domain.stored import Page, StoredStudy, StudyFilter
from myopolar.store.reads import is_read
from myopolar.store.search_terms import matching
from myopolar.store.tables import revisions, search_terms, studies

_LATEST = revisions.c.revision == studies.c.revision
_SUMMARY = select(
    studies.c.id,
    revisions.c.kind,
    studies.c.owner,
    revisions.c.revision,
    studies.c.revision.label("latest_revision"),
    *revisions.c["status", "reason", "abnormal", "verdict"],
    studies.c.created_at,
    revisions.c.updated_at,
    revisions.c.identity.label("identity_json"),
    studies.c.paired_into,
).join_from(studies, revisions)
_WHOLE = _SUMMARY.add_columns(revisions.c.report.label("report_json"), revisions.c.plain_ids)
_BY_IDS = _WHOLE.where(studies.c.id.in_(bindparam("ids", expanding=True)), _LATEST)


def latest(connection: Connection, study_ids: Sequence[str]) -> list[StoredStudy | None]:
    """The latest revision of each study."""
    found = {
        row.id: StoredStudy(**row._mapping)
        for row in connection.execute(_BY_IDS, {"ids": study_ids})
    }
    return [found.get(study_id) for study_id in study_ids]


def one(connection: Connection, study_id: str, revision: int | None = None) -> StoredStudy | None:
    """One revision of a study, by default the latest."""
    if revision is None:
        return latest(connection, [study_id])[0]
    query = _WHOLE.where(studies.c.id == study_id, revisions.c.revision == revision)
    row = connection.execute(query).first()
    return StoredStudy(**row._mapping) if row else None


def display(connection: Connection, study_id: str, revision: int) -> Display | None:
    """The images kept beside a revision's report."""
    stored = connection.scalar(
        select(revisions.c.display).where(
            revisions.c.study_id == study_id, revisions.c.revision == revision
        )
    )
    return Display.model_validate_json(stored) if stored else None


def page(
    connection: Connection, wanted: StudyFilter, owner: str | None, blinded_reader: str | None
) -> Page:
    """Matching studies without their reports.

    For a blinded reader, "read" means read by them, and a finding matches only what they read.
    """
    read = is_read(blinded_reader)
    query = _SUMMARY.add_columns(read.label("read")).where(
        _LATEST, *_conditions(connection, wanted)
    )
    if owner:
        query = query.where(studies.c.owner == owner)
    if wanted.unread:
        query = query.where(~read, revisions.c.status.not_in(sorted(CLOSED)))
    if wanted.finding and blinded_reader:
        query = query.where(read)
    # Ordering by the filtered table's own copy of the id lets its index give the order.
    study_id = revisions.c.study_id if wanted.status or wanted.finding else studies.c.id
    rows = connection.execute(query.order_by(study_id.desc()).limit(wanted.limit + 1)).all()
    items = [StoredStudy(**row._mapping) for row in rows[: wanted.limit]]
    return Page(items, items[-1].id if len(rows) > wanted.limit else None)


Condition = ColumnElement[bool]

_FEW = 3000  # matches that are quicker to sort than to come across
_MOST_WORDS = 8


def _conditions(connection: Connection, wanted: StudyFilter) -> Iterator[Condition]:
    """For a query that joins studies to their latest revisions."""
    for column, value in (
        (studies.c.patient_issuer, wanted.issuer),
        (revisions.c.status, wanted.status),
        (revisions.c.verdict, wanted.finding),
    ):
        if value is not None:
            yield column == value
    # A pair is one study. What shows no heart is found only by asking for it, or for its patient.
    if wanted.status != "paired":
        yield studies.c.paired_into.is_(None)
    if not (wanted.status or wanted.patient or wanted.accession or wanted.search):
        yield revisions.c.status != "ignored"

    tests, candidates = _tests_and_candidates(wanted)
    yield from (test.is_(True) for test in tests)  # wrapped, so no planner sorts many matches
    narrowed = next((some for some in candidates if _are_few(connection, some)), None)
    if narrowed is not None:
        yield studies.c.id.in_(narrowed)
    last_day = wanted.date_to if narrowed is None else None
    newest = last_day and _newest_until(connection, last_day)
    # Planners carry equality across a join, but not a bound.
    for study_id in (studies.c.id, revisions.c.study_id):
        if wanted.cursor:
            yield study_id < wanted.cursor
        if newest:
            yield study_id <= newest


def _tests_and_candidates(wanted: StudyFilter) -> tuple[list[Condition], list[Select[str]]]:
    """What each study must pass, and lists of ids that each hold every study that does."""
    indexed = list(_indexed(wanted))
    tests = [condition for _, condition in indexed]
    candidates = [select(study_id).where(test).correlate(None) for study_id, test in indexed]
    if search := wanted.search:
        words = sorted(set(typed_words(search)), key=len, reverse=True)[:_MOST_WORDS] or [""]
        tests += [_has_term(studies.c.id, search, word) for word in words]
        candidates = _found_by(search, words) + candidates
    return tests, candidates


def _indexed(wanted: StudyFilter) -> Iterator[tuple[Column[str], Condition]]:
    """The conditions that an index answers, rarest first, each with its table's study id."""
    s = studies.c
    if wanted.accession is not None:
        yield s.id, or_(s.accession == wanted.accession, s.other_accession == wanted.accession)
    if wanted.patient is not None:
        yield s.id, s.patient_id == wanted.patient
    if wanted.updated_since:
        yield revisions.c.study_id, revisions.c.updated_at >= wanted.updated_since
    if wanted.date_from or wanted.date_to:
        yield s.id, s.day.between(wanted.date_from or date.min, wanted.date_to or date.max)


def _has_term(study_id: ColumnElement[str], search: str, word: str) -> Condition:
    terms = search_terms.alias()
    return exists().where(terms.c.study_id == study_id, matching(terms, search, word))


def _found_by(search: str, words: Sequence[str]) -> list[Select[str]]:
    """The studies with each word, and then with all: two common names can make a rare one."""
    study_id = search_terms.c.study_id
    each = [select(study_id).where(matching(search_terms, search, word)) for word in words]
    others = [_has_term(study_id, search, word) for word in words[1:]]
    return [*each, each[0].where(*others)] if others else each


def _are_few(connection: Connection, matches: Select[str]) -> bool:
    some = matches.limit(_FEW).subquery()
    return connection.execute(select(func.count()).select_from(some)).scalar_one() < _FEW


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
