"""From images that arrived one by one to studies: versions, then visits, then pairs.

`assemble` is a pure function. Its result depends on what the images say, on which version of each
is the newest, and on what people have decided. When the images came has no other part in it.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import NamedTuple, TypeVar

from myopolar.domain.acquisition import Phase
from myopolar.domain.instance import Instance, names_a_person
from myopolar.domain.patient import Patient
from myopolar.intake.identity import difference

Images = Mapping[int, Instance]  # by numbers that rise with their arrival
_Item = TypeVar("_Item")


class VisitKey(NamedTuple):
    """What the images of one visit have in common."""

    patient_id: str | None
    study_uid: str


class Decision(NamedTuple):
    """What a person has said of a visit. Other visits are named by their Study Instance UID."""

    alone: bool = False
    with_uid: str | None = None
    not_with_uid: str | None = None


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
    """Each image is in `replaced` or in one visit. A visit is in at most one of `pairs`."""

    replaced: dict[int, int]  # each image that is not its own current version, and the one that is
    visits: list[Visit]
    pairs: list[Pair]
    questions: list[Pair]  # which only a person can make pairs


def assemble(
    images: Images, decisions: Mapping[VisitKey, Decision], pairing_days: float
) -> Assembly:
    """The studies that these images make."""
    replaced = _replaced(images)
    visits = _visits({number: images[number] for number in sorted(images.keys() - replaced.keys())})
    return Assembly(replaced, visits, *_pairs(visits, decisions, pairing_days))


def visit_of(image: Instance) -> VisitKey:
    """The visit that an image says it is from."""
    return VisitKey(image.patient_id, image.study_uid)


def is_version_of(one: Instance, other: Instance) -> bool:
    """Of two files with one SOP Instance UID. Some anonymizers give one to every patient's."""
    return visit_of(one) == visit_of(other) or not one.has_other_pixels_than(other)


def _replaced(images: Images) -> dict[int, int]:
    """Of an image's versions the newest stands, unless it is a mere copy of the one before."""
    replaced: dict[int, int] = {}
    for versions in _joined(images, _same_image(images)):
        current, *later = sorted(versions)
        for number in later:
            current = current if _is_copy(images[number], images[current]) else number
        replaced |= {number: current for number in versions if number != current}
    return replaced


def _same_image(images: Images) -> Iterable[Sequence[int]]:
    """Sets of files that are one image, whichever of its UIDs, labels and pixels were corrected."""
    for numbers in _grouped(images, lambda n: images[n].sop_instance_uid):
        for one, other in combinations(numbers, 2):
            if is_version_of(images[one], images[other]):
                yield one, other

    # A reconstruction is one file, or a series of slices. Filed again, it keeps its pixels.
    recons = _grouped(
        (number for number, image in images.items() if image.pixels),
        lambda n: (visit_of(images[n]), images[n].series_uid) if images[n].place else n,
    )
    shows = [{images[number].pixels for number in recon} for recon in recons]
    twins = [
        (one, other)
        for one, other in combinations(range(len(recons)), 2)
        # Any two series may share a blank slice.
        if len(shows[one] & shows[other]) >= (2 if images[recons[one][0]].place else 1)
        and 2 * len(shows[one] & shows[other]) > min(len(shows[one]), len(shows[other]))
        and _one_occasion(images[recons[one][0]], images[recons[other][0]])
    ]
    for same in _joined(range(len(recons)), twins):
        yield from _grouped((n for index in same for n in recons[index]), lambda n: images[n].place)


def _one_occasion(one: Instance, other: Instance) -> bool:
    """Elsewhere, equal pixels are a phantom, or a copy for research under a pseudonym."""
    same_day = one.patient_id == other.patient_id and _days_apart([one], [other]) == 0
    return one.study_uid == other.study_uid or same_day


def _is_copy(new: Instance, old: Instance) -> bool:
    if new.sop_instance_uid == old.sop_instance_uid:
        return new.header == old.header and not new.has_other_pixels_than(old)
    same = (new.pixels, new.geometry, new.identity) == (old.pixels, old.geometry, old.identity)
    return same and (new.conditions == old.conditions or bool(old.phase and not new.phase))


def _visits(images: Images) -> list[Visit]:
    """Files that are not nuclear count by their id alone, because converters respell names."""
    visits = []
    for numbers in _grouped(images, lambda number: visit_of(images[number])):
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
    visits: Sequence[Visit], decisions: Mapping[VisitKey, Decision], pairing_days: float
) -> tuple[list[Pair], list[Pair]]:
    """What people have confirmed, then what is certain on one day, then within the window."""

    def said(pair: Pair) -> Iterable[tuple[Decision, str]]:
        for own, other in (pair, pair[::-1]):
            yield decisions.get(own.key, Decision()), other.key.study_uid

    def within(days: float, pair: Pair) -> bool:
        apart = _days_apart(pair[0].perfusion, pair[1].perfusion)
        return pair[0].key == pair[1].key or (bool(pairing_days) and (apart or 0) <= days)

    possible = [pair for pair in combinations(visits, 2) if _could_pair(*pair)]
    confirmed = [p for p in possible if any(own.with_uid == uid for own, uid in said(p))]
    pairs = _unrivalled(confirmed)
    parted = [p for p in possible if any(own.not_with_uid == uid for own, uid in said(p))]
    open_ = [p for p in possible if p not in parted and not any(own.alone for own, _ in said(p))]
    for days in (0, pairing_days):
        candidates = _free([pair for pair in open_ if within(days, pair)], pairs)
        # Once a person has parted a pair, its halves' other candidates are for a person too.
        pairs += [pair for pair in _free(_unrivalled(candidates), parted) if _is_certain(*pair)]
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
    visits = [visit for pair in pairs for visit in pair]
    return [pair for pair in pairs if all(visits.count(visit) == 1 for visit in pair)]


def _free(candidates: Sequence[Pair], pairs: Sequence[Pair]) -> list[Pair]:
    taken = {visit for pair in pairs for visit in pair}
    return [pair for pair in candidates if taken.isdisjoint(pair)]


def _grouped(items: Iterable[_Item], key: Callable[[_Item], Hashable]) -> list[list[_Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def _joined(items: Iterable[int], links: Iterable[Sequence[int]]) -> list[list[int]]:
    """The items in groups, where whatever is linked, however indirectly, is in one group."""
    group_of = {item: [item] for item in items}
    for first, *others in links:
        for other in others:
            if (group := group_of[other]) is not group_of[first]:
                group_of[first] += group
                group_of |= dict.fromkeys(group, group_of[first])
    return [group for item, group in group_of.items() if group[0] == item]
