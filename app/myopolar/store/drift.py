"""Running totals by month and camera, so that showing drift reads no study.

    a study changes ─mark─▶ drift_marks ─record─▶ drift_entries, drift_totals

Marks are only ever added by those who change a study, so that they wait for no lock.
A total is always the sum of its group's entries.
"""

import secrets
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import date
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import Connection, Executable, Row, case, func, select

from myopolar.domain.drift import OTHERS, Counts, Entry, Group
from myopolar.domain.outcome import ENDED, Status
from myopolar.domain.patient import Origin
from myopolar.domain.report import Verdict
from myopolar.imaging import typical_map
from myopolar.imaging.typical_map import Typical
from myopolar.store import bulk, incoming_studies
from myopolar.store.tables import (
    deliveries,
    drift_entries,
    drift_marks,
    drift_totals,
    revisions,
    studies,
)

_m, _e, _t, _r = drift_marks.c, drift_entries.c, drift_totals.c, revisions.c


class Mark(NamedTuple):
    """One change to a study that has not been counted yet."""

    study_id: str
    token: int


class Analysed(NamedTuple):
    """The last revision of a perfusion study that has ended."""

    study_id: str
    revision: int
    status: Status
    verdict: Verdict | None
    day: date
    imported: bool
    bundle_sha256: str | None
    identity_json: str
    report_json: bytes | None
    has_volumes: bool
    deliveries: int
    withheld: int


class Total(NamedTuple):
    """One camera's studies in one month."""

    month: date
    camera_name: str
    counts: Counts
    typical: Typical | None


def mark(connection: Connection, study_ids: Collection[str]) -> None:
    """Have these studies counted afresh."""
    bulk.write(connection, marking(study_ids))


def marking(study_ids: Collection[str]) -> bulk.Rows:
    """The rows that `mark` adds."""
    rows = [{"study_id": study_id, "token": secrets.randbits(63)} for study_id in study_ids]
    return bulk.Rows(drift_marks, rows)


def marks(connection: Connection, most: int) -> list[Mark]:
    """Every mark of the newest studies that have any."""
    newest = select(_m.study_id).order_by(_m.study_id.desc()).limit(most).subquery()
    oldest_of_them = select(func.min(newest.c.study_id)).scalar_subquery()
    query = select(_m.study_id, _m.token).where(_m.study_id >= oldest_of_them)
    return [Mark(*row) for row in connection.execute(query)]


def backlog(connection: Connection) -> int:
    """How many changes wait to be counted. After an upgrade, each stored study is one."""
    return connection.execute(select(func.count()).select_from(drift_marks)).scalar_one()


def analysed(connection: Connection, study_ids: Collection[str]) -> list[Analysed]:
    """An analysis counts until the next has ended."""
    found = connection.execute(_analysed(connection.dialect.name), bulk.listed(study_ids))
    return [Analysed(*row) for row in found.all()]


@cache
def _analysed(dialect: str) -> Executable:
    ended, d = revisions.alias(), deliveries.c
    last = select(func.max(ended.c.revision)).where(
        ended.c.study_id == studies.c.id,
        ended.c.status.concat("").in_(sorted(ENDED)),  # not by the index on status
    )
    opinions = select(func.count()).where(d.revision_id == _r.id, d.final_version == 0)
    return (
        select(*_r["study_id", "revision", "status", "verdict"], *studies.c["day", "imported"])
        .add_columns(*_r["bundle_sha256", "identity", "report"], _r.display.is_not(None))
        .add_columns(
            opinions.where(d.status.concat("").in_(("sent", "withheld"))).scalar_subquery(),
            opinions.where(d.status.concat("") == "withheld").scalar_subquery(),
        )
        .join_from(studies, revisions)
        .where(bulk.among(dialect, studies.c.id), _r.revision == last.scalar_subquery())
        .where(_r.kind == "perfusion", studies.c.paired_into.is_(None))
    )


def record(connection: Connection, seen: Sequence[Mark], entries: Mapping[str, Entry]) -> bool:
    """Replace the marked studies' entries by these, which were made after the marks were read.

    False if another worker or an erasure came first. Whatever is left is then still marked.
    """
    incoming_studies.lock(connection)  # which erasure takes too
    study_ids = {mark.study_id for mark in seen}
    dialect = connection.dialect.name
    # Not `bulk.among`: PostgreSQL mostly takes this table for empty, and would scan it in a join.
    own = _m.study_id.in_(study_ids)
    standing = connection.execute(select(_m.study_id, _m.token).where(own))
    if not set(seen) <= {Mark(*row) for row in standing}:
        return False
    # Tokens are random, so any match is a mark that was seen. Wrapped, the test is a look-up in a
    # set. Bare, it is a join, for which PostgreSQL reads the whole list again for each study.
    unmark = drift_marks.delete().where(own, bulk.among(dialect, _m.token, "tokens").is_(True))
    connection.execute(unmark, bulk.listed((mark.token for mark in seen), "tokens"))
    there = select(studies.c.id).where(bulk.among(dialect, studies.c.id))
    stored = connection.scalars(there, bulk.listed(entries)).all()
    _replace(connection, study_ids, {study_id: entries[study_id] for study_id in stored})
    return True


def forget(connection: Connection, study_ids: Collection[str]) -> None:
    """Take studies out of the totals at once. The caller holds the lock of `incoming_studies`."""
    connection.execute(drift_marks.delete().where(_m.study_id.in_(study_ids)))
    _replace(connection, study_ids, {})


def months(connection: Connection, origin: Origin, until: date, most: int) -> list[date]:
    """The last months that have studies, newest first."""
    query = select(_t.month).distinct().where(_t.origin == origin, _t.month <= until)
    return list(connection.scalars(query.order_by(_t.month.desc()).limit(most)))


def totals(
    connection: Connection, origin: Origin, first: date, last: date, cameras: int, least: int = 1
) -> list[Total]:
    """By camera, busiest first, then newest first.

    Those past so many `cameras`, and those with less than the `least` studies, are pooled.
    """
    within = _t.origin == origin, _t.month.between(first, last)
    busiest = select(_t.camera, func.min(_t.camera_name)).where(*within).group_by(_t.camera)
    count = func.sum(_t.studies)
    busiest = busiest.having(count >= least).order_by(count.desc(), _t.camera).limit(cameras)
    names = {row[0]: row[1] for row in connection.execute(busiest)}
    named = select(*(column for column in _t if column is not _t.histograms)).where(*within)
    rank = case({camera: place for place, camera in enumerate(names)} or {"": 0}, value=_t.camera)
    found = [
        Total(row.month, names[row.camera], _counts(row), _typical(row))
        for row in connection.execute(
            named.where(_t.camera.in_(names)).order_by(rank, _t.month.desc())
        )
    ]
    rest = select(_t.month, *(func.sum(_t[name]).label(name) for name in Counts._fields))
    rest = rest.where(*within, _t.camera.not_in(names)).group_by(_t.month).order_by(_t.month.desc())
    return found + [Total(r.month, OTHERS, _counts(r), None) for r in connection.execute(rest)]


def _replace(connection: Connection, study_ids: Collection[str], new: Mapping[str, Entry]) -> None:
    changes: defaultdict[Group, tuple[list[Entry], list[Entry]]] = defaultdict(lambda: ([], []))
    old = drift_entries.delete().where(bulk.among(connection.dialect.name, _e.study_id))
    for row in connection.execute(old.returning(drift_entries), bulk.listed(study_ids)).all():
        group = Group(row.origin, row.month, row.camera)
        changes[group][0].append(Entry(group, "", _counts(row), row.departure))
    for entry in new.values():
        changes[entry.group][1].append(entry)
    rows = [
        {"study_id": study_id, "departure": e.departure} | e.group._asdict() | e.counts._asdict()
        for study_id, e in new.items()
    ]
    bulk.write(connection, bulk.Rows(drift_entries, rows))
    for group, (gone, come) in changes.items():
        _retotal(connection, group, gone, come)


def _retotal(
    connection: Connection, group: Group, gone: Sequence[Entry], come: Sequence[Entry]
) -> None:
    own = drift_totals.delete().filter_by(**group._asdict()).returning(drift_totals)
    before = connection.execute(own).first()
    added = [_counts(before) if before else Counts(), *(entry.counts for entry in come)]
    change = np.sum(added, axis=0) - np.sum([Counts(), *(entry.counts for entry in gone)], axis=0)
    if not (counts := Counts(*change.tolist())).studies:
        return
    fewer, more = ([e.departure for e in entries if e.departure] for entries in (gone, come))
    histograms = typical_map.histograms(more) - typical_map.histograms(fewer)
    if before:
        histograms += np.frombuffer(before.histograms, "<i4").reshape(histograms.shape)
    row = group._asdict() | counts._asdict() | {"camera_name": (before or come[0]).camera_name}
    if typical := typical_map.typical(histograms):
        row |= {
            "segments": typical.segments.astype("<f8").tobytes(),
            "by_chance": typical.by_chance,
        }
    row["histograms"] = histograms.astype("<i4").tobytes()
    connection.execute(drift_totals.insert(), row)


def _counts(row: Row[*tuple[Any, ...]]) -> Counts:
    return Counts(*(getattr(row, name) for name in Counts._fields))


def _typical(row: Row[*tuple[Any, ...]]) -> Typical | None:
    return Typical(np.frombuffer(row.segments, "<f8"), row.by_chance) if row.segments else None
