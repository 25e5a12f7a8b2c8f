"""Taking in an archive's studies. They are stored and assembled as a PACS's would be.

A study is stored in one transaction, with a note of what its source listed, so an import that is
stopped at any point goes on from there when it is run again.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import date, timedelta
from enum import Enum
from typing import NamedTuple

from sqlalchemy import Connection

from myopolar.domain.caller import OPERATOR
from myopolar.domain.errors import ConflictError, RefusedError, TooLargeError
from myopolar.domain.instance import Arrival, Instance, names_a_person
from myopolar.domain.outcome import Status
from myopolar.domain.submission import Upload
from myopolar.intake.dicom.header import header_of
from myopolar.intake.dicom.instance import why_not_analysed
from myopolar.intake.versions import group_by
from myopolar.jobs.assembly.reconciling import reconcile
from myopolar.jobs.runner import Runner
from myopolar.service.core import Service
from myopolar.service.receiving import DICOM_OWNER, check_header, keep
from myopolar.store import images, imports, incoming_studies, queue
from myopolar.store.columns import now


class Fate(Enum):
    """What became of a study. A note holds the name, so none is ever renamed."""

    IMPORTED = "imported"
    COMPLETED = "imported before, and given images that it lacked"
    UNCHANGED = "imported before"
    HERE = "left as it is: it was sent here, and is no import"
    ERASED = "left out: it was erased here (--erased brings it back)"
    NO_HEART = "left out: no reconstruction of myocardial perfusion"
    DAMAGED = "left out: a file is damaged or past a limit"
    UNFETCHED = "not fetched: run the import again"


class Offer(NamedTuple):
    """What a source has of a study. `listing` changes when that does."""

    listing: str
    files: Callable[[], Iterable[Upload]]  # every reconstruction, and perhaps more
    projections: Callable[[], Iterable[Upload]]  # and other nuclear images of the heart


class PastStudy(NamedTuple):
    """One Study Instance UID at a source."""

    uid: str
    patient_id: str | None
    day: date | None
    offer: Callable[[], Offer]


class UnfetchedError(Exception):
    """The source did not give all of a study. It may another time."""


@dataclass(slots=True)
class Summary:
    """Each study has one fate. Series and files that were passed over count by their reason."""

    studies: Counter[Fate] = field(default_factory=Counter)
    passed_over: Counter[tuple[str, str]] = field(default_factory=Counter)  # by unit and reason
    problems: list[str] = field(default_factory=list)
    incomplete: bool = False  # the source has more than it listed


@dataclass(slots=True)
class Importer:
    """`again` disregards what earlier imports noted, and `erased_too` that a study was erased."""

    service: Service
    summary: Summary
    again: bool = False
    erased_too: bool = False

    def run(self, studies: Iterable[PastStudy]) -> Iterator[Fate]:
        """Newest first, as those are the likeliest priors. A patient's are assembled together."""
        newest_first = sorted(studies, key=lambda s: (s.day or date.min, s.uid), reverse=True)
        for patients in group_by(newest_first, _person):
            stored: set[str] = set()
            for study in patients:
                fate = self._import(study, stored)
                self.summary.studies[fate] += 1
                yield fate
            self._assemble(stored)

    def _import(self, study: PastStudy, stored: set[str]) -> Fate:
        database = self.service.database
        try:
            with database.read() as connection:
                barred = self._barred(connection, study.uid, [])
                note = None if self.again else imports.note_on(connection, study.uid)
            if barred:
                return barred
            offer = study.offer()
            if note and note.listing == offer.listing:
                return Fate[note.fate]
            wanted = self._wanted(offer)
            with database.write() as connection:
                fate, study_ids = self._store(connection, study.uid, wanted)
                if fate is not Fate.ERASED:
                    later = Fate.UNCHANGED if study_ids else fate
                    noted = imports.Note(offer.listing, later.name)
                    imports.note(connection, [imports.digest_of(study.uid)], noted)
        except (RefusedError, TooLargeError, ConflictError, UnfetchedError) as error:
            self.summary.problems.append(f"Study {study.uid}: {error}")
            return Fate.UNFETCHED if isinstance(error, UnfetchedError) else Fate.DAMAGED
        stored |= study_ids
        return fate

    def _barred(
        self, connection: Connection, study_uid: str, instances: Sequence[Instance]
    ) -> Fate | None:
        """An archive's copy must not add to, correct or withdraw a study that was sent here."""
        if not all(imports.filed_under(connection, study_uid).values()):
            return Fate.HERE
        if instances and imports.were_sent(connection, instances):
            return Fate.HERE
        if not self.erased_too and imports.any_erased(connection, _uids(study_uid, instances)):
            return Fate.ERASED
        return None

    def _wanted(self, offer: Offer) -> list[Arrival]:
        """Reconstructions. One that does not state its phase can learn it from its projections."""
        wanted, others = [], []
        for file in offer.files():
            if reason := why_not_analysed(header := header_of(file)):
                others.append(file)
                self.summary.passed_over["file", reason] += 1
            else:
                wanted.append(check_header(header))
        if not all(arrival.instance.phase for arrival in wanted):
            for file in (*others, *offer.projections()):
                with suppress(RefusedError, TooLargeError):
                    if (arrival := check_header(header_of(file))).instance.role == "cardiac":
                        wanted.append(arrival)
        return wanted

    def _store(
        self, connection: Connection, study_uid: str, wanted: Sequence[Arrival]
    ) -> tuple[Fate, set[str]]:
        """Also returns the studies that got images."""
        incoming_studies.lock(connection)
        instances = [arrival.instance for arrival in wanted]
        if barred := self._barred(connection, study_uid, instances):
            return barred, set()
        if not wanted:
            return Fate.NO_HEART, set()
        imports.forget(connection, _uids(study_uid, instances))
        before = imports.filed_under(connection, study_uid)
        # An older version of an image would otherwise come again as the newest.
        held = (image.instance for image in images.of_studies(connection, before))
        known = {(instance.header, instance.pixels) for instance in held if instance}
        study_ids = {
            keep(self.service, connection, OPERATOR, DICOM_OWNER, arrival, imported=True)
            for arrival in wanted
            if (arrival.instance.header, arrival.instance.pixels) not in known
        }
        if not study_ids:
            return Fate.UNCHANGED, study_ids
        return Fate.COMPLETED if before else Fate.IMPORTED, study_ids

    def _assemble(self, study_ids: set[str]) -> None:
        """At once, so that no worker has a pile of them to get through before today's."""
        settings, database = self.service.settings, self.service.database
        if not study_ids:
            return
        with database.write() as connection:
            incoming_studies.lock(connection)
            ours = [s.id for s in incoming_studies.some(connection, study_ids) if s.imported]
            lease = now() + timedelta(0, settings.lease_s)
            incoming_studies.update(connection, ours, quiet_at=now(), due_at=lease)
        for study_id in ours:
            with database.read() as connection:
                waits = any(s.quiet_at for s in incoming_studies.some(connection, [study_id]))
            if waits:
                with suppress(ConflictError):  # the patient is here today: a worker will do it
                    reconcile(settings, database, study_id)


def statuses(service: Service) -> dict[Status, int]:
    """How many imported studies have each status. A pair counts once."""
    with service.database.read() as connection:
        return imports.statuses(connection)


def unanalysed(service: Service) -> int:
    """How many imported studies have yet to be assembled or analysed."""
    with service.database.read() as connection:
        return imports.unassembled(connection) + queue.unfinished_background(connection)


@contextmanager
def analysing(service: Service) -> Iterator[None]:
    """Be a worker for the while. It delivers nothing and erases nothing."""
    settings = service.settings.model_copy(update={"destinations": {}, "retention_days": None})
    runner = Runner(settings, service.database, announce=lambda _: None)
    runner.start()
    try:
        yield
    finally:
        runner.stop()


def _person(study: PastStudy) -> object:
    return study.patient_id if names_a_person(study.patient_id) else study


def _uids(study_uid: str, instances: Iterable[Instance]) -> set[str]:
    return {study_uid, *(instance.series_uid for instance in instances)}
