"""Bringing stored studies into line with what `intake.assembly` makes of a patient's images.

Files are inspected outside any transaction, which then checks that nothing has changed.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import timedelta

from sqlalchemy import Connection

from myopolar.domain.errors import ConflictError, RefusedError, TooLargeError
from myopolar.domain.instance import Instance
from myopolar.intake.assembly import Assembly, Decision, Pair, Visit, assemble
from myopolar.jobs.assembly.revisions import NewRevision, Reviser
from myopolar.settings import Settings
from myopolar.store import audit, deliveries, images, incoming_studies, reads, studies
from myopolar.store.columns import now
from myopolar.store.database import Database
from myopolar.store.images import StoredImage
from myopolar.store.incoming_studies import IncomingStudy
from myopolar.store.studies import NewStudy, new_study_id

_AUTOMATIC = "pairing"  # the audit trail's actor


@dataclass(frozen=True, slots=True)
class Ruling:
    """A person's decision on one study. With `whole_id`, that study is to hold the pair."""

    actor: str
    action: str
    study_id: str
    decisions: Mapping[str, Decision]  # by study id: its own, and any that it overrules
    whole_id: str | None = None


@dataclass(slots=True)
class _Plan:
    assembly: Assembly
    study_of: dict[Visit, IncomingStudy]
    whole_of: dict[str, IncomingStudy] = field(default_factory=dict)  # by its other half's id
    revisions: dict[str, NewRevision | None] = field(default_factory=dict)


def assemble_next(settings: Settings, database: Database) -> bool:
    """Assemble one patient whose images have gone quiet. False if none is due."""
    with database.read() as connection:
        if not incoming_studies.next_due(connection):
            return False
    with database.write() as connection:
        incoming_studies.lock(connection)
        if (study_id := incoming_studies.next_due(connection)) is None:
            return False
        due = {
            s.id: s.quiet_at for s in incoming_studies.related(connection, study_id) if s.quiet_at
        }
        quiet_at = max(due.values())
        arriving = quiet_at > now()
        # If it is quiet, this is a lease that keeps other workers off the patient.
        until = quiet_at if arriving else now() + timedelta(0, settings.lease_s)
        incoming_studies.update(connection, due, due_at=until)
    if not arriving:
        with suppress(ConflictError):  # the studies have changed, and are still due
            reconcile(settings, database, study_id)
    return True


def reconcile(
    settings: Settings, database: Database, study_id: str, ruling: Ruling | None = None
) -> None:
    """Assemble the study with all that are related to it, and store what follows."""
    with database.read() as connection:
        related, stored = seen = _holdings(connection, study_id)
        days = incoming_studies.pairing_days(connection, settings.pairing_days)
    if any(study.quiet_at and study.quiet_at > now() for study in related):
        raise ConflictError("This patient's images are still arriving. Try again when it is quiet.")
    ruled = ruling.decisions if ruling else {}
    related = [replace(study, decision=ruled.get(study.id, study.decision)) for study in related]
    instances = _instances(database, stored)
    decisions = {study.key: study.decision for study in related if any(study.decision)}
    assembly = assemble(instances, decisions, days)
    plan = _planned(Reviser(database, instances), assembly, related, stored, ruling)

    with database.write() as connection:
        incoming_studies.lock(connection)
        if _holdings(connection, study_id, hold=True) != seen:
            raise ConflictError("This patient's studies have just changed. Look at them again.")
        for ruled_id, decision in ruled.items():
            incoming_studies.update(connection, [ruled_id], **decision._asdict())
        if ruling:
            audit.record(connection, audit.Entry(ruling.actor, ruling.action, ruling.study_id))
        _store_studies(connection, plan, related, ruling.actor if ruling else _AUTOMATIC)
        _store_images(connection, plan, stored, instances)


def _holdings(
    connection: Connection, study_id: str, hold: bool = False
) -> tuple[list[IncomingStudy], list[StoredImage]]:
    related = incoming_studies.related(connection, study_id, hold)
    return related, images.of_studies(connection, [study.id for study in related])


def _instances(database: Database, stored: Sequence[StoredImage]) -> dict[int, Instance]:
    """Images that came with a migration are described when they are first needed."""
    from myopolar.intake.dicom.instance import describe_instance  # pydicom is slow to import

    instances = {}
    for image in stored:
        if instance := image.instance:
            instances[image.id] = instance
            continue
        with database.read() as connection:
            files = images.files(connection, [image.id])
        with suppress(RefusedError, TooLargeError):
            for file in files:  # none, if it has just been erased
                instances[image.id] = describe_instance(file.data)
    return instances


def _planned(
    reviser: Reviser,
    assembly: Assembly,
    related: Sequence[IncomingStudy],
    stored: Sequence[StoredImage],
    ruling: Ruling | None,
) -> _Plan:
    plan = _Plan(assembly, _studies_of(assembly.visits, related, stored))
    for pair in assembly.pairs:
        halves = _whole_first(pair, plan.study_of, ruling.whole_id if ruling else None)
        (whole, _), (half, visit) = halves
        # Files that cannot be read together must not spoil a phase that can be read alone.
        with suppress(RefusedError, TooLargeError):
            plan.revisions[whole.id] = reviser.of_pair(halves)
            plan.revisions[half.id] = reviser.of_half(half, visit, whole.id)
            plan.whole_of[half.id] = whole
    if ruling and ruling.whole_id:
        made = plan.whole_of.get(ruling.study_id)
        if not made or made.id != ruling.whole_id:
            raise RefusedError(
                "These are not one patient's rest and stress, or cannot be read together. "
                "GET /pairs lists each study's candidates."
            )
    visit_of = {study.id: visit for visit, study in plan.study_of.items()}
    for study in (*plan.study_of.values(), *related):
        if study.id not in plan.revisions:
            plan.revisions[study.id] = reviser.of_lone(study, visit_of.get(study.id))
    return plan


def _studies_of(
    visits: Sequence[Visit], related: Sequence[IncomingStudy], stored: Sequence[StoredImage]
) -> dict[Visit, IncomingStudy]:
    """A visit keeps the study that its images belong to. Otherwise it takes a free or a new one."""
    home = {image.id: image.study_id for image in stored}
    free = {study.id: study for study in related}
    study_of = {}
    for visit in sorted(visits, key=lambda visit: min(visit.images)):
        homes = [home[number] for number in visit.images]
        if own := [study for study in free.values() if study.key == visit.key]:
            study_of[visit] = free.pop(max(own, key=lambda study: homes.count(study.id)).id)
        else:
            study_of[visit] = IncomingStudy(new_study_id(), related[0].owner, visit.key)
    return study_of


def _whole_first(
    pair: Pair, study_of: Mapping[Visit, IncomingStudy], chosen_id: str | None
) -> list[tuple[IncomingStudy, Visit]]:
    """The pair goes on under the id that a person chose, that it has, or that callers know best."""
    halves = [(study_of[visit], visit) for visit in pair]
    holding = {study.paired_into for study, _ in halves}
    return sorted(
        halves,
        key=lambda h: (h[0].id != chosen_id, h[0].id not in holding, h[0].never_analysed, h[0].id),
    )


def _store_studies(
    connection: Connection, plan: _Plan, related: Sequence[IncomingStudy], actor: str
) -> None:
    every = {study.id: study for study in (*related, *plan.study_of.values())}
    for study_id, revision in plan.revisions.items():
        if revision:
            _store_revision(connection, every[study_id], revision, actor)
    partner_uids = {whole.id: every[half].key.study_uid for half, whole in plan.whole_of.items()}
    phases = {study.id: visit.lone_phase for visit, study in plan.study_of.items()}
    for study in every.values():
        state = {"partner_uid": partner_uids.get(study.id), "lone_phase": phases.get(study.id)}
        incoming_studies.update(connection, [study.id], **state, quiet_at=None, due_at=None)
        whole = plan.whole_of.get(study.id)
        if (whole_id := whole.id if whole else None) != study.paired_into:
            _link(connection, study, whole_id, actor)
    questions = [(plan.study_of[a].id, plan.study_of[b].id) for a, b in plan.assembly.questions]
    incoming_studies.set_questions(connection, every, questions)


def _store_revision(
    connection: Connection, study: IncomingStudy, revision: NewRevision, actor: str
) -> None:
    draft, number = revision.draft, max(study.revision, 1)
    if not study.revision:
        studies.add(connection, [NewStudy(study.owner, draft, id=study.id)])
        incoming_studies.begin(connection, study.id, study.key)
    elif study.never_analysed or study.status == "receiving":
        studies.fill_in(connection, study.id, number, draft)
    else:
        studies.revise(connection, study.id, study.revision, draft)
        number += 1
        action = "withdraw" if draft.status == "withdrawn" else "revise"
        audit.record(connection, audit.Entry(actor, action, study.id, number))
    if number > 1:  # of a study that was never analysed, destinations have nothing to hear
        deliveries.owe_revision(connection, study.id, number)
    changed = {"images_revision": number} if revision.other_images else {}
    studies.update(connection, study.id, other_accession=revision.other_accession, **changed)
    incoming_studies.update(connection, [study.id], fingerprint=revision.fingerprint)


def _link(connection: Connection, half: IncomingStudy, whole_id: str | None, actor: str) -> None:
    """Whoever saw an opinion on these images cannot read them blind in their new study."""
    studies.update(connection, half.id, paired_into=whole_id)
    if half.paired_into:
        audit.record(connection, audit.Entry(actor, f"unpair from {half.paired_into}", half.id))
        audit.carry_sightings(connection, half.paired_into, half.id)
    if whole_id:
        audit.record(connection, audit.Entry(actor, f"pair into {whole_id}", half.id))
        audit.carry_sightings(connection, half.id, whole_id)
        reads.copy_angiography(connection, half.id, whole_id)


def _store_images(
    connection: Connection,
    plan: _Plan,
    stored: Sequence[StoredImage],
    instances: Mapping[int, Instance],
) -> None:
    replaced, by_id = plan.assembly.replaced, {image.id: image for image in stored}
    for image in stored:
        if image.instance_json is None and image.id in instances:
            images.describe(connection, image.id, instances[image.id])
    for visit, study in plan.study_of.items():
        images.move(
            connection, [n for n in visit.images if by_id[n].study_id != study.id], study.id
        )
    changed = (image.id for image in stored if image.replaced_by != replaced.get(image.id))
    images.set_replaced(connection, {number: replaced.get(number) for number in changed})
    # A copy under the same UID, as from both the camera and the PACS, says nothing of its own.
    copies = [
        n for n, current in replaced.items() if n > current and by_id[n].name == by_id[current].name
    ]
    images.delete_unless_named(connection, copies)
