"""What a PACS or a chart may hold of a study, and which of that a new result replaces."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from uuid import UUID, uuid5

from sqlalchemy import Connection

from myopolar.domain.final_release import final_edition
from myopolar.domain.patient import StudyIdentity
from myopolar.domain.release import Edition
from myopolar.reports.hl7 import ID_LENGTH
from myopolar.settings import Destination
from myopolar.store import deliveries, finals, search, studies


@dataclass(frozen=True, slots=True)
class Holding:
    """An opinion or a signed version that was sent, or may have been."""

    edition: Edition
    observations: int
    replaced_the_rest: bool  # it surely arrived, and retired all before it, as 0.1.0 did not


def key_lacking(identity: StudyIdentity, destination: Destination) -> str | None:
    """What the destination files results under, if the study has none."""
    if destination.kind == "dicom":
        return None if identity.study_uid else "Study Instance UID"
    return None if identity.patient.id else "patient id"


def holdings(
    connection: Connection, study_id: str, name: str, destination: Destination
) -> list[Holding]:
    """Oldest first. The deliveries say so, since today's rules may release less than went then."""
    counts = deliveries.observations(connection, study_id, name)
    versions = {final.version: final for final in finals.of_study(connection, study_id)}
    found = []
    for delivery in deliveries.of_study(connection, study_id):
        if delivery.destination != name:
            continue
        count = counts.get((delivery.revision, delivery.final_version or 0), 0)
        study = search.one(connection, study_id, delivery.revision)
        if study is None or key_lacking(study.identity, destination):
            continue
        if final := versions.get(delivery.final_version or 0):
            edition = final_edition(final, study)
        else:
            edition = Edition.of(study, destination.research)
        if edition.ended_at:
            went = count > 0
        else:  # of 0.1.0, counted afterwards from each report, sent or not, that was not erased
            reported = study.status in ("done", "withdrawn") and study.kind == "perfusion"
            retried = delivery.status == "skipped" and count > 0  # which forgets its attempts
            went = reported and (delivery.may_have_arrived or retried)
        if went:
            whole = bool(edition.ended_at) and (delivery.status, delivery.detail) == ("sent", None)
            found.append(Holding(edition, count, whole))
    return sorted(found, key=lambda one: _place(one.edition))


def replaced_by(connection: Connection, new: Edition, held: Sequence[Holding]) -> list[Holding]:
    """Those that may still be live there. One that was withdrawn is in error, and stays so."""
    earlier = [one for one in held if _place(one.edition) < _place(new)]
    since = max((n for n, one in enumerate(earlier) if one.replaced_the_rest), default=0)
    recalls, opened = studies.recalls(connection, new.study_id), _opened_in(connection, new)
    return [
        one
        for one in earlier[since:]
        if (
            one.edition.first_signed_at == new.first_signed_at
            if one.edition.version
            else recalls.get(one.edition.revision, math.inf) > opened
        )
    ]


def filler_number(connection: Connection, edition: Edition) -> str:
    """HL7's name for a result, which its revisions, its signature and its amendments share.

    What follows a withdrawal is a new result. A copy that has lapsed must replace none.
    """
    study_id, opened = edition.study_id, _opened_in(connection, edition)
    breaks = [*studies.recalls(connection, study_id).values()]
    breaks += [final.withdrawn_in or 0 for final in finals.of_study(connection, study_id)]
    since = max((revision for revision in breaks if revision <= opened), default=0)
    name = edition.name if edition.lapsed else f"result since {since}"
    return uuid5(UUID(study_id), name).hex[-ID_LENGTH:]


def _opened_in(connection: Connection, edition: Edition) -> int:
    """An amendment continues the report that was first signed, whatever was recalled since."""
    versions = finals.of_study(connection, edition.study_id) if edition.version else ()
    same = (f.revision for f in versions if f.first_signed_at == edition.first_signed_at)
    return min(same, default=edition.revision)


def _place(edition: Edition) -> tuple[int, int]:
    return edition.revision, edition.version
