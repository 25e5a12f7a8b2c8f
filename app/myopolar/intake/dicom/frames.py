"""When each frame of a file was taken, in the heartbeat or in a dynamic series."""

import re
from typing import NamedTuple

from pydicom import Dataset

from myopolar.intake.dicom.header import Header, first, items, number, numbers, text

_NUMBERED = re.compile(r"(?i)(?<![a-z])(?:gate|bin|frame|slot)[ _#.-]*(\d{1,2})(?![\dx])")


class FrameTime(NamedTuple):
    """Every clock that a header may state, in the order of trust. An unstated one is 0."""

    slot: float
    trigger: float
    cardiac_phase: float
    temporal_position: float
    labelled: float  # as in "Stress gate 3"


def functional_group(dataset: Dataset, frame: Dataset, keyword: str) -> Dataset:
    """One frame's own item, or else the one that all frames share."""
    return first(frame, keyword) or first(first(dataset, "SharedFunctionalGroupsSequence"), keyword)


def frame_times(header: Header) -> list[FrameTime]:
    """One for each frame, or one for all if the header does not tell them apart."""
    dataset = header.dataset
    label = _NUMBERED.search(f"{text(dataset, 'ImageID')}; {text(dataset, 'SeriesDescription')}")
    whole = FrameTime(
        0,
        number(dataset, "TriggerTime") or 0,
        number(dataset, "NominalPercentageOfCardiacPhase") or 0,
        number(dataset, "TemporalPositionIdentifier") or 0,
        int(label[1]) if label else 0,
    )
    if per_frame := items(dataset, "PerFrameFunctionalGroupsSequence"):
        return [_enhanced_time(dataset, own, whole) for own in per_frame]
    slots = numbers(dataset, "TimeSlotVector")
    return [whole._replace(slot=s) for s in slots] if len(slots) == header.frames else [whole]


def _enhanced_time(dataset: Dataset, frame: Dataset, whole: FrameTime) -> FrameTime:
    heart = functional_group(dataset, frame, "CardiacSynchronizationSequence")
    content = functional_group(dataset, frame, "FrameContentSequence")
    return whole._replace(
        trigger=number(heart, "NominalCardiacTriggerDelayTime") or whole.trigger,
        cardiac_phase=number(heart, "NominalPercentageOfCardiacPhase") or 0,
        temporal_position=number(content, "TemporalPositionIndex") or whole.temporal_position,
    )
