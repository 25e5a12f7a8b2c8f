"""What a person decides of rest and stress studies: to pair, to leave alone, or to undo."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime

from pydantic import Field
from sqlalchemy import Connection

from myopolar.domain.acquisition import Phase
from myopolar.domain.caller import Caller
from myopolar.domain.errors import ConflictError, NotFoundError, RefusedError
from myopolar.domain.outcome import Status
from myopolar.domain.patient import StudyIdentity
from myopolar.domain.report import Part
from myopolar.domain.stored import StoredStudy
from myopolar.jobs.assembly.planning import Ruling
from myopolar.jobs.assembly.reconciling import reconcile
from myopolar.service.access import authorize
from myopolar.service.core import Service
from myopolar.store import audit, images, incoming_studies, search
from myopolar.store.incoming_studies import IncomingStudy

_MOST_SET_ASIDE = 20


class Half(StudyIdentity):
    """A study that has one phase."""

    id: str
    phase: Phase
    status: Status
    arrived_at: datetime
    acquired_at: datetime | None = Field(description="By the camera's clock, with no time zone.")


class AmbiguousPair(Part):
    """A study that was analysed alone, because a person must say what it belongs with."""

    study: Half
    candidates: list[Half] = Field(description="The patient's studies of the other phase.")
    rivals: list[Half] = Field(description="Other studies that could take the same candidates.")


class Pairing:
    """A decision is stored only together with the revisions that follow from it."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._database = service.database

    def waiting(self, caller: Caller) -> int:
        """How many decisions wait for a person. It shows no study."""
        authorize(caller, "read")
        with self._database.read() as connection:
            return len(list(_one_for_each_decision(incoming_studies.questions(connection))))

    def ambiguous(self, caller: Caller) -> list[AmbiguousPair]:
        """The pairs that wait for a person, oldest first."""
        authorize(caller, "read")
        with self._database.write() as connection:
            options = incoming_studies.questions(connection)
            halves = _halves(connection, caller, options)
        return [
            AmbiguousPair(
                study=halves[study_id],
                candidates=[halves[one] for one in candidates],
                rivals=[halves[one] for one in rivals],
            )
            for study_id, candidates, rivals in sorted(_one_for_each_decision(options))
        ]

    def set_aside(self, caller: Caller) -> list[Half]:
        """The newest studies that a person left alone or parted, which `reopen` takes back."""
        authorize(caller, "read")
        with self._database.write() as connection:
            ids = incoming_studies.set_aside(connection, _MOST_SET_ASIDE)
            return [*_halves(connection, caller, ids).values()][::-1]

    def is_set_aside(self, study_id: str) -> bool:
        """Of a study that the caller was shown."""
        with self._database.read() as connection:
            return bool(incoming_studies.set_aside(connection, 1, study_id))

    def reopen(self, caller: Caller, study_id: str) -> None:
        """Pair the study, or ask about it, as if no person had left it alone or parted it."""
        self._related(caller, study_id)
        if not self.is_set_aside(study_id):
            raise ConflictError("This study is no longer left alone. Look at it again.")
        self._rule(Ruling(caller.name, "open", study_id))

    def is_pair(self, study: StoredStudy) -> bool:
        """Whether a study that the caller was shown is made of two, which `undo` would part."""
        with self._database.read() as connection:
            return any(found.is_pair for found in incoming_studies.some(connection, [study.id]))

    def settle(self, caller: Caller, study_id: str, partner_id: str | None) -> StoredStudy:
        """Pair the study into a partner, which is returned, or with none."""
        related = self._related(caller, study_id)
        if partner_id is not None and partner_id not in related:
            raise RefusedError("That is not one of this study's candidates. GET /pairs lists them.")
        named = [related[one] for one in (study_id, partner_id) if one]
        if any(study.paired_into or study.is_pair for study in named):
            raise ConflictError("One of the studies is paired already. Undo that pairing first.")
        self._rule(Ruling(caller.name, "together" if partner_id else "alone", study_id, partner_id))
        return self._service.studies.fetch(caller, partner_id or study_id)

    def undo(self, caller: Caller, study_id: str) -> StoredStudy:
        """Part a pair, by the id of either half. Each gets a revision of its own images."""
        related = self._related(caller, study_id)
        whole = related[related[study_id].paired_into or study_id]
        if not whole.is_pair:
            raise NotFoundError(
                "This study is no pair of two studies, so there is nothing to undo."
            )
        self._rule(Ruling(caller.name, "apart", whole.id))
        return self._service.studies.fetch(caller, study_id)

    def _related(self, caller: Caller, study_id: str) -> dict[str, IncomingStudy]:
        authorize(caller, "read")
        with self._database.read() as connection:
            self._service.studies.find(connection, caller, study_id)
            related = incoming_studies.related(connection, study_id)
        if not related:
            raise NotFoundError(
                "Only studies from a PACS are paired. GET /pairs lists those that wait."
            )
        return {study.id: study for study in related}

    def _rule(self, ruling: Ruling) -> None:
        reconcile(self._service.settings, self._database, ruling.study_id, ruling)
        self._service.dispatch.wake(True)


def _halves(connection: Connection, caller: Caller, study_ids: Collection[str]) -> dict[str, Half]:
    """Oldest first. The audit trail notes that the caller has seen them."""
    lone = incoming_studies.some(connection, study_ids)
    halves = {
        study.id: Half(
            id=study.id,
            phase=visit.lone_phase,
            status=study.status,
            arrived_at=visit.arrived_at,
            acquired_at=_acquired_at(connection, study.id),
            **dict(study.identity),
        )
        for visit, study in zip(lone, search.latest(connection, [s.id for s in lone]), strict=True)
        if study and visit.lone_phase
    }
    entries = [audit.Entry(caller.name, "list pair", study_id) for study_id in halves]
    audit.record(connection, *audit.unrecorded(connection, caller.name, entries))
    return halves


def _acquired_at(connection: Connection, study_id: str) -> datetime | None:
    current = (i.instance for i in images.of_studies(connection, [study_id]) if not i.replaced_by)
    first = next((i for i in current if i and i.role == "perfusion" and i.acquired_at), None)
    with suppress(ValueError):  # the time is kept as the header wrote it
        return datetime.fromisoformat(first.acquired_at) if first and first.acquired_at else None
    return None


def _one_for_each_decision(
    options: Mapping[str, Sequence[str]],
) -> Iterator[tuple[str, Sequence[str], Sequence[str]]]:
    """The study with the most candidates stands for them and for its rivals."""
    covered: set[str] = set()
    for study_id in sorted(options, key=lambda one: (len(options[one]), one), reverse=True):
        if study_id not in covered:
            candidates = options[study_id]
            rivals = sorted({rival for one in candidates for rival in options[one]} - {study_id})
            covered.update(candidates, rivals)
            yield study_id, candidates, rivals
