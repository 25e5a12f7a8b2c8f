"""Where each frame of a series lies in the patient (PS3.3 C.7.6.2, C.7.6.16 and C.8.4)."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.tag import Tag

from myopolar.domain.study import Floats
from myopolar.intake import limits
from myopolar.intake.dicom.frames import FrameTime, frame_times, functional_group
from myopolar.intake.dicom.header import Header, UnusableError, first, items, number, numbers, text

Order = NDArray[np.intp]
Time = tuple[float, ...]

_FEWEST_SLICES = 3
_SPACING_MM = (0.1, 25)
_COSINE_TOLERANCE = 0.02
_SAME_PLACE_MM = 0.05
_GAP_TOLERANCE = 0.1  # of the spacing
_NO_GEOMETRY = (
    "has no {}, so its place in the patient is unknown. Export the transaxial reconstruction "
    "with its geometry"
)
_MISSING = "is missing slices: {}. Send the whole series"
_WIDEST_FIELD_MM = 1000  # more than any camera's bore
_MOSAIC_WIDER_MM, _MOSAIC_THINNER_MM = 480, 60  # several hearts across, and less than one deep
_LONGEST_GATE_GAP = 1.8  # of the usual gap: a gate is missing between them
_USUAL_APEX = np.array([2, -2, -1]) / 3  # to the left, forwards and down


class ByProductError(UnusableError):
    """The series is no volume to analyse, and is usually sent beside one that is."""


@dataclass(frozen=True, slots=True, eq=False)
class Geometry:
    """How the frames of some files, counted through them in order, make a volume."""

    order: Order  # (gates, slices): frame numbers
    rows: int
    columns: int
    affine: Floats  # (slice, row, column, 1) to patient coordinates in mm
    gate_fault: str | None = None  # why frames that share a place are no whole heartbeat
    direction_doubt: str | None = None  # what contradicts the direction of the slices

    @property
    def gates(self) -> int:
        return len(self.order)

    @property
    def voxels(self) -> int:
        return self.order.size * self.rows * self.columns

    @property
    def normal(self) -> Floats:
        """The direction in which the slices follow one another."""
        step: Floats = self.affine[:3, 0]
        return step / float(np.linalg.norm(step))


def geometry_of(headers: Sequence[Header], name: str) -> Geometry:
    """Of the files that hold one image's slices or gates."""
    dataset = headers[0].dataset
    sizes = {(number(h.dataset, "Rows"), number(h.dataset, "Columns")) for h in headers}
    rows, columns = (int(size or 0) for size in next(iter(sizes)))
    frames = sum(header.frames for header in headers)
    if len(sizes) > 1 or min(rows, columns, *(header.frames for header in headers)) < 1:
        raise UnusableError("has a missing or changing image size. Export it again")
    limits.VOLUME_VOXELS.check(rows * columns * frames, name)
    limits.FILES.check(frames, f"{name}, counted in frames,")
    _check_concatenation(headers)
    _check_no_mosaic(headers, max(rows, columns))
    times = [time for header in headers for time in _times(header)]
    doubt = None
    if items(dataset, "PerFrameFunctionalGroupsSequence"):
        planes = [
            enhanced_plane(header.dataset, own)
            for header in headers
            for own in items(header.dataset, "PerFrameFunctionalGroupsSequence")
        ]
        if len(planes) != frames or len(times) != frames:
            raise UnusableError(_MISSING.format(f"{len(planes)} of {frames} are described"))
        order, affine = _from_positions(planes, times)
    elif frames > len(headers):
        order, affine, times = _from_vectors(headers, times)
        doubt = _direction_doubt(dataset, order[0], affine)
    else:
        order, affine = _from_positions([plane_of(h.dataset) for h in headers], times)
    slices, stated = order.shape[1], int(number(dataset, "NumberOfSlices") or 0)
    if slices < stated != order.size:  # some vendors count the slices of all gates
        raise UnusableError(_MISSING.format(f"it has {slices} of {stated}"))
    return Geometry(order, rows, columns, affine, _gate_fault(order, times), doubt)


def _times(header: Header) -> list[Time]:
    """What orders the frames that share a place: their clocks, and failing those their numbers."""
    dataset = header.dataset
    numbering = [number(dataset, key) or 0 for key in ("ImageIndex", "InstanceNumber")]
    dimensions = [
        numbers(functional_group(dataset, own, "FrameContentSequence"), "DimensionIndexValues")
        for own in items(dataset, "PerFrameFunctionalGroupsSequence")
    ]
    # At one place only the index of time varies, so the sum orders them.
    times = [
        (*time, sum(indices), *numbering)
        for time, indices in zip_longest(frame_times(header), dimensions, fillvalue=())
    ]
    return times * header.frames if len(times) == 1 else times


def _gate_fault(order: Order, times: Sequence[Time]) -> str | None:
    if len(order) == 1:
        return None
    for level in order.T:
        clocks = np.array([times[frame] for frame in level])
        gaps = np.diff(clocks[:, (np.ptp(clocks, axis=0) > 0).argmax()])
        if not gaps.all():
            return "has frames at one place that nothing puts in order"
        if gaps.max() > _LONGEST_GATE_GAP * np.median(gaps):
            return "is missing gates: the gaps between them are uneven"
    start = FrameTime(*times[order[0, 0]][: len(FrameTime._fields)])
    return "is missing its first gate" if max(start.slot, start.temporal_position) > 1 else None


def _check_concatenation(headers: Sequence[Header]) -> None:
    if text(headers[0].dataset, "ConcatenationUID"):
        parts = {int(number(h.dataset, "InConcatenationNumber") or 0) for h in headers}
        stated = max(2, *parts, int(number(headers[0].dataset, "InConcatenationTotalNumber") or 0))
        if len(parts) < stated and number(headers[0].dataset, "InConcatenationTotalNumber") != 1:
            raise UnusableError(_MISSING.format(f"it has {len(parts)} of at least {stated} parts"))


def _check_no_mosaic(headers: Sequence[Header], pixels_across: int) -> None:
    """Slices laid side by side for display keep the header of the volume that they came from."""
    dataset = headers[0].dataset
    said = " ".join(text(dataset, key) for key in ("ImageType", "ImageID", "SeriesDescription"))
    width_mm = pixels_across * (number(dataset, "PixelSpacing") or 0)
    slices = len(set(numbers(dataset, "SliceVector"))) or headers[0].frames
    depth_mm = slices * abs(number(dataset, "SpacingBetweenSlices") or 0)
    is_thin = len(headers) == 1 and "SliceVector" in dataset and depth_mm < _MOSAIC_THINNER_MM
    too_wide = width_mm > (_MOSAIC_WIDER_MM if is_thin else _WIDEST_FIELD_MM)
    if re.search("mosaic|montage", said, re.IGNORECASE) or (
        too_wide and width_mm / pixels_across <= _SPACING_MM[1]
    ):
        raise ByProductError(
            f"seems to be a mosaic of slices laid side by side ({width_mm:.0f} mm across), not a "
            "volume. Export the reconstruction with one slice in each frame"
        )


def _direction_doubt(dataset: Dataset, frames: Order, affine: Floats) -> str | None:
    """Converters drop the sign of SpacingBetweenSlices, which turns the heart over."""
    step = affine[:3, 0]
    normal = step / np.linalg.norm(step)
    if (
        (number(dataset, "SliceThickness") or 0)
        < 0
        < (number(dataset, "SpacingBetweenSlices") or 0)
    ):
        return "SliceThickness"
    towards_apex = {"BASE_TO_APEX": 1, "APEX_TO_BASE": -1}
    if (
        towards_apex.get(text(dataset, "SliceProgressionDirection"), 0) * normal @ _USUAL_APEX
        < -0.5
    ):
        return "SliceProgressionDirection"
    heights = numbers(dataset, "SliceLocationVector")
    if len(heights) > frames.max() and (heights[frames[-1]] - heights[frames[0]]) * normal[2] < -1:
        return "SliceLocationVector" if abs(normal[2]) > 0.98 else None
    centre = numbers(dataset, "ReconstructionTargetCenterPatient")
    if len(centre) == 3 and (centre - affine[:3, 3]) @ normal < -np.linalg.norm(step):
        return "ReconstructionTargetCenterPatient"
    return None


@dataclass(frozen=True, slots=True)
class Plane:
    """Where one frame lies, as its header states it."""

    orientation: list[float]
    position: list[float]
    spacing: list[float]


def plane_of(dataset: Dataset) -> Plane:
    """Of a file without functional groups."""
    detector = first(dataset, "DetectorInformationSequence")
    orientation, position = (
        numbers(detector, keyword) or numbers(dataset, keyword)
        for keyword in ("ImageOrientationPatient", "ImagePositionPatient")
    )
    return Plane(orientation, position, numbers(dataset, "PixelSpacing"))


def enhanced_plane(dataset: Dataset, frame: Dataset) -> Plane:
    """Of one frame of an enhanced file."""

    def read(group: str, keyword: str) -> list[float]:
        return numbers(functional_group(dataset, frame, group), keyword)

    return Plane(
        read("PlaneOrientationSequence", "ImageOrientationPatient"),
        read("PlanePositionSequence", "ImagePositionPatient"),
        read("PixelMeasuresSequence", "PixelSpacing"),
    )


def in_plane(plane: Plane) -> tuple[Floats, Floats]:
    """An affine that lacks only the step between slices, and the unit normal."""
    if len(plane.orientation) != 6 or not any(plane.orientation):
        raise UnusableError(_NO_GEOMETRY.format("orientation (ImageOrientationPatient)"))
    cosines = np.clip(np.reshape(plane.orientation, (2, 3)), -2, 2)
    if np.abs(cosines @ cosines.T - np.eye(2)).max() > _COSINE_TOLERANCE:
        raise UnusableError("has an impossible ImageOrientationPatient. Export it again")
    if len(plane.spacing) != 2:
        raise UnusableError(_NO_GEOMETRY.format("pixel size (PixelSpacing)"))
    along_row, down_column = cosines / np.linalg.norm(cosines, axis=1, keepdims=True)
    affine = np.eye(4)
    affine[:3, 1] = down_column * _plausible(plane.spacing[0], "PixelSpacing")
    affine[:3, 2] = along_row * _plausible(plane.spacing[1], "PixelSpacing")
    if len(plane.position) == 3:
        affine[:3, 3] = plane.position
    if np.abs(affine).max() > 1e5:
        raise UnusableError("has an impossible ImagePositionPatient. Export it again")
    return affine, np.cross(along_row, down_column)


def _plausible(spacing_mm: float, keyword: str) -> float:
    if not _SPACING_MM[0] <= spacing_mm <= _SPACING_MM[1]:
        raise UnusableError(f"has an impossible {keyword} of {spacing_mm:g} mm. Export it again")
    return spacing_mm


def _from_vectors(
    headers: Sequence[Header], times: Sequence[Time]
) -> tuple[Order, Floats, list[Time]]:
    """Nuclear medicine: one plane, a signed spacing, and vectors that index the frames."""
    affine = _stack_affine(headers[0].dataset)
    if not all(np.allclose(_stack_affine(h.dataset), affine, atol=0.1) for h in headers[1:]):
        raise UnusableError("has parts that lie in different places. Send one stack")
    indices = [_indices(header, alone=len(headers) == 1) for header in headers]
    beats, slices, turns = (np.concatenate(vectors) for vectors in zip(*indices, strict=True))
    times = [(*time, turn) for time, turn in zip(times, turns, strict=True)]
    kept = np.flatnonzero(beats == beats.min())  # further intervals hold the rejected beats
    if (np.diff(np.unique(slices[kept])) != 1).any():
        raise UnusableError(_MISSING.format("SliceVector has a gap"))
    levels = [kept[slices[kept] == own] for own in np.unique(slices[kept])]
    slots = {tuple(sorted(times[frame][0] for frame in level)) for level in levels}
    slot_twice = len(headers) == 1 and any(any(own) and len(set(own)) < len(own) for own in slots)
    if len(slots) > 1 or slot_twice:
        raise UnusableError(_MISSING.format("its frames do not fill every gate and slice once"))
    _check_enough(len(levels))
    return np.array([sorted(level, key=times.__getitem__) for level in levels]).T, affine, times


def _stack_affine(dataset: Dataset) -> Floats:
    affine, normal = in_plane(plane_of(dataset))
    if not (spacing_mm := number(dataset, "SpacingBetweenSlices")):
        raise UnusableError(_NO_GEOMETRY.format("slice spacing (SpacingBetweenSlices)"))
    _plausible(abs(spacing_mm), "SpacingBetweenSlices")
    affine[:3, 0] = normal * spacing_mm
    return affine


def _indices(header: Header, *, alone: bool) -> tuple[Floats, Floats, Floats]:
    """Each frame's R-R interval and slice, and how often that slice has come before."""
    dataset, frames = header.dataset, header.frames
    pointers = numbers(dataset, "FrameIncrementPointer")

    def vector(keyword: str, absent: Floats) -> Floats:
        values = np.array(numbers(dataset, keyword))
        if len(values) not in (0, frames) and Tag(keyword) in pointers:
            raise UnusableError(_MISSING.format(f"{keyword} lists {len(values)}, not {frames}"))
        return values if len(values) == frames else absent

    ones = np.ones(frames)
    if np.ptp(vector("EnergyWindowVector", ones)):
        raise UnusableError("holds several energy windows. Export the perfusion tracer's alone")
    # Without vectors the frames are in the standard's order, gate by gate (C.8.4.8.1.1).
    gates = len(np.unique(vector("TimeSlotVector", ones)))
    stated = int(number(dataset, "NumberOfSlices") or 0)
    if gates == 1 and alone and (not stated or "GATED" in text(dataset, "ImageType")):
        gates = max(int(number(dataset, "NumberOfTimeSlots") or 1), 1)
    per_gate = max(min(frames // gates, stated or frames), 1)
    slices = vector("SliceVector", np.arange(frames, dtype=float) % per_gate)
    turns, seen = np.zeros(frames), Counter[float]()
    for frame, own in enumerate(slices):
        turns[frame] = seen[own]
        seen[own] += 1
    return vector("RRIntervalVector", ones), slices, turns


def _from_positions(planes: Sequence[Plane], times: Sequence[Time]) -> tuple[Order, Floats]:
    """Slices that each state their own position."""
    affine, normal = in_plane(planes[0])
    if any(len(plane.position) != 3 for plane in planes):
        raise UnusableError(_NO_GEOMETRY.format("slice positions (ImagePositionPatient)"))
    shared = [plane.orientation + plane.spacing for plane in planes]
    if any(len(values) != 8 for values in shared) or np.ptp(shared, axis=0).max() > 0.01:
        raise UnusableError("has slices of different orientation or size. Send one stack")
    positions = np.clip([plane.position for plane in planes], -1e5, 1e5)
    depths = positions @ normal
    by_depth = np.argsort(depths)
    levels = np.split(by_depth, np.flatnonzero(np.diff(depths[by_depth]) > _SAME_PLACE_MM) + 1)
    _check_enough(len(levels))
    if len(set(map(len, levels))) > 1:
        raise UnusableError(_MISSING.format("some positions have more frames than others"))
    order = np.array([sorted(level, key=times.__getitem__) for level in levels]).T
    steps = np.diff(positions[order[0]], axis=0)
    step = steps.mean(axis=0)
    spacing_mm = float(np.linalg.norm(step))
    if np.linalg.norm(steps - step, axis=1).max() > _GAP_TOLERANCE * spacing_mm:
        raise UnusableError(_MISSING.format("the gaps between them are uneven"))
    _plausible(spacing_mm, "slice spacing")
    affine[:3, 0], affine[:3, 3] = step, positions[order[0, 0]]
    return order, affine


def _check_enough(slices: int) -> None:
    if slices < _FEWEST_SLICES:
        raise UnusableError(_MISSING.format(f"it has only {slices}"))
