"""NIfTI-1 and NIfTI-2 files, read in bounded memory."""

import io
import math
import re
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from nibabel.nifti1 import Nifti1Header
from nibabel.nifti2 import Nifti2Header
from numpy.typing import NDArray

from myopolar.domain.errors import RefusedError
from myopolar.domain.findings import FindingCode
from myopolar.domain.report import Finding
from myopolar.intake import limits
from myopolar.intake.archives import GZIP_MAGIC, Member, inflate
from myopolar.intake.errors import refusing
from myopolar.intake.labels import words
from myopolar.intake.mde import labels
from myopolar.intake.mde.stacks import EncodedStack, check_size, usual_spacing_mm
from myopolar.intake.request import MdeRequest

_MASK = re.compile(r"\b(contours?|masks?|segmentations?|labels?|gt)\b")
_MM_PER_UNIT = {1: 1000, 3: 0.001}  # by NIfTI's unit code; millimetres otherwise
_FEWEST_ISOTROPIC_SLICES = 30  # a stack of fewer cannot cover a ventricle in 1 mm voxels
_SEQUENCE_ASSUMED = Finding(
    code=FindingCode.SEQUENCE_ASSUMED,
    message="The files do not name their sequence; short-axis late enhancement was assumed.",
)


@dataclass(frozen=True, slots=True)
class Nifti:
    """One file's header. `axes` are those of its slices, rows and columns."""

    member: Member
    header: Any  # nibabel has no types for it
    shape: tuple[int, ...]
    steps_mm: tuple[float, ...]
    axes: tuple[int, int, int]

    @classmethod
    def of(cls, member: Member) -> Self:
        with refusing(_damaged(member)):
            start = _contents(member, Nifti2Header.sizeof_hdr)[0]
            kind: Any = Nifti2Header if start[4:7] == b"n+2" else Nifti1Header
            header = kind(start[: kind.sizeof_hdr], check=False)
            shape = (*map(int, header.get_data_shape()), 1, 1)
            in_file = kind.sizeof_hdr <= header.get_data_offset() <= limits.MAP_BYTES.most
            if header["magic"] != kind.single_magic or min(shape) < 1 or not in_file:
                raise ValueError("not a whole NIfTI file")
            if header.get_data_dtype().kind not in "iuf":
                raise RefusedError(f"{member.name} is in colour or complex. Send grey levels.")
        unit_mm = _MM_PER_UNIT.get(int(header["xyzt_units"]) % 8, 1)
        # Converters leave the affine empty or wrong more often than pixdim.
        steps_mm = tuple(abs(float(step)) * unit_mm for step in header["pixdim"][1:4])
        if math.prod(shape[3:]) > 1:
            raise RefusedError(
                f"{member.name} has {math.prod(shape[3:])} frames a slice, like a cine or a "
                "perfusion scan. Send the late-enhancement stack, with one frame a slice."
            )
        across = min(range(3), key=lambda axis: (shape[axis], -axis))
        columns, rows = (axis for axis in range(3) if axis != across)
        return cls(member, header, shape[:3], steps_mm, (across, rows, columns))

    @property
    def spacing_mm(self) -> tuple[float, float] | None:
        """None where the header holds only the 1 mm that programs write when they know none."""
        few = self.shape[self.axes[0]] < _FEWEST_ISOTROPIC_SLICES
        if few and set(self.steps_mm) <= {0, 1}:
            return None
        return self.steps_mm[self.axes[1]], self.steps_mm[self.axes[2]]

    def check(self) -> None:
        """Refuse a file that lacks some of its values, without keeping any."""
        with refusing(_damaged(self.member)):
            self.header.get_slope_inter()
            needed = math.prod(self.shape) * self.header.get_data_dtype().itemsize
            if _contents(self.member, 0)[1] < self.header.get_data_offset() + needed:
                raise ValueError("the values are cut short")

    def values(self) -> NDArray[np.float32]:
        """(slices, rows, columns), on the file's real scale."""
        limits.VOLUME_VOXELS.check(math.prod(self.shape), self.member.name)
        with refusing(_damaged(self.member)), np.errstate(all="ignore"):
            stream = io.BytesIO(_contents(self.member, limits.FILE_BYTES.most)[0])
            values = self.header.data_from_fileobj(stream).reshape(self.shape)
            return np.array(values.transpose(self.axes), np.float32, order="C")

    def encoded(self, request: MdeRequest) -> EncodedStack:
        slices, rows, columns = (self.shape[axis] for axis in self.axes)
        spacing_mm = request.spacing_or(self.spacing_mm or usual_spacing_mm(rows, columns))
        check_size(self.member.name, (slices, rows, columns), spacing_mm)
        findings = [] if request.late_enhancement else [_SEQUENCE_ASSUMED]
        if not (self.spacing_mm or request.spacing_mm):
            message = f"The file states no pixel size; {spacing_mm[0]:.2f} mm was assumed."
            findings.append(Finding(code=FindingCode.SPACING_ASSUMED, message=message))
        return EncodedStack(self.member.name, spacing_mm, self.check, self.values, tuple(findings))


def is_mask(member: Member) -> bool:
    """Whether the file or its folder is named as a segmentation."""
    return bool(_MASK.search(words("/".join(member.path.parts[-2:]))))


def why_not_late(member: Member) -> str | None:
    """Why a file's name rules it out, worded to follow the name."""
    if other := labels.other_sequence(member.path.name):
        return f"is named as another sequence ({other}), not late enhancement"
    return "is named as a long-axis view" if labels.says_long_axis(member.path.name) else None


def _contents(member: Member, most: int) -> tuple[bytes, int]:
    """Up to `most` bytes from the start, and how many there are in all."""
    data = member.read(limits.FILE_BYTES)
    if data.startswith(GZIP_MAGIC):
        return inflate(data, member.name, most)
    return data[:most], len(data)


def _damaged(member: Member) -> str:
    return f"{member.name} is a damaged or truncated NIfTI file. Save it again and resend it."
