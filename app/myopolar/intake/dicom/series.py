"""One reconstruction: a multi-frame file, or a series of single slices."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from pydicom import Dataset

from myopolar.domain.study import Voxels
from myopolar.intake.dicom.conditions import conditions_of, phases_of
from myopolar.intake.dicom.geometry import Geometry, geometry_of
from myopolar.intake.dicom.header import Header, UnusableError, first, number, text
from myopolar.intake.dicom.perfusion import is_gated, label_of
from myopolar.intake.dicom.pixels import fingerprint, read_values
from myopolar.intake.labels import words
from myopolar.intake.statements import Source

_TRANSAXIAL_COSINE = 0.98
_SHORT_AXIS = re.compile(r"\b(sax?|short)\b")
_LONG_AXIS = re.compile(r"\b([hv]la|long ax\w*|coronal|sagittal)\b")
_ONE_GATE = re.compile(r"\b(e[ds]|(end ?)?(diastol|systol)\w*)\b")
_DYNAMIC = re.compile(r"\bdyn(ami\w*)?\b")
_MOTION_CORRECTED = re.compile(r"\b(mc|moco|motion corr\w*)\b")


def name_of(headers: Sequence[Header]) -> str:
    """How messages and the report refer to a series."""
    more = f" and {len(headers) - 1} more" if len(headers) > 1 else ""
    label = label_of(headers[0].dataset)
    return f"{headers[0].member.name}{more}" + (f" ({label})" if label else "")


def acquired(dataset: Dataset) -> tuple[str, str]:
    """The date and time of acquisition, in a form that sorts."""
    date = text(dataset, "AcquisitionDate") or text(dataset, "StudyDate")
    return date, text(dataset, "AcquisitionTime")[:6]


def newest(versions: Sequence[Sequence[Header]]) -> list[Sequence[Header]]:
    """The last made, by each clock that all of them state, and then the last to arrive."""
    clocks: tuple[Callable[[Header], str], ...] = (
        lambda header: _moment(header.dataset, "InstanceCreation"),
        lambda header: _moment(header.dataset, "Content"),
        lambda header: f"{header.member.arrival:020}",
    )
    for clock in clocks:
        times = [max(map(clock, version)) for version in versions]
        if all(times):
            versions = [v for v, time in zip(versions, times, strict=True) if time == max(times)]
    return list(versions)


def _moment(dataset: Dataset, event: str) -> str:
    time = text(dataset, f"{event}Time").replace(":", "").replace(".", "")
    date = text(dataset, f"{event}Date") or text(dataset, "StudyDate")
    return f"{date}{time:0<12}" if time or text(dataset, f"{event}Date") else ""


def is_resliced(dataset: Dataset) -> bool:
    """Whether the labels or the coded view say so. The geometry need not be whole."""
    return bool(_SHORT_AXIS.search(_words(dataset)) or _LONG_AXIS.search(_words(dataset)))


def _words(dataset: Dataset) -> str:
    view = first(first(dataset, "DetectorInformationSequence"), "ViewCodeSequence")
    return words(f"{label_of(dataset)} {text(view, 'CodeMeaning')}")


@dataclass(frozen=True, eq=False)
class Series:
    """A reconstruction whose geometry is whole."""

    headers: Sequence[Header]
    source: Source
    geometry: Geometry

    @classmethod
    def of(cls, headers: Sequence[Header], source: Source) -> Self:
        """Raises `UnusableError`."""
        dataset = headers[0].dataset
        geometry = geometry_of(headers, source.name)
        # Nuclear medicine has no dynamic reconstruction, so its frames can only be filed as gates.
        dynamic = not is_gated(dataset) or (
            _DYNAMIC.search(label := words(label_of(dataset))) and "gate" not in label
        )
        if geometry.gates > 1 and dynamic:
            raise UnusableError("is a dynamic series. Send the static reconstruction")
        stated = int(number(dataset, "NumberOfTimeSlots") or 0)
        if is_gated(dataset) and geometry.gates < stated:
            raise UnusableError(
                f"is missing gates: it has {geometry.gates} of {stated}. Send the whole series"
            )
        return cls(headers, source, geometry)

    @property
    def dataset(self) -> Dataset:
        return self.headers[0].dataset

    @property
    def gated(self) -> bool:
        return self.geometry.gates > 1

    @property
    def lies_transaxial(self) -> bool:
        return bool(abs(self.geometry.normal[2]) > _TRANSAXIAL_COSINE)

    @property
    def slicing(self) -> int:
        """From 3 for transaxial to 0 for long axis: reslicing blurs and crops."""
        if _LONG_AXIS.search(_words(self.dataset)):
            return 0
        if _SHORT_AXIS.search(_words(self.dataset)):
            return 2
        return 3 if self.lies_transaxial else 1

    @property
    def preference(self) -> tuple[object, ...]:
        """Among series of one view the greatest is used. A repeated scan replaces the first."""
        dataset = self.dataset
        return (
            phases_of(dataset) == {self.source.phase},
            not _ONE_GATE.search(_words(self.dataset)),
            self.slicing,
            acquired(dataset),
            bool(_MOTION_CORRECTED.search(_words(self.dataset))),
            text(dataset, "SeriesNumber").zfill(12),
        )

    def has_pixels_of(self, other: Self) -> bool:
        """Whether both store the same frames, however they are labelled."""
        same_shape = self.geometry.order.shape == other.geometry.order.shape
        return same_shape and self._fingerprint == other._fingerprint

    @cached_property
    def _fingerprint(self) -> frozenset[bytes]:
        return frozenset(fingerprint(header.member) for header in self.headers)

    def voxels(self) -> Voxels:
        """Decode the pixels."""
        counts = read_values([header.member for header in self.headers], self.geometry)
        np.maximum(counts, 0, out=counts)  # filtered back-projection undershoots
        return Voxels(counts if self.gated else counts[0], self.geometry.affine)


def source_of(headers: Sequence[Header]) -> Source:
    """A series as the caller's statements see it."""
    aliases = [header.member.name for header in headers]
    aliases.append(text(headers[0].dataset, "SeriesInstanceUID"))
    return Source(name_of(headers), conditions_of(headers[0]), aliases, headers[0].member.phase)
