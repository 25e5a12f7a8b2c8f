"""One reconstruction: a multi-frame file, or a series of single slices."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from pydicom import Dataset

from myopolar.domain.study import Voxels
from myopolar.intake.dicom.conditions import conditions_of, phases_of
from myopolar.intake.dicom.geometry import Geometry, geometry_of
from myopolar.intake.dicom.header import Header, UnusableError, first, number, text
from myopolar.intake.dicom.perfusion import is_gated, label_of
from myopolar.intake.dicom.pixels import read_values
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


@dataclass(frozen=True, slots=True, eq=False)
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
    def labelled_resliced(self) -> bool:
        return bool(_SHORT_AXIS.search(self._words) or _LONG_AXIS.search(self._words))

    @property
    def lies_transaxial(self) -> bool:
        return bool(abs(self.geometry.normal[2]) > _TRANSAXIAL_COSINE)

    @property
    def slicing(self) -> int:
        """From 3 for transaxial to 0 for long axis: reslicing blurs and crops."""
        if _LONG_AXIS.search(self._words):
            return 0
        if _SHORT_AXIS.search(self._words):
            return 2
        return 3 if self.lies_transaxial else 1

    @property
    def preference(self) -> tuple[object, ...]:
        """Among series of one view the greatest is used. A repeated scan replaces the first."""
        dataset = self.dataset
        return (
            phases_of(dataset) == {self.source.phase},
            not _ONE_GATE.search(self._words),
            self.slicing,
            acquired(dataset),
            bool(_MOTION_CORRECTED.search(self._words)),
            text(dataset, "SeriesNumber").zfill(12),
            max(header.member.arrival for header in self.headers),
            text(dataset, "SOPInstanceUID"),
        )

    @property
    def _words(self) -> str:
        """Its labels and its coded view."""
        view = first(first(self.dataset, "DetectorInformationSequence"), "ViewCodeSequence")
        return words(f"{label_of(self.dataset)} {text(view, 'CodeMeaning')}")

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
