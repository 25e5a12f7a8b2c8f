"""One reconstruction: a multi-frame file, or the files that hold its slices or gates."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from pydicom import Dataset

from myopolar.domain.study import Voxels
from myopolar.intake.dicom.conditions import conditions_of
from myopolar.intake.dicom.frames import FrameTime, frame_times
from myopolar.intake.dicom.geometry import ByProductError, Geometry, geometry_of
from myopolar.intake.dicom.grouping import Group
from myopolar.intake.dicom.header import UnusableError, first, number, text
from myopolar.intake.dicom.perfusion import PET_CLASSES, is_dynamic, is_gated, label_of
from myopolar.intake.dicom.pixels import fingerprint, read_values
from myopolar.intake.labels import Remarks, remarks_in, words
from myopolar.intake.statements import Source

_GLIMPSE_STEP = 251  # bytes; a prime, so that it falls in every column
_TRANSAXIAL_COSINE = 0.98
_TRANSAXIAL = 3
_SHORT_AXIS = re.compile(r"\b(sax?|short)\b")
_LONG_AXIS = re.compile(r"\b([hv]la|long ax\w*|coronal|sagittal)\b")
_ONE_GATE = re.compile(r"\b(end ?)?(diastol|systol)\w*\b")
_PERHAPS_ONE_GATE = re.compile(r"\be[ds]\b")  # or the emergency department
_SUMMED = re.compile(r"\bsum(med)?\b")


def name_of(headers: Group) -> str:
    """How messages and the report refer to a series."""
    more = f" and {len(headers) - 1} more" if len(headers) > 1 else ""
    label = label_of(headers[0].dataset)
    return f"{headers[0].member.name}{more}" + (f" ({label})" if label else "")


def acquired(headers: Group) -> tuple[str, int | None]:
    """The date, and the second of the day at which acquisition began. Midnight is a blank."""
    dataset = headers[0].dataset
    date = text(dataset, "AcquisitionDate") or text(dataset, "AcquisitionDateTime")[:8]
    times = (
        text(h.dataset, "AcquisitionTime") or text(h.dataset, "AcquisitionDateTime")[8:]
        for h in headers
    )
    if clock := re.match(r"(\d\d):?(\d\d)?:?(\d\d)?", min(times)):
        hours, minutes, seconds = map(int, clock.groups("0"))
        return date, hours * 3600 + minutes * 60 + seconds or None
    return date, None


@dataclass(eq=False)
class Candidate:
    """A perfusion reconstruction as its headers describe it. It may prove unusable."""

    headers: Group
    source: Source
    date: str
    second: int | None  # of the day; unknown, too, if it cannot be believed

    @classmethod
    def described(cls, headers: Group) -> "Candidate":
        aliases = [header.member.name for header in headers]
        aliases.append(text(headers[0].dataset, "SeriesInstanceUID"))
        facts, phase = conditions_of(headers[0]), headers[0].member.phase
        return cls(headers, Source(name_of(headers), facts, aliases, phase), *acquired(headers))

    @property
    def dataset(self) -> Dataset:
        return self.headers[0].dataset

    @property
    def series_uid(self) -> str | None:
        return text(self.dataset, "SeriesInstanceUID") or None

    @cached_property
    def remarks(self) -> Remarks:
        return remarks_in(label_of(self.dataset))

    @cached_property
    def words(self) -> str:
        """Its labels and its coded view."""
        view = first(first(self.dataset, "DetectorInformationSequence"), "ViewCodeSequence")
        return words(f"{label_of(self.dataset)} {text(view, 'CodeMeaning')}")

    @property
    def gated(self) -> bool:
        return is_gated(self.dataset)

    @property
    def corrected(self) -> bool | None:
        return self.source.facts.get("attenuation_corrected")

    @property
    def perhaps_one_gate(self) -> bool:
        return bool(_PERHAPS_ONE_GATE.search(self.words))

    @property
    def labelled_resliced(self) -> bool:
        return bool(_SHORT_AXIS.search(self.words) or _LONG_AXIS.search(self.words))

    @property
    def lies_transaxial(self) -> bool:
        return True

    @cached_property
    def fidelity(self) -> tuple[bool, int]:
        """Greatest for all the counts in transaxial slices: reslicing blurs and crops."""
        if self.labelled_resliced:
            return not self.perhaps_one_gate, 0 if _LONG_AXIS.search(self.words) else 2
        return not self.perhaps_one_gate, _TRANSAXIAL if self.lies_transaxial else 1


@dataclass(eq=False)
class Series(Candidate):
    """A reconstruction whose geometry is whole."""

    geometry: Geometry

    @classmethod
    def of(cls, candidate: Candidate) -> Self:
        """Raises `UnusableError`."""
        headers, source = candidate.headers, candidate.source
        geometry = geometry_of(headers, source.name)
        _check_gates(candidate, geometry)
        return cls(headers, source, candidate.date, candidate.second, geometry)

    @property
    def gated(self) -> bool:
        return self.geometry.gates > 1

    @property
    def lies_transaxial(self) -> bool:
        return bool(abs(self.geometry.normal[2]) > _TRANSAXIAL_COSINE)

    @cached_property
    def glimpse(self) -> frozenset[bytes]:
        """Enough of its stored pixels to tell most series apart. Refuses a file that lacks some."""
        return frozenset(fingerprint(header, _GLIMPSE_STEP) for header in self.headers)

    @cached_property
    def _fingerprint(self) -> frozenset[bytes]:
        return frozenset(fingerprint(header) for header in self.headers)

    def has_pixels_of(self, other: "Series") -> bool:
        """Whether both store the same frames, however they are labelled."""
        same_shape = self.geometry.order.shape == other.geometry.order.shape
        return (
            same_shape and self.glimpse == other.glimpse and self._fingerprint == other._fingerprint
        )

    def voxels(self) -> Voxels:
        """Decode the pixels."""
        counts = read_values(self.headers, self.geometry)
        np.maximum(counts, 0, out=counts)  # filtered back-projection undershoots
        return Voxels(counts if self.gated else counts[0], self.geometry.affine)


def _check_gates(candidate: Candidate, geometry: Geometry) -> None:
    """Several frames at one place must be all of a heartbeat, and one must be all the counts."""
    dataset, gates = candidate.dataset, geometry.gates
    times = [time for header in candidate.headers for time in frame_times(header)]
    slots = int(number(dataset, "NumberOfTimeSlots") or 0)
    if gates > 1:
        is_triggered = len({(time.slot, time.trigger, time.cardiac_phase) for time in times}) > 1
        follows_heart = is_gated(dataset) or is_triggered or slots == gates
        if is_dynamic(dataset) or not (follows_heart or "gate" in candidate.words):
            raise ByProductError("is a dynamic series. Send the static reconstruction")
        if geometry.gate_fault:
            raise UnusableError(f"{geometry.gate_fault}. Send the whole gated series")
    stated = max(slots, int(number(dataset, "NumberOfTemporalPositions") or 0))
    # A summed image often keeps the number of time slots of the acquisition that it came from.
    if gates < stated and (gates > 1 or is_gated(dataset) or "TimeSlotVector" in dataset):
        raise UnusableError(f"is missing gates: it has {gates} of {stated}. Send the whole series")
    if gates == 1 and not _SUMMED.search(candidate.words) and _is_one_of_many(candidate, times[0]):
        raise ByProductError(
            "holds one gate or time frame. Send the summed reconstruction, or every gate"
        )


def _is_one_of_many(candidate: Candidate, time: FrameTime) -> bool:
    dataset = candidate.dataset
    is_pet_gate = candidate.headers[0].sop_class in PET_CLASSES and is_gated(dataset)
    counts = (
        number(dataset, key) or 0 for key in ("NumberOfTimeSlices", "NumberOfTemporalPositions")
    )
    return bool(
        max(time.slot, time.temporal_position, *counts) > 1
        or time.labelled
        or (time.trigger and is_gated(dataset))
        or (is_pet_gate and number(dataset, "NumberOfTimeSlots") != 1)
        or _ONE_GATE.search(candidate.words)
    )
