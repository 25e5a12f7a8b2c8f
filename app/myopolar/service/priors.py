"""A patient's earlier studies, and a study beside one of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date

from sqlalchemy import Connection

from myopolar.domain.caller import Caller
from myopolar.domain.comparison import ComparedStudy, Comparison
from myopolar.domain.errors import ConflictError, ForbiddenError, NotFoundError, RefusedError
from myopolar.domain.instance import names_a_person
from myopolar.domain.outcome import CLOSED, ENDED
from myopolar.domain.stored import StoredStudy, StudyFilter
from myopolar.inference.comparison.comparing import HIDDEN, compare
from myopolar.intake.same_patient import mismatch
from myopolar.service.access import only_owner
from myopolar.service.core import Service
from myopolar.service.studies import as_blinded
from myopolar.store import audit, search

_PAGE = 500


@dataclass(frozen=True, slots=True)
class Prior:
    """An earlier study, without its opinion. `doubt` names what its patient differs in."""

    study: StoredStudy
    doubt: str | None


@dataclass(frozen=True, slots=True)
class SideBySide:
    """Without a comparison, `lack` says why there is none."""

    study: StoredStudy
    priors: list[Prior]
    prior: StoredStudy | None = None
    comparison: Comparison | None = None
    lack: str | None = None


class Priors:
    """A change tells of both opinions, so a reader who is blinded to one sees neither."""

    def __init__(self, service: Service) -> None:
        self._database = service.database
        self._stored = service.studies
        self._finals = service.finals

    def exist(self, caller: Caller, study: StoredStudy) -> bool:
        """Whether a study that the caller was shown has an earlier one to be compared with."""
        with self._database.read() as connection:
            return study.status not in CLOSED and bool(_priors(connection, caller, study))

    def comparison(
        self, caller: Caller, study_id: str, prior_id: str | None, revision: int | None
    ) -> Comparison:
        """As `side_by_side`, but refuses with the reason if there is none to give this caller."""
        found = self.side_by_side(caller, study_id, prior_id, revision, whole=True)
        if not found.comparison:
            raise NotFoundError(found.lack)
        return found.comparison

    def side_by_side(
        self,
        caller: Caller,
        study_id: str,
        prior_id: str | None,
        revision: int | None,
        whole: bool = False,
    ) -> SideBySide:
        """A revision beside the latest revision of a prior, by default of the last."""
        with self._database.read() as connection:
            # Whose it is may have been corrected since the revision.
            latest = self._stored.find(connection, caller, study_id)
            study = (
                self._stored.find(connection, caller, study_id, revision) if revision else latest
            )
            if latest.status in CLOSED:
                raise ConflictError(f"The study is {latest.status}. {latest.reason}")
            priors = _priors(connection, caller, latest)
            if not (prior_id := prior_id or _last(latest, priors)):
                found = SideBySide(study.without_opinion(), priors, lack=_lack(latest, priors))
            else:
                prior = self._stored.find(connection, caller, prior_id)
                _check(prior, latest)
                if any(self._stored.hides_from(connection, caller, s.id) for s in (prior, study)):
                    prior, study = as_blinded(prior), as_blinded(study)
                if whole:
                    _check_whole(prior, study)
                found = SideBySide(study, priors, prior)
        sightings = [
            audit.sighting(caller.name, "compare", s) for s in (found.study, found.prior) if s
        ]
        listed = [audit.sighting(caller.name, "list", one.study) for one in priors if not whole]
        with self._database.write() as connection:
            audit.record(connection, *sightings, *audit.unrecorded(connection, caller.name, listed))
        if not found.prior:
            return found
        made = compare(found.prior, study, [*_cautions(found.prior, latest, priors)])
        if not study.opinion_hidden:
            then, now = self._signed(caller, made.prior), self._signed(caller, made.study)
            cautions = [*made.cautions, *_overruled(then, now)]
            made = made.model_copy(update={"prior": then, "study": now, "cautions": cautions})
        return replace(found, comparison=made)

    def _signed(self, caller: Caller, study: ComparedStudy) -> ComparedStudy:
        """With its last signed version, unless that was of another patient's images."""
        last = self._finals.versions(caller, study.id)[-1:]
        standing = (final for final in last if final.impression and not final.withdrawn_in)
        return study.model_copy(update={"final": next(standing, None)})


def _overruled(prior: ComparedStudy, study: ComparedStudy) -> Iterator[str]:
    for name, one in (("The earlier study", prior), ("This study", study)):
        if one.final and one.verdict and one.final.verdict != one.verdict:
            yield (
                f"{name} was signed as {one.final.verdict}, where the model says {one.verdict}. "
                "The comparison goes by the model's scores."
            )


def _order(study: StoredStudy) -> tuple[date, str]:
    """Within one day, only the order of arrival is known."""
    return _day(study), study.id


def _day(study: StoredStudy) -> date:
    return study.identity.study_date or study.created_at.date()


def _priors(connection: Connection, caller: Caller, study: StoredStudy) -> list[Prior]:
    """The latest first. The search goes by the index of patient ids."""
    identity, found, cursor = study.identity, [], None
    while names_a_person(identity.patient.id):
        wanted = StudyFilter(patient=identity.patient.id, limit=_PAGE, cursor=cursor)
        page = search.page(connection, wanted, only_owner(caller), None)
        for other in page.items:
            differs = mismatch(identity, other.identity)
            if other.status in CLOSED or (differs and differs.decisive):
                continue
            if _order(other) < _order(study):
                found.append(Prior(other.without_opinion(), differs.field if differs else None))
        if not (cursor := page.next_cursor):
            break
    return sorted(found, key=lambda one: _order(one.study), reverse=True)


def _last(study: StoredStudy, priors: Sequence[Prior]) -> str | None:
    """Another kind, one with no result or one of the same day serves only for want of a better."""

    def unsuitability(one: StoredStudy) -> tuple[bool, bool, bool]:
        same_day = one.identity.study_date == _day(study)
        return one.kind != study.kind, one.status in ("nondiagnostic", "failed"), same_day

    best = min((one.study for one in priors if not one.doubt), key=unsuitability, default=None)
    return best.id if best else None


def _lack(study: StoredStudy, priors: Sequence[Prior]) -> str:
    if not names_a_person(study.identity.patient.id):
        return "The study has no patient ID of its own, so no earlier study can be found."
    if priors:
        return (
            f"An earlier study has this patient ID but differs in the {priors[0].doubt}. "
            "Choose it yourself if it is this patient's."
        )
    return "There is no earlier study of this patient here."


def _check(prior: StoredStudy, study: StoredStudy) -> None:
    if prior.id == study.id:
        raise RefusedError("A study cannot be compared with itself. Name an earlier one.")
    if (differs := mismatch(study.identity, prior.identity)) and differs.decisive:
        raise RefusedError(
            f"These are not known to be the same patient's studies: they differ in {differs.field}."
        )
    if prior.status in CLOSED:
        raise ConflictError(f"That study is {prior.status}. {prior.reason}")
    if _day(prior) > _day(study) and prior.identity.study_date:
        raise RefusedError("That study is the later one. Compare it with this one instead.")


def _check_whole(prior: StoredStudy, study: StoredStudy) -> None:
    if {prior.status, study.status} - ENDED:
        raise ConflictError(
            "One of the studies is still being analysed. Try again when it is done."
        )
    if study.opinion_hidden:
        raise ForbiddenError(HIDDEN)


def _cautions(prior: StoredStudy, study: StoredStudy, priors: Sequence[Prior]) -> Iterator[str]:
    if differs := mismatch(study.identity, prior.identity):
        yield f"The studies differ in the {differs.field}. Check that they are one person's."
    if not (prior.identity.study_date and study.identity.study_date):
        yield "A study date is missing, so check which study was made first."
    elif _day(prior) == _day(study):
        yield "Both studies are of one day, so check which was made first."
    since = [one.study for one in priors if not one.doubt and _day(one.study) > _day(prior)]
    if any(one.status in ("nondiagnostic", "failed") for one in since):
        yield "A study that was made between these two gave no result."
