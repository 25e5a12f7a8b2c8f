"""Filing results in a patient's chart, by FHIR or HL7 v2, so that one of a study is live there."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial

from myopolar.domain.display import Display
from myopolar.domain.errors import UndeliveredError
from myopolar.domain.patient import Patient
from myopolar.domain.release import Edition, Release, withdrawal
from myopolar.domain.stored import StoredStudy
from myopolar.jobs.delivery import mllp_sender
from myopolar.jobs.delivery.fhir_sender import find_subject, transact
from myopolar.jobs.delivery.holdings import Holding, filler_number
from myopolar.reports.fhir import Json, fhir_bundle, fhir_withdrawal, subject
from myopolar.reports.hl7 import Parties, hl7_message
from myopolar.reports.pdf.release_page import release_pdf
from myopolar.settings import Destination
from myopolar.store import search
from myopolar.store.database import Database

_ACKNOWLEDGED_WITHIN_S = 30


class FhirChart:
    """A FHIR server, for the length of one attempt."""

    def __init__(self, database: Database, destination: Destination) -> None:
        self._database, self._destination = database, destination
        self._find = cache(partial(find_subject, destination))

    def withdraw(self, recalled: Sequence[Holding], by: StoredStudy) -> None:
        for one in recalled:
            bundle = fhir_withdrawal(withdrawal([one.edition], by), one.observations, self._subject)
            transact(self._destination, bundle)

    def prepare(self, release: Release, replaced: Sequence[Holding]) -> Callable[[], None]:
        """Raises `UndeliveredError` if it has no patient there. What it returns sends it."""
        self._find(release.edition.identity.patient)
        retired = [(one.edition, one.observations) for one in replaced]
        pdf = _pdf(self._database, release) if self._destination.pdf else None
        bundle = fhir_bundle(release, pdf, retired, self._subject)
        return partial(transact, self._destination, bundle)

    def _subject(self, patient: Patient) -> Json:
        """What was sent must be retired even if its patient can no longer be found."""
        try:
            return self._find(patient)
        except UndeliveredError as error:
            if not error.final:
                raise
            return subject(patient, self._destination.issuer_of(patient))


class Hl7Chart:
    """An HL7 v2 receiver. A message replaces whatever has its filler order number."""

    def __init__(self, database: Database, destination: Destination) -> None:
        self._database, self._destination = database, destination

    def withdraw(self, recalled: Sequence[Holding], by: StoredStudy) -> None:
        for number, editions in self._by_number(recalled).items():
            self._send(self._message(withdrawal(editions, by), number))

    def prepare(self, release: Release, replaced: Sequence[Holding]) -> Callable[[], None]:
        """What it returns sends it, and then cancels what it replaces under another number."""
        number = self._number(release.edition)
        messages = [self._message(release, number)]
        said = f"Replaced by the report marked “{release.edition.reference}”."
        for other, editions in self._by_number(replaced).items():
            if other != number:
                notice = replace(withdrawal(editions, release.study), impression=said)
                messages.append(self._message(notice, other))
        return partial(self._send, *messages)

    def _number(self, edition: Edition) -> str:
        with self._database.read() as connection:
            return filler_number(connection, edition)

    def _by_number(self, held: Sequence[Holding]) -> dict[str, list[Edition]]:
        numbered = defaultdict(list)
        for one in held:
            numbered[self._number(one.edition)].append(one.edition)
        return numbered

    def _message(self, release: Release, number: str) -> bytes:
        to = self._destination
        issuer = to.issuer_of(release.edition.identity.patient)
        names = to.sending_facility, to.receiving_application, to.receiving_facility
        pdf = _pdf(self._database, release) if to.pdf else None
        return hl7_message(release, number, pdf, Parties(*names, issuer))

    def _send(self, *messages: bytes) -> None:
        for message in messages:
            mllp_sender.send(self._destination, message, _ACKNOWLEDGED_WITHIN_S)


def as_fhir(database: Database, release: Release) -> Json:
    """For no server in particular. The caller of this audits it."""
    return fhir_bundle(release, _pdf(database, release))


def as_hl7(database: Database, release: Release) -> bytes:
    """For no receiver in particular. The caller of this audits it."""
    with database.read() as connection:
        number = filler_number(connection, release.edition)
    return hl7_message(release, number, _pdf(database, release))


def display_of(database: Database, release: Release) -> Display:
    """The pictures that were stored with its revision."""
    with database.read() as connection:
        return search.display(connection, release.study.id, release.study.revision) or Display()


def _pdf(database: Database, release: Release) -> bytes:
    return release_pdf(release, display_of(database, release))
