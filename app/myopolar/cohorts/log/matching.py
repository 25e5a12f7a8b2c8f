"""Which study a row of a log is about. A row that could be another patient's matches none."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from myopolar.cohorts.log.reader import Log, LogRow
from myopolar.domain.errors import RefusedError
from myopolar.domain.instance import names_a_person
from myopolar.domain.patient import StudyIdentity
from myopolar.intake.errors import listing
from myopolar.intake.identity import difference

_DAYS_APART = 14  # a log may give the day of the other phase, or of the report
_ROUNDED = re.compile(r"\d([.,]\d+)?e\+?\d+", re.IGNORECASE)
_COLUMN_OF = {"id": "patient", "birth date": "birth_date"}


class Known(NamedTuple):
    """A study that rows can be matched to. Several with one `key` are parts of one study."""

    key: str
    identity: StudyIdentity


class NoStudyError(RefusedError):
    """Nothing is known by the row's accession, or by its patient and date."""


def as_typed(number: str) -> str:
    """A spreadsheet may add a decimal or group the digits, and letter case tells no ids apart."""
    bare = re.sub(r"\s", "", number.casefold())
    grouped = re.fullmatch(r"\d{1,3}([,.'’]\d{3})+", bare)
    return re.sub(r"\D", "", bare) if grouped else re.sub(r"(?<=\d)[.,]00?$", "", bare)


def without_zeros(number: str) -> str:
    """What is left of an id in a column that a spreadsheet took for numbers."""
    return as_typed(number).lstrip("0")


class Matcher:
    """By accession, or else by patient and date. Whatever else the row says must agree."""

    def __init__(self, log: Log, known: Iterable[Known]) -> None:
        self._may_lack_zeros = log.may_lack_zeros
        self._index: dict[tuple[str, str], list[Known]] = defaultdict(list)
        for study in known:
            for meaning, number in _ids(study).items():
                if number:
                    self._index[meaning, without_zeros(number)].append(study)
        self._zeros_kept = {
            meaning
            for meaning in ("accession", "patient")
            if any(re.fullmatch(r"0\d+", row.values.get(meaning) or "") for row in log.rows)
        }
        self.completed: dict[str, str] = {}  # ids that were matched without their zeros

    def match(self, row: LogRow) -> Known:
        """Raises `NoStudyError`, or `RefusedError` if the match is not safe."""
        by = "accession" if row.values.get("accession") else "patient"
        written = row.values.get(by) or ""
        said = f"`{row.headings[by]}` in {row.place} is {written}"
        alike = self._alike(row, by, written, said)
        exact = [s for s in alike if as_typed(_ids(s)[by] or "") == as_typed(written)]
        if exact and (by in self._zeros_kept or not as_typed(written).isdigit()):
            alike = [s for s in exact if _ids(s)[by] == written] or exact
        fitting = [study for study in alike if not _conflict(row, study.identity)]
        if not fitting:
            raise RefusedError(f"{said}, but {_conflict(row, (exact or alike)[0].identity)}")
        if len({study.key for study in fitting}) > 1:
            ids = sorted({_ids(study)[by] or "" for study in fitting})
            if len(ids) > 1:
                raise RefusedError(
                    f"{said}, which could be {listing(ids, ' or ')}. Write it in full."
                )
            cure = "Give its accession." if by == "patient" else "Give its patient and date too."
            raise RefusedError(f"{said}, which fits several studies. {cure}")
        if not any(study in exact for study in fitting):
            whole = _ids(fitting[0])[by] or ""
            if by not in self._may_lack_zeros:
                raise RefusedError(
                    f"{said}, and there is only {whole}. If a spreadsheet has dropped the zeros, "
                    "write it in full, or set `zeros_dropped = true` in the mapping."
                )
            self.completed[written] = whole
        return fitting[0]

    def _alike(self, row: LogRow, by: str, written: str, said: str) -> list[Known]:
        alike = self._index.get((by, without_zeros(written)), [])
        if by == "patient":
            if not (day := row.values.get("study_date")) or not names_a_person(written):
                raise RefusedError(
                    f"{said}, which is not enough. Give an accession, or id and date."
                )
            alike = [study for study in alike if study.identity.study_date == day]
            said += f" on {day}"
        if alike:
            return alike
        if _ROUNDED.fullmatch(written):
            raise RefusedError(f"{said}, which a spreadsheet has rounded. Type it again as text.")
        raise NoStudyError(f"{said}, and there is no such study.")


def _ids(study: Known) -> dict[str, str | None]:
    return {"accession": study.identity.accession, "patient": study.identity.patient.id}


def _conflict(row: LogRow, known: StudyIdentity) -> str | None:
    """Why the row is not about this study, if anything shows that."""
    said, theirs = row.values, known.patient
    ids = [without_zeros(number) for number in (said.get("patient"), theirs.id) if number]
    same_id = len(ids) == 2 and ids[0] == ids[1]
    details = {name: said.get(name) for name in ("issuer", "name", "birth_date", "sex", "age")}
    stated = theirs.model_copy(update={"id": None if same_id else said.get("patient"), **details})
    if field := difference(stated, theirs):
        heading = row.headings[_COLUMN_OF.get(field, field)]
        return f"its `{heading}` and the study differ in the patient's {field}. Correct the row."
    day = said.get("study_date")
    if not same_id and day and known.study_date and abs(day - known.study_date).days > _DAYS_APART:
        heading = row.headings["study_date"]
        return f"its `{heading}` is {day} and the study's is {known.study_date}. Correct the row."
    return None
