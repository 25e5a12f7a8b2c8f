"""Loading a lab's log as reads. Its readers are names in a sheet, and never callers."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Final, Literal

import orjson
from sqlalchemy import Connection

from myopolar.cohorts.log.matching import Known, without_zeros
from myopolar.cohorts.log.reader import Log
from myopolar.cohorts.log.reads import LoggedRead
from myopolar.cohorts.log.studies import (
    LoggedStudy,
    MatchedLog,
    Unused,
    check_imaged,
    check_labelled,
    match_log,
)
from myopolar.cohorts.rows import reader_key
from myopolar.domain.acquisition import Phase
from myopolar.domain.anatomy import VESSELS
from myopolar.domain.caller import Caller
from myopolar.domain.errors import RefusedError
from myopolar.domain.outcome import CLOSED, ENDED
from myopolar.domain.patient import Patient
from myopolar.domain.read import (
    LOG_READER,
    SUM_NAMES,
    Angiography,
    Logged,
    PhaseRead,
    RecordedPerfusion,
    RecordedRead,
)
from myopolar.domain.scores import ABNORMAL_SUMMED_SCORE
from myopolar.service.access import authorize
from myopolar.store import audit, logged_reads, reads, studies
from myopolar.store.columns import now
from myopolar.store.database import Database

Fate = Literal["loaded", "loaded before"]

READ_WITHIN: Final = timedelta(days=14)  # of its study, since a log does not say when
_NOT_STORED = ("bmi", "known_cad", "site", "origin")
_STILL_LOADED = (
    "A read that was loaded before still stands on that study: if it is wrong, run "
    "`myopolar reads unload` and load your logs again."
)


@dataclass(slots=True)
class Loading:
    """What became of a log. `reads` counts one for each reader of each study."""

    matched: MatchedLog
    reads: Counter[Fate] = field(default_factory=Counter)
    opinion_shown: int = 0  # of the reads that were loaded


def load_log(
    database: Database, caller: Caller, log: Log, *, blinded: bool = False, dry_run: bool = False
) -> Loading:
    """Each study is committed by itself, so a load that was cut short can simply be repeated."""
    authorize(caller, "administer")
    numbers = (row.values.get(name) for row in log.rows for name in ("accession", "patient"))
    wanted = {without_zeros(number) for number in numbers if number}
    with database.read() as connection:
        known = [*logged_reads.candidates(connection, lambda n: without_zeros(n) in wanted)]
    patients = defaultdict(list)
    for study_id, identity in known:
        patients[study_id].append(identity.patient)
    loading = Loading(matched := match_log(log, map(Known._make, known)))
    unstored = {row.headings[m] for row in log.rows for m in _NOT_STORED if m in row.values}
    matched.ignored += [f"The column `{h}`, as a read does not hold it." for h in sorted(unstored)]
    _warn_of_earlier_loads(database, matched.unused, known)
    check_labelled(log, matched, matched.studies)
    used = []
    for study in matched.studies:
        try:
            with database.write() as connection:
                study_id, revision = _held(connection, study, patients)
                if imaged := _imaged(connection, study_id):
                    check_imaged(study, imaged, matched.ignored)
                seen = not blinded and logged_reads.opinion_was_out(
                    connection, study_id, READ_WITHIN
                )
                record = reads.of_study(connection, study_id)
                entries = [_entry(read, revision, seen) for read in study.reads]
                for entry in entries:
                    if entry.logged and not entry.perfusion:
                        matched.ignored.append(
                            f"The figures of {study.place}, as it has no result."
                        )
                    if not (entry.perfusion or entry.angiography):
                        continue
                    if not _is_new(entry, record):
                        loading.reads["loaded before"] += 1
                        continue
                    loading.reads["loaded"] += 1
                    loading.opinion_shown += seen and entry.perfusion is not None
                    if not dry_run:
                        reads.add(connection, study_id, entry)
                        act = audit.Entry(caller.name, "load read", study_id, revision)
                        audit.record(connection, act)
            used.append(study)
        except RefusedError as refusal:
            matched.unused.append(Unused(study.name, "refused", str(refusal)))
    check_labelled(log, matched, used)
    return loading


def unload_logs(database: Database, caller: Caller) -> int:
    """Remove every read that came from a log, and count them."""
    authorize(caller, "administer")
    with database.write() as connection:
        removed = logged_reads.remove_all(connection)
        acts = (audit.Entry(caller.name, "unload reads", id_) for id_ in sorted(set(removed)))
        audit.record(connection, *acts)
    return len(removed)


def _warn_of_earlier_loads(
    database: Database, unused: list[Unused], known: list[logged_reads.Candidate]
) -> None:
    """A row may be found to be another patient's only after it has been loaded."""
    named = defaultdict(set)
    for study_id, identity in known:
        if identity.accession:
            named[without_zeros(identity.accession)].add(study_id)
    with database.read() as connection:
        for place, entry in enumerate(unused):
            records = (reads.of_study(connection, id_) for id_ in named[without_zeros(entry.name)])
            if any(read.from_log and not read.lapsed for record in records for read in record):
                unused[place] = entry._replace(reason=f"{entry.reason} {_STILL_LOADED}")


def _held(
    connection: Connection, study: LoggedStudy, patients: dict[str, list[Patient]]
) -> tuple[str, int]:
    """The study's id and revision, which cannot change until the transaction ends."""
    whose, (study_id, *others) = f"The study of {study.place}", study.parts
    if others:
        raise RefusedError(
            f"{whose} is {len(study.parts)} studies here. Pair them, and load again."
        )
    studies.hold(connection, study_id)
    present = logged_reads.present(connection, study_id)
    if not present or present.identity.patient not in patients[study_id]:
        raise RefusedError(f"{whose} has just changed. Load the log again.")
    if present.status in CLOSED or present.status not in ENDED:
        raise RefusedError(f"{whose} is {present.status}. Load the log again once it is analysed.")
    return study_id, present.revision


def _imaged(connection: Connection, study_id: str) -> set[Phase]:
    """The phases that gave a map. A nondiagnostic study has none, and is no label for any."""
    newest = reads.newest_reports(connection, [study_id]).get(study_id)
    maps = orjson.loads(newest.report_json)["maps"] if newest and newest.report_json else ()
    return {view["phase"] for view in maps}


def _entry(said: LoggedRead, revision: int, opinion_shown: bool) -> RecordedRead:
    labels = said.read.study
    territories = labels.defect_territories
    logged = Logged(
        territories=None if territories is None else [v for v in VESSELS if v in territories],
        segments={
            view.phase: sorted(marked.abnormal_segments)
            for view, marked in said.read.maps
            if marked.abnormal_segments and view.phase not in said.scores
        },
        workstation=said.read.workstation,
    )
    return RecordedRead(
        reader=LOG_READER + (reader_key(said.read.reader) or "unnamed"),
        revision=revision,
        recorded_at=now(),
        opinion_shown=opinion_shown,
        perfusion=_perfusion(said),
        angiography=_angiography(said),
        logged=None if logged == Logged() else logged,
    )


def _perfusion(said: LoggedRead) -> RecordedPerfusion | None:
    of_maps: dict[Phase, bool] = {}
    for view, marked in said.read.maps:
        abnormal = bool(marked.abnormal or marked.abnormal_segments)
        of_maps[view.phase] = abnormal or of_maps.get(view.phase, False)
    call = said.call
    # As in a cohort, the phases give the call only if both were read.
    if call is None and len(of_maps) == len(SUM_NAMES):
        call = "abnormal" if any(of_maps.values()) else "normal"
    if call is None:
        return None
    phases = {}
    for phase in {*of_maps, *said.scores} if call != "unreadable" else ():
        scores = said.scores.get(phase, ())
        high = call != "normal" and sum(scores) >= ABNORMAL_SUMMED_SCORE
        abnormal = of_maps.get(phase, high)
        shown = list(scores) if scores and (any(scores) or not abnormal) else None
        phases[phase] = PhaseRead(abnormal=abnormal, scores=shown)
    decided = call in ("normal", "abnormal")
    whole = {"abnormal": call == "abnormal"} if decided else {"undecided": call}
    return RecordedPerfusion.model_validate({**whole, **phases})


def _angiography(said: LoggedRead) -> Angiography | None:
    labels = said.read.study
    vessels = labels.model_dump(include={"cad_lad", "cad_lcx", "cad_rca"})
    settled = labels.cad is not None or labels.low_likelihood or None not in vessels.values()
    cad = bool(labels.cad or any(vessels.values()))
    unlikely = bool(labels.low_likelihood)
    return Angiography(cad=cad, low_likelihood=unlikely, **vessels) if cad or settled else None


def _is_new(entry: RecordedRead, record: list[RecordedRead]) -> bool:
    """Whether it says anything that its reader's entries do not, or now counts as blinded."""
    own = [earlier for earlier in reversed(record) if earlier.reader == entry.reader]
    if entry.angiography not in (None, next((e.angiography for e in own if e.angiography), None)):
        return True
    if not entry.perfusion:
        return False
    last = next((e for e in own if e.perfusion and not e.lapsed), None)
    if last is None or (last.perfusion, last.logged) != (entry.perfusion, entry.logged):
        return True
    return last.opinion_shown and not entry.opinion_shown
