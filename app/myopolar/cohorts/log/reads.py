"""One reader's rows about one study, as a read. What a log leaves implied is filled in here."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any, get_args

from myopolar.cohorts.log.cells import Cath
from myopolar.cohorts.log.meanings import DEFECTS, SCORES, STENOSES, VIEW
from myopolar.cohorts.log.reader import LogRow
from myopolar.cohorts.rows import MapLabels, StudyLabels
from myopolar.cohorts.study import Read
from myopolar.domain.acquisition import Acquisition, Phase
from myopolar.domain.anatomy import VESSELS, Vessel
from myopolar.domain.errors import RefusedError
from myopolar.domain.read import SUM_NAMES, Call, Undecided, Workstation
from myopolar.domain.scores import ABNORMAL_SUMMED_SCORE, difference_score

_CATH_DAYS = 180
_OF_A_MAP = ("abnormal", "abnormal_segments")
_CALLS = ("result", "study_abnormal", "abnormal")


@dataclass(frozen=True, slots=True)
class LoggedRead:
    """A read, with what a cohort file has no column for."""

    read: Read
    call: Call | None
    scores: dict[Phase, tuple[int, ...]]

    @property
    def has_a_label(self) -> bool:
        said = self.read.study.model_dump(exclude_none=True, exclude={"study_equivocal"})
        return bool(said or self.read.maps)


class Said:
    """What some rows say together. A blank agrees with anything, and two values must agree."""

    def __init__(self, rows: Sequence[LogRow]) -> None:
        self._rows = rows
        self._filled = {meaning for row in rows for meaning in row.values}

    def __call__(self, meaning: str) -> Any:
        if meaning not in self._filled:
            return None
        given = [row for row in self._rows if row.values.get(meaning) is not None]
        for row in given[1:]:
            if row.values[meaning] != given[0].values[meaning]:
                raise RefusedError(
                    f"`{row.headings[meaning]}` differs between {given[0].place} and {row.place}, "
                    "which are about one study. Make them agree, or name each row's reader."
                )
        return given[0].values[meaning] if given else None

    def has_column(self, meanings: Iterable[str]) -> bool:
        return any(meaning in row.headings for meaning in meanings for row in self._rows)

    def ticks(self, meanings: Sequence[str]) -> list[Any] | None:
        """A set of columns in which people leave the noughts blank. One bad cell spoils it."""
        filled = self._filled.intersection(meanings)
        if not filled or None in map(self, filled):
            return None
        return [self(m) or (0 if self.has_column([m]) else None) for m in meanings]

    def where(self, *meanings: str) -> str:
        """The first of these cells that is filled in."""
        row, meaning = next((r, m) for m in meanings for r in self._rows if m in r.values)
        return f"`{row.headings[meaning]}` in {row.place}"


def logged_read(rows: Sequence[LogRow], day: date | None, ignored: list[str]) -> LoggedRead:
    """Raises `RefusedError` if the rows contradict each other. `day` is the study's date."""
    said = Said(rows)
    scores = _scores(said, ignored)
    figures = {name: said(name) for name in Workstation.model_fields}
    sums = {SUM_NAMES[phase].lower(): sum(each) for phase, each in scores.items()}
    if len(scores) > 1:
        sums["sds"] = difference_score(scores["stress"], scores["rest"])
    figures |= {name: value for name, value in sums.items() if figures[name] is None}
    territories = _territories(said)
    call = _call(rows, figures, territories)
    if territories and call == "normal":
        ignored.append(f"{said.where('territories', *DEFECTS)}, as the study is read as normal.")
    if call in ("normal", "unreadable", "equivocal"):
        territories = None
    maps = _marked_maps(rows) or _scored_maps(call, figures, scores, bool(territories))
    labels = StudyLabels(
        study_abnormal={"normal": False, "abnormal": True}.get(call or ""),
        study_equivocal=call == "equivocal" or None,
        defect_territories=territories,
        **_angiography(said, day, ignored),
    )
    read = Read(rows[0].values.get("reader"), labels, tuple(maps), Workstation(**figures))
    return LoggedRead(read, call, scores)


def _call(
    rows: Sequence[LogRow], figures: dict[str, Any], territories: frozenset[Vessel] | None
) -> Call | None:
    """The lab's own word. Only a log with no column for that is read by its scores."""
    said = Said(rows)
    if said.has_column(_CALLS):
        whole = Said([row for row in rows if "phase" not in row.values])
        calls = {m: call for m in _CALLS if (call := (whole if m == "abnormal" else said)(m))}
        if len(set(calls.values())) > 1:
            raise RefusedError(f"{' and '.join(map(said.where, calls))} disagree. Correct one.")
        of_maps = [row.values.get("abnormal") for row in rows]
        undecided = [call for call in get_args(Undecided) if call in of_maps]
        return next(iter([*calls.values(), *undecided]), None)
    summed = figures["sss" if said.has_column(["sss", "stress_1", "stress_scores"]) else "srs"]
    if summed is None and territories is None:
        return None
    return "abnormal" if territories or (summed or 0) >= ABNORMAL_SUMMED_SCORE else "normal"


def _scores(said: Said, ignored: list[str]) -> dict[Phase, tuple[int, ...]]:
    found = {}
    for phase, columns in SCORES.items():
        if not (each := said(f"{phase}_scores") or said.ticks(columns)):
            continue
        summed, first = said(SUM_NAMES[phase].lower()), said.where(f"{phase}_scores", *columns)
        if None in each:
            ignored.append(f"The scores from {first}, as not all 17 have a column.")
        elif summed not in (None, sum(each)):
            ignored.append(f"The scores from {first}, as they sum to {sum(each)} and not {summed}.")
        else:
            found[phase] = tuple(each)
    return found


def _territories(said: Said) -> frozenset[Vessel] | None:
    listed: frozenset[Vessel] | None = said("territories")
    if listed is not None or not (ticks := said.ticks([*DEFECTS])) or None in ticks:
        return listed
    return frozenset(vessel for vessel, ticked in zip(VESSELS, ticks, strict=True) if ticked)


def _marked_maps(rows: Sequence[LogRow]) -> list[tuple[Acquisition, MapLabels]]:
    """From a log that has a row for each phase."""
    views = defaultdict(list)
    for row in rows:
        if "phase" in row.values:
            views[Acquisition(**{name: row.values.get(name) for name in VIEW})].append(row)
        elif row.values.get("abnormal_segments") is not None:
            where = Said([row]).where("abnormal_segments")
            raise RefusedError(f"{where} needs a `{row.headings['phase']}`. Fill it in.")
    maps = []
    for view, own in views.items():
        call, segments = map(Said(own), _OF_A_MAP)
        abnormal = {"normal": False, "abnormal": True}.get(call)
        if abnormal is not None or segments is not None:
            maps.append((view, MapLabels(abnormal=abnormal, abnormal_segments=segments)))
    return maps


def _scored_maps(
    call: Call | None, figures: dict[str, Any], scores: dict[Phase, tuple[int, ...]], placed: bool
) -> list[tuple[Acquisition, MapLabels]]:
    """Which phase makes a study abnormal. Scores never overrule the call."""
    maps = []
    for phase, name in SUM_NAMES.items() if call == "abnormal" else ():
        if (summed := figures[name.lower()]) is None:
            continue
        # At stress, even a small defect is the reader's reason for the call.
        abnormal = summed >= ABNORMAL_SUMMED_SCORE or (phase == "stress" and (summed > 0 or placed))
        marked = frozenset(n for n, score in enumerate(scores.get(phase, ()), 1) if score)
        labels = MapLabels(abnormal=abnormal, abnormal_segments=(abnormal and marked) or None)
        maps.append((Acquisition(phase=phase), labels))
    return maps


def _angiography(said: Said, day: date | None, ignored: list[str]) -> dict[str, Any]:
    found = {name: said(name) for name in ("cad", *STENOSES)}
    cath: Cath | None = said("cath")
    if cath:
        stated = {"cad": cath.cad}
        if cath.vessels is not None:
            stated |= {name: vessel in cath.vessels for name, vessel in STENOSES.items()}
        if differing := [name for name in stated if found[name] not in (None, stated[name])]:
            raise RefusedError(f"{said.where('cath')} and {said.where(*differing)} disagree.")
        found |= stated
    if found["cad"] is False and any(found.values()):
        obstructed = said.where(*filter(found.get, STENOSES))
        raise RefusedError(f"{said.where('cad', 'cath')} and {obstructed} disagree. Correct one.")
    if said("low_likelihood") and any(found.values()):
        raise RefusedError(f"{said.where('low_likelihood')} counts as no CAD, but there is CAD.")
    if day and (when := said("cath_date")) and abs(when - day).days > _CATH_DAYS:
        where = said.where("cath_date")
        ignored.append(f"The angiography, as {where} is over {_CATH_DAYS} days from the study.")
        found = {}
    return found | {"low_likelihood": said("low_likelihood")}
