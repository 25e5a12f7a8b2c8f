"""From images that arrived one by one to studies: versions, then visits, then pairs.

`assemble` is a pure function. Its result depends on what the images say, on which version of each
is the newest, and on what people have decided. When the images came has no other part in it.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Literal, NamedTuple

from myopolar.domain.acquisition import Phase
from myopolar.domain.instance import Instance, names_a_person
from myopolar.domain.patient import Patient
from myopolar.intake.identity import difference
from myopolar.intake.versions import Images, Versions, VisitKey, group_by, versions_of, visit_of


class Decision(NamedTuple):
    """What a person has said of a visit. Images name the visits, since a PACS may change UIDs."""

    kind: Literal["together", "apart", "alone"]
    image: int
    other_image: int | None = None


@dataclass(frozen=True, eq=False)
class Visit:
    """One person's current images under one Study Instance UID."""

    key: VisitKey
    images: Images

    @cached_property
    def perfusion(self) -> list[Instance]:
        return [image for image in self.images.values() if image.role == "perfusion"]

    @cached_property
    def lone_phase(self) -> Phase | None:
        """Its phase, if it has only one and so could be half of a two-day study."""
        phases = {image.phase for image in self.perfusion if image.phase}
        return phases.pop() if len(phases) == 1 else None

    @cached_property
    def patients(self) -> set[Patient]:
        return {image.identity.patient for image in self.perfusion}


Pair = tuple[Visit, Visit]


class Assembly(NamedTuple):
    """Each image is replaced, or in one visit. A visit is in at most one of `pairs`."""

    versions: Versions
    visits: list[Visit]
    visit_with: dict[int, Visit]  # by every version that names the visit's patient
    pairs: list[Pair]
    questions: list[Pair]  # which only a person can make pairs


def assemble(images: Images, decisions: Sequence[Decision], pairing_days: float) -> Assembly:
    """The studies that these images make."""
    versions = versions_of(images)
    visits = _visits({n: images[n] for n in sorted(images.keys() - versions.replaced.keys())})
    visit_with = {number: visit for visit in visits for number in visit.images}
    for old, current in versions.replaced.items():
        if images[old].patient_id == images[current].patient_id:
            visit_with[old] = visit_with[current]
    said = {
        (d.kind, visit_with.get(d.image), visit_with.get(d.other_image or 0)) for d in decisions
    }
    return Assembly(versions, visits, visit_with, *_pairs(visits, said, pairing_days))


def _visits(images: Images) -> list[Visit]:
    """Files that are not nuclear count by their id alone, because converters respell names."""
    visits = []
    for numbers in group_by(images, lambda number: visit_of(images[number])):
        people = _people({images[n].identity.patient for n in numbers if images[n].nuclear})
        person = {patient: index for index, same in enumerate(people) for patient in same}
        own: dict[int, dict[int, Instance]] = defaultdict(dict)
        for number in numbers:
            own[person.get(images[number].identity.patient, 0)][number] = images[number]
        visits += [Visit(visit_of(images[numbers[0]]), own[index]) for index in sorted(own)]
    return visits


def _people(patients: Iterable[Patient]) -> list[list[Patient]]:
    """The fullest descriptions come first. One that could be either of two people joins neither."""
    people: list[list[Patient]] = []
    described = {patient.model_dump_json(exclude_defaults=True): patient for patient in patients}
    for _, patient in sorted(described.items(), key=lambda item: (-len(item[0]), item[0])):
        fitting = [same for same in people if not any(difference(patient, p) for p in same)]
        if len(fitting) == 1:
            fitting[0].append(patient)
        else:
            people.append([patient])
    return people


def _pairs(
    visits: Sequence[Visit],
    said: Collection[tuple[str, Visit | None, Visit | None]],
    pairing_days: float,
) -> tuple[list[Pair], list[Pair]]:
    """What people have confirmed, then what is certain on one day, then within the window."""

    def is_said(kind: str, pair: Pair) -> bool:
        return (kind, *pair) in said or (kind, *pair[::-1]) in said

    def within(days: float, pair: Pair) -> bool:
        apart = _days_apart(pair[0].perfusion, pair[1].perfusion)
        return pair[0].key == pair[1].key or (bool(pairing_days) and (apart or 0) <= days)

    alone, parted = ({visit for own, visit, _ in said if own == k} for k in ("alone", "apart"))
    possible = [pair for pair in combinations(visits, 2) if _could_pair(*pair)]
    pairs = _unrivalled([pair for pair in possible if is_said("together", pair)])
    open_ = [pair for pair in possible if alone.isdisjoint(pair) and not is_said("apart", pair)]
    for days in (0, pairing_days):
        candidates = _free([pair for pair in open_ if within(days, pair)], pairs)
        # Once a person has parted a pair, its halves' other candidates are for a person too.
        pairs += [p for p in _unrivalled(candidates) if parted.isdisjoint(p) and _is_certain(*p)]
    return pairs, _free(candidates, pairs)


def _could_pair(one: Visit, other: Visit) -> bool:
    """A name may be misspelt, or changed by marriage. Any other difference shows two people."""
    return (
        {one.lone_phase, other.lone_phase} == {"stress", "rest"}
        and one.key.patient_id == other.key.patient_id
        and names_a_person(one.key.patient_id)
        and all(difference(a, b) in (None, "name") for a in one.patients for b in other.patients)
    )


def _is_certain(one: Visit, other: Visit) -> bool:
    return (
        _days_apart(one.perfusion, other.perfusion) is not None
        and not any(difference(a, b) for a in one.patients for b in other.patients)
        and _issuers(one) == _issuers(other)
        and not {i.pixels for i in one.perfusion} <= {i.pixels for i in other.perfusion}
    )


def _issuers(visit: Visit) -> set[str | None]:
    return {patient.issuer for patient in visit.patients} - {None}


def _days_apart(one: Sequence[Instance], other: Sequence[Instance]) -> int | None:
    """The most that any date shows. Anonymizers shift some kinds, so like goes with like."""
    (studied, acquired), (studied_too, acquired_too) = (
        ({i.identity.study_date for i in side} - {None}, {i.acquired_on for i in side} - {None})
        for side in (one, other)
    )
    kinds = [(a, b) for a, b in ((studied, studied_too), (acquired, acquired_too)) if a and b]
    kinds = kinds or [(studied | acquired, studied_too | acquired_too)]
    spans = (abs(a - b).days for ours, theirs in kinds for a in ours for b in theirs if a and b)
    return max(spans, default=None)


def _unrivalled(pairs: Sequence[Pair]) -> list[Pair]:
    counts = Counter(visit for pair in pairs for visit in pair)
    return [pair for pair in pairs if all(counts[visit] == 1 for visit in pair)]


def _free(candidates: Sequence[Pair], pairs: Sequence[Pair]) -> list[Pair]:
    taken = {visit for pair in pairs for visit in pair}
    return [pair for pair in candidates if taken.isdisjoint(pair)]
