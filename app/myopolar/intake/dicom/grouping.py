"""Which files make one image: its slices, its gates, or the parts of a concatenation."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from itertools import cycle

from pydicom import Dataset

from myopolar.intake import limits
from myopolar.intake.dicom.conditions import conditions_of
from myopolar.intake.dicom.frames import frame_times, functional_group
from myopolar.intake.dicom.header import Header, UnusableError, items, numbers, text
from myopolar.intake.dicom.perfusion import is_dynamic, is_gated, is_reconstruction, label_of
from myopolar.intake.labels import words
from myopolar.intake.versions import group_by

Group = Sequence[Header]

_ALIKE = ("PatientID", "ImageType", "SeriesType")
_PLACE = ("ImagePositionPatient", "FrameReferenceTime", "TriggerTime", "ImageIndex")
_MOST_VERSIONS = 2  # more numbered images under one label are the frames of a film


def grouped(headers: Sequence[Header]) -> list[Group]:
    """Nuclear medicine files several images under one series, and PET one image as many files."""
    limits.SERIES.check(sum(map(_is_stack, headers)), "The study")
    groups: list[Group] = []
    for files in group_by(headers, _series_key):
        if _is_stack(files[0]):
            groups += _join_within_series(files)
        else:
            once = _newest_by(files, lambda h: text(h.dataset, "SOPInstanceUID") or h)
            groups.append(_newest_by(once, _place, keep_ties=True))
    limits.SERIES.check(len(groups), "The study")
    return [group for alike in group_by(groups, _gate_key) for group in _join_across_series(alike)]


def newest(versions: Sequence[Group]) -> list[Group]:
    """The last made, by each clock that all of them state, and then the last to arrive."""
    clocks: tuple[Callable[[Header], str], ...] = (
        lambda header: _moment(header.dataset, "InstanceCreation"),
        lambda header: _moment(header.dataset, "Content"),
        lambda header: f"{header.member.arrival:020}",
    )
    for clock in clocks if len(versions) > 1 else ():
        times = [max(map(clock, version)) for version in versions]
        if all(times):
            versions = [v for v, time in zip(versions, times, strict=True) if time == max(times)]
    return list(versions)


def _moment(dataset: Dataset, event: str) -> str:
    time = text(dataset, f"{event}Time").replace(":", "").replace(".", "")
    date = text(dataset, f"{event}Date") or text(dataset, "StudyDate")
    return f"{date}{time:0<12}" if time else ""


def _newest_by(
    files: Group, key: Callable[[Header], Hashable], *, keep_ties: bool = False
) -> list[Header]:
    versions = (newest([[header] for header in same]) for same in group_by(files, key))
    return [header for tied in versions for (header,) in (tied if keep_ties else tied[:1])]


def _is_stack(header: Header) -> bool:
    dataset = header.dataset
    is_multi_frame = text(dataset, "NumberOfFrames") not in ("", "1")
    return (is_multi_frame or "ConcatenationUID" in dataset) and is_reconstruction(header)


def _alike(header: Header) -> tuple[Hashable, ...]:
    return header.member.phase, header.sop_class, *(text(header.dataset, k) for k in _ALIKE)


def _view(header: Header) -> Hashable:
    """The label without the numbers that gates differ in, and what is known of the view."""
    return words(label_of(header.dataset)), *conditions_of(header).items()


def _series_key(header: Header) -> Hashable:
    dataset = header.dataset
    own: Hashable = text(dataset, "ImageID")
    if _is_stack(header):
        own = text(dataset, "ConcatenationUID") or _view(header)
    return *_alike(header), text(dataset, "SeriesInstanceUID"), own


def _place(header: Header) -> Hashable:
    """What a slice shares with its correction, and with no other slice, gate or time frame."""
    dataset = header.dataset
    if not (text(dataset, "ImagePositionPatient") and is_reconstruction(header)):
        return header
    is_static = "STATIC" in text(dataset, "SeriesType")
    is_placed = is_static or text(dataset, "TriggerTime") or text(dataset, "ImageIndex")
    number = "" if is_placed else text(dataset, "InstanceNumber")
    return *(text(dataset, k) for k in _PLACE), text(dataset, "AcquisitionTime"), number


def _join_within_series(stacks: Group) -> list[Group]:
    """Multi-frame files that share no frame are parts of one image. Others stand alone."""
    if text(stacks[0].dataset, "ConcatenationUID"):
        return [_newest_by(stacks, lambda h: text(h.dataset, "InConcatenationNumber") or h)]
    if len(stacks) == 1:
        return [stacks]
    held = {header: _frames_held(header) for header in stacks}
    parts = set(held.values())
    if len(parts) > 1 and sum(map(len, parts)) == len(frozenset().union(*parts)) and all(parts):
        return [_newest_by(stacks, held.get, keep_ties=True)]
    numbered = _newest_by(stacks, _numbering)
    one_time_each = all(len({time for time, _ in frames}) == 1 for frames in parts)
    most = 1 if is_dynamic(stacks[0].dataset) else _MOST_VERSIONS
    same_slices = len({(len(held[h]), _orientation(h.dataset)) for h in stacks}) == 1
    if one_time_each and same_slices and len(numbered) > most:
        return [numbered]
    return [[header] for header in stacks]


def _numbering(header: Header) -> Hashable:
    keywords = ("InstanceNumber", "AcquisitionTime", "AcquisitionDateTime", "ImageID")
    return tuple(text(header.dataset, keyword) for keyword in keywords)


def _orientation(dataset: Dataset) -> str:
    detectors = items(dataset, "DetectorInformationSequence")
    return " ".join(text(detector, "ImageOrientationPatient") for detector in detectors)


def _frames_held(header: Header) -> frozenset[tuple[Hashable, Hashable]]:
    """The time and the slice number of each frame, as far as they are stated."""
    dataset = header.dataset
    with suppress(UnusableError):  # reported later, with the geometry
        slices: Sequence[Hashable] = [*numbers(dataset, "SliceVector")] or [
            text(functional_group(dataset, own, "FrameContentSequence"), "InStackPositionNumber")
            for own in items(dataset, "PerFrameFunctionalGroupsSequence")
        ]
        since = text(dataset, "FrameReferenceTime")
        times = [(*time, since) for time in frame_times(header)]
        return frozenset(zip(cycle(times), slices or [0] * len(times)))
    return frozenset()


def _times(group: Group) -> frozenset[Hashable]:
    with suppress(UnusableError):
        return frozenset(time for header in group for time in frame_times(header))
    return frozenset()


def _gate_key(group: Group) -> Hashable:
    header = group[0]
    if not is_reconstruction(header):
        return header
    return *_alike(header), text(header.dataset, "StudyInstanceUID"), _view(header)


def _join_across_series(groups: Sequence[Group]) -> list[Group]:
    """Some exports give each gate or time frame a series of its own."""
    if len(groups) == 1:
        return list(groups)
    times = [_times(group) for group in groups]
    dataset = groups[0][0].dataset
    series = {text(group[0].dataset, "SeriesInstanceUID") for group in groups}
    is_film = is_dynamic(dataset) or (is_gated(dataset) and len(groups) > _MOST_VERSIONS)
    each_its_own = len(set(times)) == len(groups) or (is_film and len(series) == len(groups))
    if each_its_own and all(len(own) == 1 for own in times):
        return [[header for group in groups for header in group]]
    return list(groups)
