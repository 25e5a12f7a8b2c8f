"""Fetching, listing and erasing stored studies."""

import asyncio
import re
from dataclasses import replace

from sqlalchemy import Connection

from myopolar.domain.caller import Caller
from myopolar.domain.display import Display
from myopolar.domain.errors import ConflictError, ForbiddenError, NotFoundError
from myopolar.domain.outcome import ENDED
from myopolar.domain.revision import RevisionRecord
from myopolar.domain.stored import STUDY_ID_PATTERN, Images, Page, StoredStudy, StudyFilter
from myopolar.service.access import authorize, may_sign, only_owner
from myopolar.service.waiting import Waiters
from myopolar.settings import Settings
from myopolar.store import (
    audit,
    erasure,
    finals,
    incoming_studies,
    ledger,
    reads,
    revision_history,
    search,
    studies,
)
from myopolar.store.database import Database


class Studies:
    """Everything that shows a study goes through here, so it is blinded and audited once."""

    def __init__(self, settings: Settings, database: Database, waiters: Waiters) -> None:
        self._blind_reads = settings.blind_reads
        self._database = database
        self._waiters = waiters

    def fetch(self, caller: Caller, study_id: str, revision: int | None = None) -> StoredStudy:
        """One revision, by default the latest."""
        with self._database.read() as connection:
            study = self.find(connection, caller, study_id, revision)
            study = replace(study, final=finals.latest(connection, [study.id]).get(study.id))
            if self.hides_from(connection, caller, study.id):
                study = as_blinded(study)
        with self._database.write() as connection:
            audit.record(connection, audit.sighting(caller.name, "view", study))
        return study

    async def fetch_when_ended(
        self, caller: Caller, study_id: str, revision: int | None, wait_s: float
    ) -> StoredStudy:
        """As `fetch`, after waiting up to `wait_s` for the revision to end."""
        with self._waiters.watch(study_id) as bell:
            study = await asyncio.to_thread(self.fetch, caller, study_id, revision)
            if not wait_s or study.status in ENDED:
                return study
            await self._waiters.wait(study, bell, wait_s)
        return await asyncio.to_thread(self.fetch, caller, study_id, study.revision)

    def fetch_reported(
        self, caller: Caller, study_id: str, revision: int | None = None
    ) -> StoredStudy:
        """As `fetch`, but refuses with the reason if there is no report to show this caller."""
        study = self.fetch(caller, study_id, revision)
        if study.status != "done":
            why = study.reason or "Try again when it is done."
            raise ConflictError(f"The study is {study.status} and has no report. {why}")
        if study.opinion_hidden:
            raise ForbiddenError("The opinion is hidden until you have recorded your own read.")
        return study

    def display(self, caller: Caller, study_id: str, revision: int | None = None) -> Display:
        """The slices and contours of a revision. They hold no opinion."""
        with self._database.read() as connection:
            study = self.find(connection, caller, study_id, revision)
            return search.display(connection, study.id, study.revision) or Display()

    def history(self, caller: Caller, study_id: str) -> list[RevisionRecord]:
        """Every revision, oldest first. A note may speak of the opinion, and is hidden with it."""
        with self._database.read() as connection:
            study = self.find(connection, caller, study_id)
            records = revision_history.of_study(connection, study.id)
            if self.hides_from(connection, caller, study.id):
                return [record.model_copy(update={"note": None}) for record in records]
        return records

    def page(self, caller: Caller, wanted: StudyFilter) -> Page:
        """Matching studies, newest first, without their reports."""
        authorize(caller, "view")
        blinded = self.blinds(caller)
        with self._database.read() as connection:
            found = search.page(
                connection, wanted, only_owner(caller), caller.name if blinded else None
            )
            signed = finals.latest(connection, [study.id for study in found.items])
            items = [replace(s, final=signed[s.id]) if s.id in signed else s for s in found.items]
            items = [as_blinded(s) if blinded and not s.read else s for s in items]
            # A worklist refreshes every few seconds; only what is new to the caller is noted.
            sightings = [audit.sighting(caller.name, "list", study) for study in items]
            sightings = audit.unrecorded(connection, caller.name, sightings)
        if sightings:
            with self._database.write() as connection:
                audit.record(connection, *sightings)
        return Page(items, found.next_cursor)

    def count_to_sign_again(self, caller: Caller) -> int:
        """It shows no study, so nothing is blinded or audited."""
        authorize(caller, "view")
        with self._database.read() as connection:
            return search.count_to_sign_again(connection, only_owner(caller))

    def erase(self, caller: Caller, study_id: str, revision: int | None = None) -> None:
        """Remove the study, its files, revisions and reads. Only our own id stays, in the audit."""
        authorize(caller, "erase")
        with ledger.recording(self._database) as (connection, changes):
            incoming_studies.lock(connection)  # before any row's, as assembly takes them
            study = self.held(connection, caller, study_id, revision)
            if study.revision != study.latest_revision:
                raise ConflictError(
                    "A study is erased whole, and this one has a later revision. "
                    "To erase them all, leave out `revision`."
                )
            changes += ledger.erasures(caller.name, erasure.erase(connection, study.id))

    def measurements(self, caller: Caller, study_id: str, revision: int | None) -> StoredStudy:
        """A revision without its opinion, for a page that asks often. It is audited once."""
        with self._database.write() as connection:
            study = as_blinded(self.find(connection, caller, study_id, revision))
            seen = [audit.sighting(caller.name, "view measurements", study)]
            audit.record(connection, *audit.unrecorded(connection, caller.name, seen))
        return study

    def lift_blinding(self, caller: Caller, study_id: str, revision: int | None) -> None:
        """Show a signer the opinion before their read, which then counts as made in view of it."""
        if not may_sign(caller):
            raise ForbiddenError("Only a person with the right to sign may start from the model.")
        with self._database.write() as connection:
            study = self.find(connection, caller, study_id, revision)
            if study.status == "done":
                audit.record(connection, audit.sighting(caller.name, reads.FROM_THE_MODEL, study))

    def blinds(self, caller: Caller) -> bool:
        """Whether this caller must read a study before seeing the opinion on it."""
        return self._blind_reads and caller.role == "read"

    def hides_from(self, connection: Connection, caller: Caller, study_id: str) -> bool:
        return self.blinds(caller) and not reads.unblinded(connection, caller.name, study_id)

    def held(
        self, connection: Connection, caller: Caller, study_id: str, revision: int | None
    ) -> StoredStudy:
        """As `find`, for a transaction during which the study must not change or go."""
        studies.hold(connection, self.find(connection, caller, study_id, revision).id)
        return self.find(connection, caller, study_id, revision)

    def find(
        self, connection: Connection, caller: Caller, study_id: str, revision: int | None = None
    ) -> StoredStudy:
        """For this layer only: checks access, but neither blinds nor audits."""
        authorize(caller, "view")
        study = None
        if re.fullmatch(STUDY_ID_PATTERN, study_id):
            study = search.one(connection, study_id, revision)
        if study is None or only_owner(caller) not in (None, study.owner):
            which = "study" if revision is None else f"study with a revision {revision}"
            raise NotFoundError(f"You have no {which} under this id. GET /studies lists yours.")
        return study


def as_blinded(study: StoredStudy) -> StoredStudy:
    """With its images in place of its report."""
    images = Images.model_validate_json(study.report_json) if study.report_json else None
    final = study.final and study.final.model_copy(update={"verdict": None})
    return replace(study.without_opinion(images), opinion_hidden=True, final=final)
