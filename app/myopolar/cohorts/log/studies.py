"""A log's rows, gathered by the study that they are about."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from myopolar.cohorts.log.matching import Known, Matcher, NoStudyError
from myopolar.cohorts.log.meanings import DETAILS
from myopolar.cohorts.log.reader import Log, LogRow
from myopolar.cohorts.log.reads import LoggedRead, Said, logged_read
from myopolar.cohorts.rows import nested, reader_key
from myopolar.domain.acquisition import Phase
from myopolar.domain.errors import RefusedError
from myopolar.domain.patient import StudyIdentity
from myopolar.intake.errors import listing


class LoggedStudy(NamedTuple):
    """`parts` has the key of each study that was matched, with the phases that its rows state."""

    name: str
    place: str  # of its first row
    parts: dict[str, set[Phase | None]]
    identity: StudyIdentity  # what the log adds: not the ids, names and dates that it matched by
    site: str | None
    reads: list[LoggedRead]


class Unused(NamedTuple):
    """The rows of one study that cannot be used."""

    name: str
    why: Literal["refused", "no images"]
    reason: str


@dataclass(slots=True)
class MatchedLog:
    """Each row is part of one of `studies` or of `unused`."""

    studies: list[LoggedStudy] = field(default_factory=list)
    unused: list[Unused] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)  # sentences, as in `Log`
    claimed: set[str] = field(default_factory=set)  # every key that a row matched
    completed: dict[str, str] = field(default_factory=dict)  # ids that lacked their zeros


_Match = tuple[LogRow, Known | RefusedError]


def match_log(log: Log, known: Iterable[Known]) -> MatchedLog:
    """Rows are one study if they match one, or share a `study`. One bad row spoils its study."""
    matcher = Matcher(log, known)
    groups: dict[object, list[_Match]] = defaultdict(list)
    joined = {row.values.get("study") for row in log.rows}
    for row in log.rows:
        found: Known | RefusedError
        try:
            found = matcher.match(row)
        except RefusedError as refusal:
            found = refusal
        own = ("key", found.key) if isinstance(found, Known) else ("as written", _name(row))
        groups[_name(row) if _name(row) in joined else own].append((row, found))
    matched = MatchedLog(ignored=list(log.ignored), completed=matcher.completed)
    owners: dict[str, str] = {}
    for group in groups.values():
        name, ignored = _name(*group[0]), list[str]()
        keys = [found.key for _, found in group if isinstance(found, Known)]
        others = {owners.setdefault(key, name) for key in keys} - {name}
        try:
            if others:
                raise RefusedError(f"Its images are already those of {min(others)}. Keep one.")
            matched.studies.append(_study(name, group, ignored))
            matched.ignored += ignored
        except RefusedError as refusal:
            absent = isinstance(refusal, NoStudyError)
            matched.unused.append(Unused(name, "no images" if absent else "refused", str(refusal)))
    matched.claimed = set(owners)
    return matched


def _name(row: LogRow, found: object = None) -> str:
    matched = found.identity.accession if isinstance(found, Known) else None
    return row.values.get("study") or row.values.get("accession") or matched or row.place


def _study(name: str, group: list[_Match], ignored: list[str]) -> LoggedStudy:
    parts: dict[str, set[Phase | None]] = defaultdict(set)
    by_reader, day = defaultdict(list), None
    for row, found in group:
        if row.fault:
            raise RefusedError(row.fault)
        if isinstance(found, RefusedError):
            raise found
        parts[found.key].add(row.values.get("phase"))
        by_reader[reader_key(row.values.get("reader"))].append(row)
        day = day or found.identity.study_date or row.values.get("study_date")
    said = Said([row for row, _ in group])
    stated = {
        m: value for m in (*DETAILS, "patient") if m != "name" and (value := said(m)) is not None
    }
    fields = nested(stated)
    identity = StudyIdentity.model_validate(fields.get("identity", {}))
    reads = [logged_read(rows, day, ignored) for rows in by_reader.values()]
    return LoggedStudy(name, group[0][0].place, parts, identity, fields.get("site"), reads)


def check_imaged(study: LoggedStudy, imaged: set[Phase], ignored: list[str]) -> None:
    """Refuse a read of images that are missing, since its label would fall on the others."""
    whose = f"The study of {study.place}"
    stated = {phase for phases in study.parts.values() for phase in phases if phase}
    if missing := stated - imaged:
        raise RefusedError(
            f"{whose} has a {min(missing)} row and no such image. Add it, or correct the row."
        )
    if "stress" in imaged:  # a defect at rest shows at stress too
        return
    figures = [read.read.workstation for read in study.reads]
    if any(one.sss is not None or one.sds is not None for one in figures):
        raise RefusedError(
            f"{whose} has stress scores, and usable images of rest alone. Add the stress images, "
            "or leave those scores blank if it had none."
        )
    called = any(read.call == "abnormal" for read in study.reads)
    if called and not stated and all(one.srs is None for one in figures):
        ignored.append(
            f"That {study.place} has no stress images: its defect is taken to be at rest."
        )


def check_labelled(log: Log, matched: MatchedLog, used: Sequence[LoggedStudy]) -> None:
    """Refuse a log of which no label is left, with the first reasons."""
    if not any(read.has_a_label for study in used for read in study.reads):
        reasons = [*(entry.reason for entry in matched.unused), *matched.ignored]
        raise RefusedError(
            f"No label of {log.name} is left. "
            + (listing(reasons, "\n") if reasons else "Its labels are blank or undecided.")
        )
