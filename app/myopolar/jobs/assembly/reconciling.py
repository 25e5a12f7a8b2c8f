"""Bringing stored studies into line with what `intake.assembly` makes of a patient's images.

Files are inspected outside any transaction, which then checks that nothing has changed.
"""

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta

from sqlalchemy import Connection

from myopolar.domain.errors import ConflictError, RefusedError, TooLargeError
from myopolar.domain.instance import Instance
from myopolar.domain.revision import Cause
from myopolar.jobs.assembly.planning import Holdings, Plan, Ruling, plan_for
from myopolar.jobs.assembly.revisions import NewRevision
from myopolar.settings import Settings
from myopolar.store import (
    audit,
    deliveries,
    finals,
    images,
    imports,
    incoming_studies,
    reads,
    studies,
)
from myopolar.store.columns import now
from myopolar.store.database import Database
from myopolar.store.images import StoredImage
from myopolar.store.incoming_studies import IncomingStudy
from myopolar.store.studies import NewStudy

_AUTOMATIC = "pairing"  # the audit trail's actor
_ACTIONS = {
    "together": "pair",
    "apart": "unpair",
    "alone": "leave unpaired",
    "open": "reopen pairing",
}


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
    held = _described(database, study_id)
    if any(study.quiet_at and study.quiet_at > now() for study in held.studies):
        raise ConflictError("This patient's images are still arriving. Try again when it is quiet.")
    with database.read() as connection:
        days = incoming_studies.pairing_days(connection, settings.pairing_days)
    plan = plan_for(database, held, days, ruling)

    with database.write() as connection:
        incoming_studies.lock(connection)
        if _holdings(connection, study_id, hold=True) != held:
            raise ConflictError("This patient's studies have just changed. Look at them again.")
        if ruling:
            images.replace_decisions(connection, held.decisions, plan.decisions)
            audit.record(
                connection, audit.Entry(ruling.actor, _ACTIONS[ruling.kind], ruling.study_id)
            )
        _store_studies(connection, plan, held, ruling.actor if ruling else _AUTOMATIC)
        _store_images(connection, plan, held)
        for revised in (one for one, revision in plan.revisions.items() if revision):
            finals.withdraw_if_misfiled(connection, revised)


def _holdings(connection: Connection, study_id: str, hold: bool = False) -> Holdings:
    related = incoming_studies.related(connection, study_id, hold)
    ids = [study.id for study in related]
    return Holdings(related, images.of_studies(connection, ids), images.decisions(connection, ids))


def _described(database: Database, study_id: str) -> Holdings:
    """What an image shows can relate it to further studies, whose images may be undescribed too."""
    tried: set[int] = set()
    while True:
        with database.read() as connection:
            held = _holdings(connection, study_id)
        waiting = [
            i
            for i in held.images
            if i.id not in tried and (not (own := i.instance) or own.to_decode)
        ]
        if not waiting:
            return held
        for image in waiting:
            tried.add(image.id)
            with suppress(RefusedError, TooLargeError):
                _describe(database, image)


def _describe(database: Database, image: StoredImage) -> None:
    """A migration leaves its images undescribed, and the listener its compressed ones undecoded."""
    from myopolar.intake.dicom.header import header_of  # slow imports
    from myopolar.intake.dicom.instance import describe_instance, with_decoded_pixels

    def keep(instance: Instance) -> None:
        with database.write() as connection:
            images.describe(connection, image.id, instance)

    with database.read() as connection:
        files = images.files(connection, [image.id])
    for file in files:  # none, if it has just been erased
        instance = image.instance or describe_instance(header_of(file))
        # Noted first, so that a file that crashes a codec can stop a worker only once.
        keep(tried := instance.model_copy(update={"to_decode": False}))
        if instance.to_decode:
            keep(with_decoded_pixels(tried, header_of(file)))


def _store_studies(connection: Connection, plan: Plan, held: Holdings, actor: str) -> None:
    every = {study.id: study for study in (*held.studies, *plan.study_of.values())}
    # A pair is imported only if both its halves are.
    sent = {w.id for half, w in plan.whole_of.items() if w.imported and not every[half].imported}
    for study_id, revision in plan.revisions.items():
        if revision:
            study, made_by = every[study_id], None if actor == _AUTOMATIC else actor
            draft = replace(revision.draft, made_by=made_by, cause=_cause(plan, study, revision))
            draft = replace(draft, background=study.imported and not made_by)
            _store_revision(connection, study, replace(revision, draft=draft), actor)
    for study_id in sent:
        imports.unmark(connection, study_id)
    visit_of = {study.id: visit for visit, study in plan.study_of.items()}
    for study in every.values():
        visit, whole = visit_of.get(study.id), plan.whole_of.get(study.id)
        incoming_studies.update(
            connection,
            [study.id],
            study_uid=(visit or study).key.study_uid,
            lone_phase=visit.lone_phase if visit else None,
            is_pair=study in plan.whole_of.values(),
            examined=plan.examined.get(study.id),
        )
        if (whole_id := whole.id if whole else None) != study.paired_into:
            _link(connection, study, whole_id, actor)
    incoming_studies.assemble_at(connection, every, None)
    questions = [(plan.study_of[a].id, plan.study_of[b].id) for a, b in plan.assembly.questions]
    incoming_studies.set_questions(connection, every, questions)


def _cause(plan: Plan, study: IncomingStudy, revision: NewRevision) -> Cause:
    was_paired = study.is_pair or bool(study.paired_into)
    is_paired = study.id in plan.whole_of or study in plan.whole_of.values()
    if revision.draft.status == "withdrawn":
        return "withdrawn"
    if was_paired == is_paired:
        return "images-changed"
    return "paired" if is_paired else "unpaired"


def _store_revision(
    connection: Connection, study: IncomingStudy, revision: NewRevision, actor: str
) -> None:
    draft, number = revision.draft, max(study.revision, 1)
    if not study.revision:
        studies.add(
            connection, [NewStudy(study.owner, draft, id=study.id, imported=study.imported)]
        )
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
    studies.set_other_accession(connection, study.id, revision.other_accession)
    studies.recall(connection, study.id, revision.standing, by=number)
    if number - 1 not in revision.same_images:
        finals.note_new_images(connection, study.id, number)
        reads.restore(connection, study.id, revision.same_images)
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


def _store_images(connection: Connection, plan: Plan, held: Holdings) -> None:
    """Every version goes to its visit's study. A study that was made only to receive them goes."""
    replaced, moves = plan.assembly.versions.replaced, defaultdict(list)
    left = {image.id: image.study_id for image in held.images}
    for image in held.images:
        visit = plan.assembly.visit_with.get(image.id)
        if visit and (home := plan.study_of[visit].id) != image.study_id:
            moves[image.study_id, home].append(image.id)
            del left[image.id]
    for (from_id, to_id), numbers in moves.items():
        images.move(connection, numbers, to_id)
        audit.carry_sightings(connection, from_id, to_id)
        reads.copy_angiography(connection, from_id, to_id)
    changed = (image.id for image in held.images if image.replaced_by != replaced.get(image.id))
    images.set_replaced(connection, {number: replaced.get(number) for number in changed})
    images.delete_unless_named(connection, plan.assembly.versions.resent)

    in_use = {study.id for study in plan.study_of.values()}
    in_use |= {home for number, home in left.items() if number not in plan.assembly.versions.resent}
    for study in held.studies:
        if study.never_analysed and study.id not in in_use:
            studies.take_back(connection, study.id)
