"""Which files are versions of one image, and which version is the current one."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple, TypeVar

from myopolar.domain.instance import Instance
from myopolar.intake.identity import combine

Images = Mapping[int, Instance]  # by numbers that rise with their arrival
_Item = TypeVar("_Item")


class VisitKey(NamedTuple):
    """What the images of one visit have in common."""

    patient_id: str | None
    study_uid: str


class Versions(NamedTuple):
    """Of the files that are not current."""

    replaced: dict[int, int]  # each one's current version
    resent: list[int]  # those that only repeat the last file with their SOP Instance UID


def versions_of(images: Images) -> Versions:
    """Of an image's versions the newest stands, unless it says nothing new."""
    found = Versions({}, [])
    for numbers in _joined(images, _same_image(images)):
        current, last_with_uid = min(numbers), dict[str, Instance]()
        for number in sorted(numbers):
            image = images[number]
            last = last_with_uid.get(image.sop_instance_uid)
            if last and (image.header, image.pixels) == (last.header, last.pixels):
                found.resent.append(number)
            elif last or not _is_copy(image, images[current]):
                current = number
            last_with_uid[image.sop_instance_uid] = image
        found.replaced.update({number: current for number in numbers if number != current})
    return found


def visit_of(image: Instance) -> VisitKey:
    """The visit that an image says it is from."""
    return VisitKey(image.patient_id, image.study_uid)


def group_by(items: Iterable[_Item], key: Callable[[_Item], Hashable]) -> list[list[_Item]]:
    """In the order in which each group's first item comes."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def _same_image(images: Images) -> Iterator[Sequence[int]]:
    """Sets of files that are one image, whichever of its UIDs, labels and pixels were corrected."""
    for numbers in group_by(images, lambda n: images[n].sop_instance_uid):
        for one, other in combinations(numbers, 2):
            a, b = images[one], images[other]
            # Some anonymizers give one UID to every patient's image.
            if visit_of(a) == visit_of(b) or a.pixels == b.pixels:
                yield one, other

    # A picture is one file, or a series of slices. Filed again, it keeps its pixels.
    pictures = group_by(
        (number for number, image in images.items() if image.pixels),
        lambda n: (visit_of(images[n]), images[n].series_uid) if images[n].place else n,
    )
    for same in _joined(range(len(pictures)), _twins(images, pictures)):
        yield from group_by(
            (n for index in same for n in pictures[index]), lambda n: images[n].place
        )


def _twins(images: Images, pictures: Sequence[Sequence[int]]) -> Iterator[tuple[int, int]]:
    shows = [{images[number].pixels for number in picture} for picture in pictures]
    showing = group_by(
        ((pixels, i) for i, own in enumerate(shows) for pixels in own), lambda x: x[0]
    )
    for one, other in {(a[1], b[1]) for same in showing for a, b in combinations(same, 2)}:
        first, second = images[pictures[one][0]], images[pictures[other][0]]
        shared = len(shows[one] & shows[other])
        # Any two series may share a blank slice.
        mostly = shared > bool(first.place) and 2 * shared > min(len(shows[one]), len(shows[other]))
        if mostly and _one_occasion(first, second):
            yield one, other


def _one_occasion(one: Instance, other: Instance) -> bool:
    """Otherwise equal pixels are a phantom, or a copy for research under a pseudonym."""
    if one.study_uid == other.study_uid:
        return True
    one_time = bool(one.acquired_at) and one.acquired_at == other.acquired_at
    if one.patient_id != other.patient_id:
        return one_time and bool(one.scan and other.scan)
    day = one.identity.study_date
    return one_time or (day is not None and day == other.identity.study_date)


def _is_copy(new: Instance, old: Instance) -> bool:
    """Of a file under a UID of its own. A workstation may save one without its labels."""
    if (new.pixels, new.role, new.patient_id) != (old.pixels, old.role, old.patient_id):
        return False
    if old.phase and not new.phase:
        return True
    same = (new.geometry, new.conditions) == (old.geometry, old.conditions)
    return same and combine(new.identity, old.identity) == old.identity


def _joined(items: Iterable[int], links: Iterable[Sequence[int]]) -> list[list[int]]:
    """The items in groups, where whatever is linked, however indirectly, is in one group."""
    group_of = {item: [item] for item in items}
    for first, *others in links:
        for other in others:
            if (group := group_of[other]) is not group_of[first]:
                group_of[first] += group
                group_of |= dict.fromkeys(group, group_of[first])
    return [group for item, group in group_of.items() if group[0] == item]
