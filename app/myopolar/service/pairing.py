"""Closing studies that have gone quiet, and joining a patient's rest to their stress."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta

from pydantic import Field
from sqlalchemy import Connection

from myopolar.domain.acquisition import Phase
from myopolar.domain.caller import Caller
from myopolar.domain.errors import ConflictError, NotFoundError, RefusedError, TooLargeError
from myopolar.domain.outcome import Status
from myopolar.domain.patient import StudyIdentity
from myopolar.domain.report import Part
from myopolar.domain.stored import StoredStudy
from myopolar.domain.submission import Submission
from myopolar.intake.request import ViewPose, parse_request, with_poses
from myopolar.service.access import authorize
from myopolar.service.core import Service
from myopolar.service.receiving import one_person
from myopolar.service.submissions import draft
from myopolar.store import audit, incoming_studies, search, studies
from myopolar.store.columns import now
from myopolar.store.incoming_studies import IncomingStudy
from myopolar.store.studies import Draft

_AUTOMATIC = "pairing"  # the audit trail's actor
_CHANGED = "One of the studies has just changed. Look at the pair again."


class Half(StudyIdentity):
    """A study that has one phase."""

    id: str
    phase: Phase
    status: Status
    arrived_at: datetime


class AmbiguousPair(Part):
    """A study that was analysed alone, because a person must say what it belongs with."""

    study: Half
    candidates: list[Half] = Field(description="The patient's studies of the other phase.")
    rivals: list[Half] = Field(description="Other studies that could take the same candidates.")


class Pairing:
    """Files are inspected outside any transaction, which then checks that nothing has changed."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._database = service.database
        self._quiet = timedelta(0, service.settings.quiet_s)
        self._window = timedelta(service.settings.pairing_days)

    def close_next(self) -> bool:
        """Queue one study that has gone quiet. False if none is due."""
        with self._database.read() as connection:
            study_id = incoming_studies.next_due(connection)
        if study_id is None:
            return False
        with self._database.write() as connection:
            claimed = incoming_studies.claim(connection, study_id, self._service.settings.lease_s)
            found = incoming_studies.one(connection, study_id) if claimed else None
            seen = incoming_studies.of_patient(connection, found) if found else []
        if quiet := next((g for g in seen if g.study_id == study_id and g.receiving), None):
            self._close(quiet, seen)
        return True

    def ambiguous(self, caller: Caller) -> list[AmbiguousPair]:
        """The pairs that wait for a person, oldest first."""
        authorize(caller, "read")
        pairs = []
        with self._database.write() as connection:
            for study in incoming_studies.ambiguous(connection):
                candidates, rivals = self._options(
                    study, incoming_studies.of_patient(connection, study)
                )
                if candidates and (own := _halves(connection, [study])):
                    others = _halves(connection, candidates), _halves(connection, rivals)
                    pairs.append(
                        AmbiguousPair(study=own[0], candidates=others[0], rivals=others[1])
                    )
            shown = {h.id for pair in pairs for h in (pair.study, *pair.candidates, *pair.rivals)}
            entries = [audit.Entry(caller.name, "list pair", study_id) for study_id in shown]
            audit.record(connection, *audit.unrecorded(connection, caller.name, entries))
        return pairs

    def settle(self, caller: Caller, study_id: str, partner_id: str | None) -> StoredStudy:
        """Join the study to one of its candidates, or to none. Returns the study with the files."""
        authorize(caller, "read")
        with self._database.read() as connection:
            self._service.studies.find(connection, caller, study_id)
            study = incoming_studies.one(connection, study_id)
            if study is None or study.pairing != "ambiguous":
                raise NotFoundError("This study waits for no pairing. GET /pairs lists those.")
            seen = incoming_studies.of_patient(connection, study)
        candidates = {g.study_id: g for g in self._options(study, seen)[0]}
        if partner_id is None:
            with self._database.write() as connection:
                if not _unchanged(connection, study, seen):
                    raise ConflictError(_CHANGED)
                incoming_studies.update(connection, study_id, pairing="alone")
                audit.record(connection, audit.Entry(caller.name, "leave unpaired", study_id))
        elif (partner := candidates.get(partner_id)) is None:
            raise RefusedError("That is not one of this study's candidates. GET /pairs lists them.")
        elif study.receiving or partner.receiving:
            raise ConflictError("One of the studies is still arriving. Try again when it is quiet.")
        elif not self._join(caller.name, study, partner, seen):
            raise ConflictError(_CHANGED)
        return self._service.studies.fetch(caller, partner_id or study_id)

    def _close(self, study: IncomingStudy, seen: list[IncomingStudy]) -> None:
        candidates, rivals = self._options(study, seen)
        certain = len(candidates) == 1 and not rivals
        if certain:
            [partner] = candidates
            if partner.receiving and partner.arrived_at + self._quiet > now():
                self._postpone(study, partner.arrived_at + self._quiet)
                return
            target, source = sorted((study, partner), key=lambda g: (g.never_analysed, g.study_id))
            # Files that cannot be read together must not spoil a phase that can be read alone.
            with suppress(RefusedError, TooLargeError):
                if not self._join(_AUTOMATIC, source, target, seen):
                    self._postpone(study)
                return
        alone = self._alone(study)
        with self._database.write() as connection:
            if unchanged := _unchanged(connection, study, seen):
                incoming_studies.close(connection, study, alone)
                if candidates and not certain:
                    incoming_studies.update(connection, study.study_id, pairing="ambiguous")
        if unchanged:
            self._service.dispatch.wake(True)
        else:
            self._postpone(study)

    def _join(
        self, actor: str, source: IncomingStudy, target: IncomingStudy, seen: list[IncomingStudy]
    ) -> bool:
        both = self._checked(target, source)
        left = self._alone(source) if source.receiving and not source.never_analysed else None
        with self._database.write() as connection:
            if not _unchanged(connection, target, seen):
                return False
            if left:
                incoming_studies.close(connection, source, left)
            incoming_studies.join(connection, source, target)
            incoming_studies.close(connection, target, both)
            audit.record(
                connection,
                audit.Entry(actor, f"pair into {target.study_id}", source.study_id),
                audit.Entry(actor, "pair", target.study_id, target.open_revision),
                # Whoever saw the opinion on one half can no longer read the whole blind.
                *(
                    audit.Entry(viewer, "view before pairing", target.study_id, opinion_shown=True)
                    for viewer in audit.shown_to(connection, source.study_id)
                ),
            )
        self._service.dispatch.wake(True)
        return True

    def _postpone(self, study: IncomingStudy, until: datetime | None = None) -> None:
        with self._database.write() as connection:
            incoming_studies.lock(connection, study.patient.id)
            if (found := incoming_studies.one(connection, study.study_id)) and found.receiving:
                quiet_at = found.arrived_at + self._quiet
                incoming_studies.update(
                    connection, study.study_id, due_at=max(quiet_at, until or quiet_at)
                )

    def _options(
        self, study: IncomingStudy, others: Sequence[IncomingStudy]
    ) -> tuple[list[IncomingStudy], list[IncomingStudy]]:
        """The studies that it could be paired with, and the others that those could be."""
        candidates = [other for other in others if self._could_pair(study, other)]
        rivals = [
            other
            for other in others
            if other.study_id != study.study_id
            and any(self._could_pair(other, candidate) for candidate in candidates)
        ]
        return candidates, rivals

    def _could_pair(self, one: IncomingStudy, other: IncomingStudy) -> bool:
        # Study dates count too: a PACS that fetches priors sends last year's rest today.
        apart = [abs(a - b) for a in one.dates for b in other.dates]
        return (
            len(one.phases) == len(other.phases) == 1
            and one.phases != other.phases
            and "alone" not in (one.pairing, other.pairing)
            and one.patient.id is not None
            and one.patient.issuer == other.patient.issuer
            and one_person(one.patients, other.patients)
            and max([abs(one.arrived_at - other.arrived_at), *apart]) <= self._window
        )

    def _checked(self, *parts: IncomingStudy) -> Draft:
        """A revision of these studies' files together, or intake's refusal of them."""
        with self._database.read() as connection:
            files = [studies.uploads_of(connection, g.study_id, g.open_revision) for g in parts]
            poses = [pose for part in parts for pose in _lasting_poses(connection, part)]
        submission = Submission(uploads=sum(files, ()))
        checked = draft(with_poses(submission, poses) if poses else submission)
        return replace(checked, submission=Submission(checked.submission.request), alone=True)

    def _alone(self, study: IncomingStudy) -> Draft:
        """A study that intake refuses is queued too, so that it ends as any other failure does."""
        with suppress(RefusedError, TooLargeError):
            return self._checked(study)
        with self._database.read() as connection:
            latest = search.one(connection, study.study_id)
        return Draft(Submission(), latest.identity if latest else StudyIdentity(), alone=True)


def _lasting_poses(connection: Connection, study: IncomingStudy) -> list[ViewPose]:
    """A corrected fit belongs to one volume, so it lapses when its phase gets another."""
    poses = parse_request(incoming_studies.request_of(connection, study)).poses
    return [pose for pose in poses if study.fresh_phases.isdisjoint((pose.phase, None))]


def _unchanged(connection: Connection, study: IncomingStudy, seen: list[IncomingStudy]) -> bool:
    incoming_studies.lock(connection, study.patient.id)
    found = incoming_studies.of_patient(connection, study, hold=True)
    return [(g, g.receiving) for g in found] == [(g, g.receiving) for g in seen]


def _halves(connection: Connection, found: Sequence[IncomingStudy]) -> list[Half]:
    latest = search.latest(connection, [g.study_id for g in found])
    return [
        Half(
            id=s.id,
            phase=min(g.phases),
            status=s.status,
            arrived_at=g.arrived_at,
            **dict(s.identity),
        )
        for g, s in zip(found, latest, strict=True)
        if s
    ]
