"""MR files sorted into stacks. Scanners often file each breath-hold as a series of its own."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from myopolar.domain.findings import FindingCode
from myopolar.domain.report import Finding
from myopolar.intake import limits
from myopolar.intake.dicom.geometry import Geometry, in_plane
from myopolar.intake.dicom.header import Header, UnusableError, number, text
from myopolar.intake.dicom.pixels import read_values, read_whole
from myopolar.intake.dicom.series import name_of
from myopolar.intake.labels import words
from myopolar.intake.mde import labels
from myopolar.intake.mde.frames import Frame
from myopolar.intake.mde.stacks import EncodedStack, check_size
from myopolar.intake.request import MdeRequest

_PARALLEL_COSINE = 0.995
_SAME_SLICE_MM = 0.5
_MOST_REPEATS = 2  # of a slice within one series; a cine or an inversion-time scout has many
_GAP = 1.6  # of the usual step
_FEWEST_FOR_A_STACK = 3
_USUAL_LONG_AXIS = (0.68, -0.58, -0.45)  # towards the apex: left, forward and down
_SHORT_AXIS_COSINE = 0.7


def parallel_groups(frames: Sequence[Frame]) -> list[list[Frame]]:
    """Frames of one kind, size and direction. Raises `UnusableError`."""
    groups: dict[object, list[tuple[NDArray[np.floating], list[Frame]]]] = defaultdict(list)
    for frame in frames:
        dataset, cosines = frame.header.dataset, np.array(frame.plane.orientation)
        in_plane(frame.plane)
        alike = groups[
            words(frame.label),
            frame.image_type,
            *(text(dataset, keyword) for keyword in ("StudyInstanceUID", "Rows", "Columns")),
            *np.round(frame.plane.spacing, 2),
        ]
        group = next((g for first, g in alike if first @ cosines > 2 * _PARALLEL_COSINE), None)
        if group is None:
            alike.append((cosines, group := []))
            limits.ENTRIES.check(len(alike), "The study")
        group.append(frame)
    return [group for alike in groups.values() for _, group in alike]


def headers_of(frames: Sequence[Frame]) -> list[Header]:
    """The files that hold some frames."""
    return list(dict.fromkeys(frame.header for frame in frames))


@dataclass(frozen=True, slots=True, eq=False)
class MrStack:
    """One frame at each position, in order along the ventricle."""

    frames: list[Frame]
    depths_mm: list[float]
    repeats: int

    @classmethod
    def of(cls, frames: Sequence[Frame]) -> Self:
        """A slice that was scanned again replaces the first. Raises `UnusableError`."""
        if any(len(frame.plane.position) != 3 for frame in frames):
            raise UnusableError("has no slice positions (ImagePositionPatient). Export it again")
        depths = (
            np.clip([f.plane.position for f in frames], -1e5, 1e5) @ in_plane(frames[0].plane)[1]
        )
        order = np.argsort(depths)
        kept = []
        for level in np.split(order, np.flatnonzero(np.diff(depths[order]) > _SAME_SLICE_MM) + 1):
            series = Counter(text(frames[i].header.dataset, "SeriesInstanceUID") for i in level)
            if (most := max(series.values())) > _MOST_REPEATS:
                raise UnusableError(
                    f"has {most} frames of one slice, like a cine or an inversion-time scout"
                )
            kept.append(max(level, key=lambda i: frames[i].acquired))
        moments = [frames[i].acquired for i in kept]
        if moments == sorted(set(moments), reverse=True):  # number them as the scanner did
            kept.reverse()
        return cls([frames[i] for i in kept], depths[kept].tolist(), len(frames) - len(kept))

    @property
    def name(self) -> str:
        return name_of(headers_of(self.frames))

    @property
    def preference(self) -> tuple[object, ...]:
        """The greatest is used: short axis, bright blood, named, longer, then phase-sensitive."""
        first = self.frames[0]
        tilt = abs(in_plane(first.plane)[1] @ _USUAL_LONG_AXIS)
        short_axis = labels.says_short_axis(first.label) or tilt > _SHORT_AXIS_COSINE
        return (
            text(first.header.dataset, "StudyDate"),
            len(self.frames) >= _FEWEST_FOR_A_STACK,
            bool(short_axis),
            not first.dark_blood,
            first.named_late,
            round(float(np.ptp(self.depths_mm)) / 10),
            first.phase_sensitive,
            max(frame.acquired for frame in self.frames),
        )

    def encoded(self, request: MdeRequest) -> EncodedStack:
        dataset, (down_mm, across_mm) = self.frames[0].header.dataset, self.frames[0].plane.spacing
        rows, columns = (int(number(dataset, keyword) or 0) for keyword in ("Rows", "Columns"))
        spacing_mm = request.spacing_or((down_mm, across_mm))
        check_size(self.name, (len(self.frames), rows, columns), spacing_mm)
        headers = headers_of(self.frames)
        limits.VOLUME_VOXELS.check(sum(h.frames for h in headers) * rows * columns, self.name)

        def pixels() -> NDArray[np.float32]:
            starts = dict(zip(headers, np.cumsum([0, *(h.frames for h in headers)]), strict=False))
            order = np.array([[starts[frame.header] + frame.index for frame in self.frames]])
            geometry = Geometry(order, rows, columns, np.eye(4))
            values: NDArray[np.float32] = read_values(headers, geometry)[0]
            return (
                -values if text(dataset, "PhotometricInterpretation") == "MONOCHROME1" else values
            )

        def check() -> None:
            for header in headers:
                read_whole(header)

        return EncodedStack(self.name, spacing_mm, check, pixels, tuple(self._findings()))

    def _findings(self) -> list[Finding]:
        found = []
        steps_mm = np.abs(np.diff(self.depths_mm))
        if len(steps_mm) and steps_mm.max() > _GAP * np.quantile(steps_mm, 0.25):
            message = f"Slices seem to be missing: there is a gap of {steps_mm.max():.0f} mm."
            found.append(Finding(code=FindingCode.MISSING_SLICES, message=message))
        if self.repeats:
            message = "Some slices were scanned more than once; the last of each was used."
            found.append(Finding(code=FindingCode.REPEATED_SLICES, message=message))
        return found
