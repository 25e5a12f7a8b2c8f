"""Which stored study each visit is, which holds each pair, and the revisions that they need."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from myopolar.domain.errors import RefusedError, TooLargeError
from myopolar.intake.assembly import Assembly, Decision, Pair, Visit, assemble
from myopolar.jobs.assembly.revisions import NewRevision, Reviser, digest_of
from myopolar.store.database import Database
from myopolar.store.images import StoredImage
from myopolar.store.incoming_studies import IncomingStudy
from myopolar.store.studies import new_study_id


class Holdings(NamedTuple):
    """What is stored of some related studies."""

    studies: list[IncomingStudy]
    images: list[StoredImage]
    decisions: list[Decision]


class Ruling(NamedTuple):
    """A person's decision on a study. `whole_id` is the study that is to hold it as a half."""

    actor: str
    kind: Literal["together", "apart", "alone", "open"]
    study_id: str
    whole_id: str | None = None


@dataclass(slots=True)
class Plan:
    """The dictionaries after `study_of` go by study id."""

    assembly: Assembly
    decisions: list[Decision]
    study_of: dict[Visit, IncomingStudy]
    whole_of: dict[str, IncomingStudy] = field(default_factory=dict)  # of each pair's other half
    revisions: dict[str, NewRevision | None] = field(default_factory=dict)
    examined: dict[str, str] = field(default_factory=dict)


def plan_for(
    database: Database, held: Holdings, pairing_days: float, ruling: Ruling | None
) -> Plan:
    """Reads files, and changes nothing."""
    instances = {image.id: instance for image in held.images if (instance := image.instance)}
    reviser, decisions = Reviser(database, instances), held.decisions
    assembly = assemble(instances, decisions, pairing_days)
    if ruling:
        decisions = _after(ruling, reviser, assembly, held)
        assembly = assemble(instances, decisions, pairing_days)
    plan = Plan(assembly, decisions, _studies_of(assembly, held))
    for pair in assembly.pairs:
        halves = _whole_first(pair, plan.study_of, ruling.whole_id if ruling else None)
        (whole, _), (half, visit) = halves
        try:
            plan.revisions[whole.id] = reviser.of_pair(halves)
        except (RefusedError, TooLargeError) as refusal:
            if ruling and ruling.whole_id == whole.id:
                raise RefusedError(f"These cannot be read together. {refusal}") from refusal
            assembly.questions.append(pair)  # each is read alone, and a person hears of it
        else:
            plan.revisions[half.id] = reviser.of_half(half, visit, whole.id)
            plan.whole_of[half.id] = whole
            plan.examined[whole.id] = digest_of({*pair[0].images, *pair[1].images})
    if ruling and ruling.whole_id and ruling.study_id not in plan.whole_of:
        raise _not_a_pair()
    visit_of = {study.id: visit for visit, study in plan.study_of.items()}
    for study in (*plan.study_of.values(), *held.studies):
        if study.id not in plan.revisions:
            own = visit_of.get(study.id)
            plan.revisions[study.id] = reviser.of_lone(study, own)
            plan.examined[study.id] = digest_of(set(own.images if own else ()))
    return plan


def _after(ruling: Ruling, reviser: Reviser, assembly: Assembly, held: Holdings) -> list[Decision]:
    """The decisions, with the ruling in place of all earlier ones on its visits."""
    if ruling.kind == "apart":
        numbers = reviser.held(ruling.study_id)
        visits = [
            *dict.fromkeys(assembly.visit_with[n] for n in numbers if n in assembly.visit_with)
        ]
    else:
        named = ruling.study_id, ruling.whole_id
        visits = [v for v, study in _studies_of(assembly, held).items() if study.id in named]
    firsts = [min(visit.images) for visit in visits]
    if ruling.kind == "open":  # the half that it was parted from is free of it too
        return [
            d
            for d in held.decisions
            if {assembly.visit_with.get(n or 0) for n in (d.image, d.other_image)}.isdisjoint(
                visits
            )
        ]
    if ruling.kind == "alone":
        new = [Decision("alone", image) for image in firsts]
    elif len(firsts) == 2:
        new = [Decision(ruling.kind, *firsts), Decision(ruling.kind, *firsts[::-1])]
    else:
        raise _not_a_pair()
    return [d for d in held.decisions if assembly.visit_with.get(d.image) not in visits] + new


def _not_a_pair() -> RefusedError:
    return RefusedError(
        "These are not one patient's rest and stress. GET /pairs lists each study's candidates."
    )


def _studies_of(assembly: Assembly, held: Holdings) -> dict[Visit, IncomingStudy]:
    """A visit keeps its study, with its reads, even when a PACS gives it another Study UID."""
    homes: dict[Visit, list[str]] = {visit: [] for visit in assembly.visits}
    for image in held.images:
        if image.id in assembly.visit_with:
            homes[assembly.visit_with[image.id]].append(image.study_id)
    keys, free = {visit.key for visit in homes}, {study.id: study for study in held.studies}
    study_of = {}
    for visit, own in sorted(homes.items(), key=lambda item: min(item[0].images)):
        suited = [
            (study.id not in own, study.never_analysed or bool(study.paired_into), study.id)
            for study in free.values()
            if study.key == visit.key or (study.id in own and study.key not in keys)
        ]
        imported = all(study.imported for study in held.studies if study.id in own)
        new = IncomingStudy(new_study_id(), held.studies[0].owner, visit.key, imported=imported)
        study_of[visit] = free.pop(min(suited)[-1]) if suited else new
    return study_of


def _whole_first(
    pair: Pair, study_of: Mapping[Visit, IncomingStudy], chosen_id: str | None
) -> Sequence[tuple[IncomingStudy, Visit]]:
    """The pair goes on under the id that a person chose, that it has, or that callers know best.

    They do not know an imported study's.
    """
    halves = [(study_of[visit], visit) for visit in pair]
    holding = {study.paired_into for study, _ in halves}

    def rank(half: tuple[IncomingStudy, Visit]) -> tuple[object, ...]:
        one = half[0]
        return one.id != chosen_id, one.id not in holding, one.imported, one.never_analysed, one.id

    return sorted(halves, key=rank)
