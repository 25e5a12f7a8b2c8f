"""Recording and showing clinicians' reads."""

from myopolar.domain.caller import Caller
from myopolar.domain.errors import ConflictError
from myopolar.domain.outcome import CLOSED, ENDED
from myopolar.domain.read import Read, RecordedRead
from myopolar.service.access import authorize
from myopolar.service.studies import Studies
from myopolar.store import audit, reads
from myopolar.store.columns import now
from myopolar.store.database import Database

_SAID = {"revision", "perfusion", "angiography"}


class Reads:
    """Whether the opinion had been shown comes from the audit trail, not from the reader."""

    def __init__(self, database: Database, stored: Studies) -> None:
        self._database = database
        self._stored = stored

    def record(
        self,
        caller: Caller,
        study_id: str,
        read: Read,
        revision: int | None = None,
        *,
        once: bool = False,
    ) -> RecordedRead:
        """With `once`, a repeat of the caller's last entry adds nothing, so it is safe to retry."""
        authorize(caller, "read")
        with self._database.write() as connection:
            study = self._stored.held(connection, caller, study_id, revision)
            if read.perfusion and study.status not in ENDED:
                raise ConflictError(f"The study is {study.status}. Read it once it has ended.")
            if study.status in CLOSED:
                raise ConflictError(f"The study is {study.status}. {study.reason}")
            recorded = RecordedRead(
                reader=caller.name,
                revision=study.revision,
                recorded_at=now(),
                opinion_shown=audit.saw_opinion(connection, caller.name, study.id),
                perfusion=read.perfusion,
                angiography=read.angiography,
            )
            record = reads.of_study(connection, study.id) if once else []
            own = [entry for entry in record if entry.reader == caller.name]
            if own and own[-1].model_dump(include=_SAID) == recorded.model_dump(include=_SAID):
                return own[-1]
            reads.add(connection, study.id, recorded)
            audit.record(connection, audit.Entry(caller.name, "read", study.id, study.revision))
            return reads.of_study(connection, study.id)[-1]

    def of_study(self, caller: Caller, study_id: str) -> list[RecordedRead]:
        """Oldest first. A blinded reader sees no one else's until they have recorded their own."""
        authorize(caller, "read")
        with self._database.write() as connection:
            study = self._stored.find(connection, caller, study_id)
            found = reads.of_study(connection, study.id)
            if self._stored.hides_from(connection, caller, study.id):
                found = [read for read in found if read.reader == caller.name]
            if found:
                audit.record(connection, audit.Entry(caller.name, "view reads", study.id))
        return found
