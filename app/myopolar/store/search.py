"""Finding stored studies, with SQL that stays fast over millions of them.

Lists run newest first. A planner therefore likes to walk back through the ids and test each study,
which is right for a common match and takes seconds for a rare or an old one.
"""

from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from functools import cache
from typing import Any

from sqlalchemy import (
    ColumnElement,
    CompoundSelect,
    Connection,
    Executable,
    Row,
    Select,
    and_,
    exists,
    func,
    intersect,
    or_,
    select,
    union_all,
)

from myopolar.domain.display import Display
from myopolar.domain.names import typed_words
from myopolar.domain.outcome import CLOSED
from myopolar.domain.report import Verdict
from myopolar.domain.stored import Page, StoredStudy, StudyFilter
from myopolar.store import bulk
from myopolar.store.finals import IN_FORCE, outdated
from myopolar.store.reads import few_studies_of, is_read
from myopolar.store.search_terms import begins, is_code
from myopolar.store.tables import finals, revisions, search_terms, studies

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
    *studies.c["paired_into", "imported"],
).join_from(studies, revisions)
_WHOLE = _SUMMARY.add_columns(revisions.c.report.label("report_json"), revisions.c.plain_ids)
# The physician has the last word, and the model's counts where no signed report is in force.
_SIGNED_VERDICT = select(finals.c.verdict).where(finals.c.study_id == studies.c.id, IN_FORCE)
_VERDICT = func.coalesce(_SIGNED_VERDICT.scalar_subquery(), revisions.c.verdict)
_SIGN_AGAIN = and_(studies.c.id.in_(outdated()), revisions.c.status.not_in(sorted(CLOSED)))


def latest(connection: Connection, study_ids: Sequence[str]) -> list[StoredStudy | None]:
    """The latest revision of each study."""
    rows = connection.execute(_by_ids(connection.dialect.name), bulk.listed(study_ids))
    names = list(rows.keys())
    found = {row.id: StoredStudy(**dict(zip(names, row, strict=True))) for row in rows.all()}
    return [found.get(study_id) for study_id in study_ids]


@cache
def _by_ids(dialect: str) -> Executable:
    return _WHOLE.where(bulk.among(dialect, studies.c.id), _LATEST)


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
    conditions, narrowed, newest = _conditions(connection, wanted)
    query = _SUMMARY.add_columns(read.label("read")).where(_LATEST, *conditions)
    for study_id in (studies.c.id, revisions.c.study_id):
        query = query.where(*_bounds(study_id, wanted.cursor, newest))
    if owner:
        query = query.where(studies.c.owner == owner)
    if wanted.unread:
        query = query.where(~read, ~studies.c.imported, revisions.c.status.not_in(sorted(CLOSED)))
    if wanted.sign_again:
        query = query.where(_SIGN_AGAIN)
    if wanted.finding and blinded_reader:
        query = query.where(read)
    if not narrowed and (few := _few_with_finding(connection, wanted, blinded_reader)) is not None:
        query, narrowed = query.where(studies.c.id.in_(few)), True
    query = query.limit(wanted.limit + 1)
    narrowed = narrowed or wanted.sign_again or wanted.status not in (None, "done")
    if wanted.finding and not narrowed:
        rows = _with_verdict(connection, query, wanted.finding, wanted, newest)
    else:
        if wanted.finding:
            query = query.where(_VERDICT.in_([wanted.finding]))
        # Ordering by the filtered table's own copy of the id lets its index give the order.
        study_id = revisions.c.study_id if wanted.status else studies.c.id
        rows = connection.execute(query.order_by(study_id.desc())).all()
    items = [StoredStudy(**row._mapping) for row in rows[: wanted.limit]]
    return Page(items, items[-1].id if len(rows) > wanted.limit else None)


def count_to_sign_again(connection: Connection, owner: str | None) -> int:
    """How many studies `sign_again` lists."""
    query = select(func.count()).join_from(studies, revisions).where(_LATEST, _SIGN_AGAIN)
    query = query.where(studies.c.paired_into.is_(None))
    return connection.scalar(query.where(studies.c.owner == owner) if owner else query) or 0


def _few_with_finding(
    connection: Connection, wanted: StudyFilter, blinded_reader: str | None
) -> Sequence[str] | None:
    """The only studies that could have the wanted finding, if indexes alone show them to be few."""
    if wanted.finding and wanted.status not in (None, "done"):  # so it can only be a signed one
        r, f = revisions.c, finals.c
        signed = exists().where(f.verdict == wanted.finding, f.study_id == r.study_id)
        ids = select(r.study_id).where(r.status == wanted.status, signed).limit(_FEW)
        if len(found := connection.scalars(ids).all()) < _FEW:
            return found
    return few_studies_of(connection, blinded_reader) if wanted.finding and blinded_reader else None


def _with_verdict(
    connection: Connection,
    query: Select[*tuple[Any, ...]],
    verdict: Verdict,
    wanted: StudyFilter,
    newest: str | None,
) -> Sequence[Row[*tuple[Any, ...]]]:
    """As filtering by `_VERDICT`, but through the index of each of its two parts."""
    signed = query.join(finals, finals.c.study_id == studies.c.id)
    signed = signed.where(finals.c.verdict == verdict, IN_FORCE)
    signed = signed.where(*_bounds(finals.c.study_id, wanted.cursor, newest))
    signed = signed.order_by(finals.c.study_id.desc())
    rows = () if wanted.unread else connection.execute(signed).all()  # a signature is a read
    unsigned = query.where(revisions.c.verdict == verdict, ~_SIGNED_VERDICT.exists())
    if len(rows) > wanted.limit:  # or a site that signs everything would be searched to its start
        unsigned = unsigned.where(revisions.c.study_id > rows[-1].id)
    more = connection.execute(unsigned.order_by(revisions.c.study_id.desc()))
    # A study that is signed between the two queries can be in both.
    return sorted(
        {row.id: row for row in (*more, *rows)}.values(), key=lambda r: r.id, reverse=True
    )


Condition = ColumnElement[bool]
Ids = Select[str] | CompoundSelect[str]

_FEW = 3000  # matches that are quicker to sort than to come across
_MOST_WORDS = 8


def _conditions(
    connection: Connection, wanted: StudyFilter
) -> tuple[list[Condition], bool, str | None]:
    """For studies joined to their latest revisions. Also whether few match, and the highest id."""
    equal = (studies.c.patient_issuer, wanted.issuer), (revisions.c.status, wanted.status)
    found = [column == value for column, value in equal if value is not None]
    # A pair is one study. What shows no heart is found only by asking for it, or for its patient.
    if wanted.status != "paired":
        found.append(studies.c.paired_into.is_(None))
    if not (wanted.status or wanted.patient or wanted.accession or wanted.search):
        found.append(revisions.c.status != "ignored")

    narrowed = False
    if wanted.search:
        condition, narrowed = _searching(connection, wanted.search)
        found.append(condition)
    for condition, matches in _indexed(wanted):
        found.append(condition.is_(True))  # wrapped, or a planner sorts a great many matches
        if not narrowed and (narrowed := _are_few(connection, matches)):
            found.append(studies.c.id.in_(matches))
    last_day = None if narrowed else wanted.date_to
    return found, narrowed, _newest_until(connection, last_day) if last_day else None


def _bounds(
    study_id: ColumnElement[str], cursor: str | None, newest: str | None
) -> Iterator[Condition]:
    """Planners carry equality across a join, but not a bound."""
    if cursor:
        yield study_id < cursor
    if newest:
        yield study_id <= newest


def _indexed(wanted: StudyFilter) -> Iterator[tuple[Condition, Ids]]:
    """The conditions that an index answers, rarest first, each with the ids that it finds."""
    s = studies.c

    def own(condition: Condition) -> tuple[Condition, Ids]:
        return condition, select(s.id).where(condition).correlate(None)

    if wanted.accession is not None:
        yield own(or_(s.accession == wanted.accession, s.other_accession == wanted.accession))
    if wanted.patient is not None:
        yield own(s.patient_id == wanted.patient)
    if since := wanted.updated_since:
        analysed, f = revisions.c.updated_at >= since, finals.alias().c
        signed = select(f.study_id).where(f.signed_at >= since)
        either = union_all(select(revisions.c.study_id).where(analysed).correlate(None), signed)
        yield analysed | signed.where(f.study_id == s.id).exists(), either
    if wanted.date_from or wanted.date_to:
        yield own(s.day.between(wanted.date_from or date.min, wanted.date_to or date.max))


def _searching(connection: Connection, search: str) -> tuple[Condition, bool]:
    """The condition, and whether it leads straight to few studies."""
    words = sorted(set(typed_words(search)), key=len, reverse=True)[:_MOST_WORDS]
    own, other = search_terms.alias(), search_terms.alias()

    def has_all(study_id: ColumnElement[str], wanted: Iterable[str]) -> list[Condition]:
        return [exists().where(other.c.study_id == study_id, begins(other, w)) for w in wanted]

    each = {word: select(own.c.study_id).where(begins(own, word)) for word in words}
    leading = next(([word] for word in words if _are_few(connection, each[word])), [])
    # Two common names can make a rare one. Initials seldom do, and there are a great many of each.
    long = [word for word in words if len(word) > 2]
    if not leading and len(long) > 1:
        leading = long if _are_few(connection, _in_all([each[word] for word in long])) else []
    if leading or not words:
        found = [select(own.c.study_id).where(is_code(own, search))]
        if leading:
            some = _in_all([each[word] for word in leading])
            others = has_all(some.selected_columns[0], set(words) - set(leading))
            found.append(some.where(*(test.is_(True) for test in others)))
        return studies.c.id.in_(union_all(*found)), True
    coded = exists().where(other.c.study_id == studies.c.id, is_code(other, search))
    return or_(and_(*has_all(studies.c.id, words)), coded).is_(True), False


def _in_all(lists: Sequence[Select[str]]) -> Select[str]:
    return select(intersect(*lists).subquery().c.study_id) if len(lists) > 1 else lists[0]


def _are_few(connection: Connection, matches: Ids) -> bool:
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
