"""Where each frame of a series lies in the patient (PS3.3 C.7.6.2, C.7.6.16 and C.8.4)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.tag import Tag

from myopolar.domain.study import Floats
from myopolar.intake import limits
from myopolar.intake.dicom.header import Header, UnusableError, first, items, number, numbers

Order = NDArray[np.intp]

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


@dataclass(frozen=True, slots=True, eq=False)
class Geometry:
    """How the frames of some files, counted through them in order, make a volume."""

    order: Order  # (gates, slices): frame numbers
    rows: int
    columns: int
    affine: Floats  # (slice, row, column, 1) to patient coordinates in mm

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
    """Of one multi-frame file, or of a series with a slice in each file."""
    dataset = headers[0].dataset
    sizes = {(number(h.dataset, "Rows"), number(h.dataset, "Columns")) for h in headers}
    rows, columns = (int(size or 0) for size in next(iter(sizes)))
    frames = sum(header.frames for header in headers)
    if len(sizes) > 1 or min(rows, columns, frames) < 1:
        raise UnusableError("has a missing or changing image size. Export it again")
    limits.VOLUME_VOXELS.check(rows * columns * frames, name)
    limits.FILES.check(frames, f"{name}, counted in frames,")
    if per_frame := items(dataset, "PerFrameFunctionalGroupsSequence"):
        if len(per_frame) != frames:
            raise UnusableError(_MISSING.format(f"{len(per_frame)} of {frames} are described"))
        order, affine = _from_positions([enhanced_plane(dataset, own) for own in per_frame])
    elif frames > len(headers):
        order, affine = _from_vectors(dataset, frames)
    else:
        order, affine = _from_positions([plane_of(header.dataset) for header in headers])
    slices, stated = order.shape[1], int(number(dataset, "NumberOfSlices") or 0)
    if slices < stated != order.size:  # some vendors count the slices of all gates
        raise UnusableError(_MISSING.format(f"it has {slices} of {stated}"))
    return Geometry(order, rows, columns, affine)


@dataclass(frozen=True, slots=True)
class Plane:
    """Where one frame lies, as its header states it."""

    orientation: list[float]
    position: list[float]
    spacing: list[float]
    time: tuple[float, ...] = ()  # orders the frames that share a position


def plane_of(dataset: Dataset) -> Plane:
    """Of a file without functional groups."""
    detector = first(dataset, "DetectorInformationSequence")
    orientation, position = (
        numbers(detector, keyword) or numbers(dataset, keyword)
        for keyword in ("ImageOrientationPatient", "ImagePositionPatient")
    )
    time = (number(dataset, key) or 0 for key in ("TriggerTime", "ImageIndex", "InstanceNumber"))
    return Plane(orientation, position, numbers(dataset, "PixelSpacing"), tuple(time))


def functional_group(dataset: Dataset, frame: Dataset, keyword: str) -> Dataset:
    """One frame's own item, or else the one that all frames share."""
    return first(frame, keyword) or first(first(dataset, "SharedFunctionalGroupsSequence"), keyword)


def enhanced_plane(dataset: Dataset, frame: Dataset) -> Plane:
    """Of one frame of an enhanced file."""

    def read(group: str, keyword: str) -> list[float]:
        return numbers(functional_group(dataset, frame, group), keyword)

    return Plane(
        read("PlaneOrientationSequence", "ImageOrientationPatient"),
        read("PlanePositionSequence", "ImagePositionPatient"),
        read("PixelMeasuresSequence", "PixelSpacing"),
        tuple(read("CardiacSynchronizationSequence", "NominalCardiacTriggerDelayTime")),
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


def _from_vectors(dataset: Dataset, frames: int) -> tuple[Order, Floats]:
    """Nuclear medicine: one plane, a signed spacing, and vectors that index the frames."""
    affine, normal = in_plane(plane_of(dataset))
    if not (spacing_mm := number(dataset, "SpacingBetweenSlices")):
        raise UnusableError(_NO_GEOMETRY.format("slice spacing (SpacingBetweenSlices)"))
    _plausible(abs(spacing_mm), "SpacingBetweenSlices")
    affine[:3, 0] = normal * spacing_mm

    pointers = numbers(dataset, "FrameIncrementPointer")

    def vector(keyword: str, absent: Floats) -> Floats:
        values = np.array(numbers(dataset, keyword))
        if len(values) not in (0, frames) and Tag(keyword) in pointers:
            raise UnusableError(_MISSING.format(f"{keyword} lists {len(values)}, not {frames}"))
        return values if len(values) == frames else absent

    ones = np.ones(frames)
    if np.ptp(vector("EnergyWindowVector", ones)):
        raise UnusableError("holds several energy windows. Export the perfusion tracer's alone")
    beats = vector("RRIntervalVector", ones)
    kept = np.flatnonzero(beats == beats.min())  # further intervals hold the rejected beats
    # Without vectors the frames are in the standard's order, gate by gate (C.8.4.8.1.1).
    per_gate = frames // max(int(number(dataset, "NumberOfTimeSlots") or 1), 1)
    per_gate = max(min(per_gate, int(number(dataset, "NumberOfSlices") or frames)), 1)
    slices = vector("SliceVector", np.arange(frames, dtype=float) % per_gate)[kept]
    gates = vector("TimeSlotVector", np.arange(frames, dtype=float) // per_gate)[kept]
    if (np.diff(np.unique(slices)) != 1).any():
        raise UnusableError(_MISSING.format("SliceVector has a gap"))
    shape = (len(np.unique(gates)), len(np.unique(slices)))
    if not len(kept) == shape[0] * shape[1] == len(set(zip(gates, slices, strict=True))):
        raise UnusableError(_MISSING.format("its frames do not fill every gate and slice once"))
    _check_enough(shape[1])
    return kept[np.lexsort((slices, gates))].reshape(shape), affine


def _from_positions(planes: Sequence[Plane]) -> tuple[Order, Floats]:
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
    order = np.array([sorted(level, key=lambda i: planes[i].time) for level in levels]).T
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
