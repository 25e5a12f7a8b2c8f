"""Accepting work: new studies, and new revisions of stored ones."""

import asyncio
import hashlib
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from sqlalchemy import Connection

from myopolar.domain.caller import OPERATOR, Caller
from myopolar.domain.display import Display
from myopolar.domain.errors import BusyError, ConflictError, RefusedError
from myopolar.domain.outcome import CLOSED
from myopolar.domain.revision import Cause
from myopolar.domain.stored import StoredStudy
from myopolar.domain.submission import Submission
from myopolar.imaging.ventricle.correction import LongAxis
from myopolar.inference.pipeline import inspect
from myopolar.intake.keeping import to_store
from myopolar.intake.request import ViewPose, with_poses
from myopolar.jobs.dispatch import Dispatch
from myopolar.service.access import authorize
from myopolar.service.batcher import Batcher
from myopolar.service.studies import Studies
from myopolar.service.waiting import Waiters
from myopolar.settings import Settings
from myopolar.store import audit, cancellations, images, queue, search, studies
from myopolar.store.database import Database
from myopolar.store.studies import Draft, NewStudy

_SMALL_BYTES = 128 * 1024  # checked in well under a millisecond, so not worth a thread
_CHECKS_AT_ONCE = 3
_RECOUNT_S = 1.0
_ACTIONS = {
    "reanalysed": "reanalyse",
    "fit-corrected": "correct fit",
    "fit-restored": "restore fit",
    "details-corrected": "correct details",
    "phases-exchanged": "correct details",
}


def draft(submission: Submission, first: bool = True) -> Draft:
    """Check a submission's headers and limits. Only the `first` revision stores files."""
    inspection = inspect(submission)
    alone = inspection.heavy or not _is_small(submission)
    if submission.uploads:
        needed = inspection.needed_bytes
        submission = to_store(submission, needed) if first else replace(submission, uploads=())
    return Draft(submission, inspection.identity, alone)


class Submissions:
    """Nothing is acknowledged before it is committed."""

    def __init__(
        self,
        settings: Settings,
        database: Database,
        dispatch: Dispatch,
        waiters: Waiters,
        stored: Studies,
    ) -> None:
        self._max_queue = settings.max_queue
        self._database = database
        self._dispatch = dispatch
        self._waiters = waiters
        self._stored = stored
        self._add_small = Batcher(self._add)
        self.large_uploads = asyncio.Semaphore(2)  # each is held in memory until it is committed
        # Even a small zip can take much to check. Turns bound the memory, leave threads for other
        # requests, and keep one turn from any single caller.
        self._checks = asyncio.Semaphore(_CHECKS_AT_ONCE)
        self._own_checks: dict[str, asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(_CHECKS_AT_ONCE - 1)
        )
        self._waiting, self._counted_at = 0, -_RECOUNT_S

    async def submit(
        self,
        caller: Caller,
        submission: Submission,
        idempotency_key: str | None = None,
        wait_s: float = 0,
    ) -> StoredStudy:
        """Store a study and queue it; then wait up to `wait_s` for it to end."""
        authorize(caller, "submit")
        arguments = (caller, submission, idempotency_key)
        if not submission.uploads and _is_small(submission):
            new = _new_study(*arguments)
        else:
            async with self._own_checks[caller.name], self._checks:
                new = await asyncio.to_thread(_new_study, *arguments)
        action = "submit and view" if wait_s else "submit"
        item = new, audit.Entry(caller.name, action, new.id, 1, opinion_shown=bool(wait_s))
        with self._waiters.watch(new.id) as bell:
            if new.draft.alone:
                [added] = await asyncio.to_thread(self._add, [item])
            else:
                added = await self._add_small(item)
            if added:
                return await self._waiters.wait(new.as_stored(), bell, wait_s)
        earlier_id = await asyncio.to_thread(self._earlier, new)
        return await self._stored.fetch_when_ended(caller, earlier_id, None, wait_s)

    def cancel(self, caller: Caller, idempotency_key: str) -> str | None:
        """Store nothing under this key from now on. If it is too late, return the study's id."""
        authorize(caller, "submit")
        with self._database.write() as connection:
            return cancellations.cancel(connection, caller.name, idempotency_key)

    def reanalyse(
        self,
        caller: Caller,
        study_id: str,
        poses: Sequence[ViewPose] = (),
        revision: int | None = None,
        note: str | None = None,
    ) -> StoredStudy:
        """Queue a new revision for the active bundle, with any corrected fits.

        `revision` is the one that the caller saw. A later one may hold other volumes.
        """
        authorize(caller, "reanalyse")
        study, submission, held = self.inputs(caller, study_id, revision)
        with self._database.read() as connection:
            shown = search.display(connection, study.id, study.revision) if poses else None
        if poses := [given for given in poses if not _repeats(given, shown or Display())]:
            submission = with_poses(submission, poses)
        return self.revise(caller, study, submission, held, _cause(poses), note)

    def inputs(
        self, caller: Caller, study_id: str, revision: int | None
    ) -> tuple[StoredStudy, Submission, images.Held]:
        """For this layer only: a revision that can be followed, and what it was made from."""
        with self._database.read() as connection:
            study = self._stored.find(connection, caller, study_id, revision)
            request = studies.request_of(connection, study.id, study.revision)
            files = studies.uploads_of(connection, study.id, study.revision)
            held = images.held_by(connection, study.id, study.revision)
        if request is None or study.status == "receiving":
            raise ConflictError("The study is still arriving or being erased. Try again later.")
        if study.status in CLOSED:
            raise ConflictError(
                f"The study is {study.status}, with nothing to analyse. {study.reason}"
            )
        return study, studies.as_submission(request, files, study.kind), held

    def revise(
        self,
        caller: Caller,
        study: StoredStudy,
        submission: Submission,
        held: images.Held,
        cause: Cause,
        note: str | None,
        also: Callable[[Connection, int], None] | None = None,
    ) -> StoredStudy:
        """For this layer only. `also` gets the transaction and the new revision's number."""
        revised = draft(submission, first=False)
        revised = replace(revised, images=held, made_by=caller.name, cause=cause, note=note)
        # The command line may ask for a whole archive; a person at a page waits for one study.
        revised = replace(revised, background=study.imported and caller is OPERATOR)
        number = study.revision + 1
        with self._database.write() as connection:
            self.admit(connection, 1)
            if not studies.revise(connection, study.id, study.revision, revised):
                raise ConflictError("The study has a later revision. Open that and try again.")
            if also:
                also(connection, number)
            audit.record(connection, audit.Entry(caller.name, _ACTIONS[cause], study.id, number))
            queued = self._stored.find(connection, caller, study.id)
        self._dispatch.wake(revised.alone)
        return queued

    def admit(self, connection: Connection, count: int) -> None:
        """Refuse more work while the queue is full."""
        if self._waiting >= self._max_queue or time.monotonic() > self._counted_at + _RECOUNT_S:
            self._waiting, self._counted_at = queue.backlog(connection)[0], time.monotonic()
        if self._waiting >= self._max_queue:
            raise BusyError(
                f"{self._waiting} studies are waiting, and the limit is {self._max_queue}. "
                "Nothing was stored; send this one again later."
            )
        self._waiting += count

    def _add(self, items: list[tuple[NewStudy, audit.Entry]]) -> list[bool]:
        # Only a study with a key can be turned away, so the others' entries need not wait.
        certain = audit.rows([entry for new, entry in items if not new.idempotency_key])
        plain = not any(new.idempotency_key or new.draft.submission.uploads for new, _ in items)
        with self._database.write_once() if plain else self._database.write() as connection:
            self.admit(connection, len(items))
            taken = studies.add(connection, [new for new, _ in items], certain)
            added = {new.id: new for new in cancellations.undo_cancelled(connection, taken)}
            keyed = (entry for new, entry in items if new.idempotency_key and new.id in added)
            audit.record(connection, *keyed)
        for alone in {new.draft.alone for new in added.values()}:
            self._dispatch.wake(alone)
        return [new.id in added for new, _ in items]

    def _earlier(self, new: NewStudy) -> str:
        with self._database.read() as connection:
            found = studies.keyed(connection, new.owner, new.idempotency_key or "")
        if found is None:
            raise ConflictError(
                "The study under this Idempotency-Key was cancelled or just erased. Send it again."
            )
        study_id, content_digest = found
        if content_digest != new.content_digest:
            raise RefusedError(
                "This Idempotency-Key was already used for other content. Use a new key."
            )
        return study_id


def _repeats(given: ViewPose, shown: Display) -> bool:
    """Whether it is the accepted fit that the caller saw, which other views helped to shape."""
    views = shown.ventricles
    meant = given.among([(v.phase, v.position, v.attenuation_corrected) for v in views])
    if not given.pose or len(meant) != 1:
        return False
    return views[meant[0]].found and LongAxis.of_view(views[meant[0]]).is_kept_by(given.pose)


def _cause(poses: Sequence[ViewPose]) -> Cause:
    if any(given.pose for given in poses):
        return "fit-corrected"
    return "fit-restored" if poses else "reanalysed"


def _is_small(submission: Submission) -> bool:
    return len(submission.request) + sum(len(u.data) for u in submission.uploads) <= _SMALL_BYTES


def _new_study(caller: Caller, submission: Submission, idempotency_key: str | None) -> NewStudy:
    content_digest = _digest(submission) if idempotency_key else None
    return NewStudy(caller.name, draft(submission), idempotency_key, content_digest)


def _digest(submission: Submission) -> str:
    # Names count, since `stress.csv` says what a file holds.
    files = sorted(
        (u.phase or "", u.name, hashlib.sha256(u.data).digest()) for u in submission.uploads
    )
    return hashlib.sha256(repr((submission.kind, submission.request, files)).encode()).hexdigest()
