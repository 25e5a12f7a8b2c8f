"""The studies and reads that count as labels: for the export, and so for `evaluate` and `adapt`,
and for the site performance page."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from itertools import islice
from typing import Any

from sqlalchemy import Connection

from myopolar.cohorts.study import majority
from myopolar.domain.patient import StudyIdentity
from myopolar.domain.read import Angiography, RecordedPerfusion, RecordedRead, Workstation
from myopolar.store import reads
from myopolar.store.reads import Reported

_REPORTS_AT_ONCE = 200  # they are large


@dataclass(frozen=True, slots=True)
class SiteCase:
    """A perfusion study as its newest analysis left it, with the entries that still stand."""

    id: str
    day: date
    identity: StudyIdentity
    newest: Reported
    record: list[RecordedRead]

    @property
    def patient(self) -> tuple[str | None, str]:
        who = self.identity.patient
        return (who.issuer, who.id) if who.id else (None, self.id)

    @property
    def angiography(self) -> Angiography | None:
        """It is no opinion, so the last result always counts."""
        return next((e.angiography for e in reversed(self.record) if e.angiography), None)

    @property
    def workstation(self) -> Workstation:
        """The last of each figure that a lab's log gave. They too are no opinion."""
        figures: dict[str, Any] = {}
        for entry in self.record:
            if entry.logged and not entry.lapsed:
                figures |= entry.logged.workstation.model_dump(exclude_none=True)
        return Workstation(**figures)

    def entries(self, unblinded: bool) -> dict[str, RecordedRead]:
        """Each reader's last read from before they saw the opinion, or else their last of all."""
        return {
            entry.reader: entry
            for entry in self.record
            if entry.perfusion and not entry.lapsed and (unblinded or not entry.opinion_shown)
        }

    def reads(self, unblinded: bool) -> dict[str, RecordedPerfusion]:
        """What those entries say."""
        return {name: e.perfusion for name, e in self.entries(unblinded).items() if e.perfusion}

    def abnormal(self, unblinded: bool) -> bool | None:
        """The label that `evaluate` takes from the export. An undecided read has no vote."""
        return majority(read.abnormal for read in self.reads(unblinded).values())


def site_cases(
    connection: Connection, only_read_by: str | None = None, most: int | None = None
) -> Iterator[SiteCase]:
    """The studies with a read of their present images or an angiography result, up to `most`."""
    records = reads.standing(connection, only_read_by, most)
    remaining = iter(records)
    while study_ids := list(islice(remaining, _REPORTS_AT_ONCE)):
        for study_id, newest in sorted(reads.newest_reports(connection, study_ids).items()):
            identity = StudyIdentity.model_validate_json(newest.identity_json)
            yield SiteCase(study_id, newest.day, identity, newest, records[study_id])
