"""A stack whose headers have passed, and the checks that every source of one shares."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from myopolar.domain.errors import RefusedError
from myopolar.domain.mde import Stack
from myopolar.domain.report import Finding
from myopolar.intake.limits import VOLUME_VOXELS, Limit

SLICES = Limit(128, "slices", "Send one short-axis stack of the left ventricle.")

_SPACING_MM = (0.2, 4)
_FIELD_MM = (60, 1000)
_USUAL_FIELD_MM = 370
_USUAL_SPACING_MM = 1.5
_MASK_LEVELS = 16


@dataclass(frozen=True, slots=True)
class EncodedStack:
    """Slices whose pixels are still to be decoded."""

    name: str
    spacing_mm: tuple[float, float]
    check: Callable[[], object]  # that no bytes are missing, which decoding would also find
    pixels: Callable[[], NDArray[np.float32]]
    findings: tuple[Finding, ...] = ()

    def decode(self) -> Stack:
        pixels = self.pixels()
        if not np.isfinite(pixels).all():
            raise RefusedError(f"{self.name} has NaN or infinite pixels. Export it again.")
        if 1 < len(np.unique(pixels[:, ::3, ::3])) <= _MASK_LEVELS:
            raise RefusedError(
                f"{self.name} has so few grey levels that it is a mask, not an image. Send the MRI."
            )
        # The scale is arbitrary, and an extreme one would overflow or vanish in float32.
        if (peak := np.abs(pixels).max()) and not 1e-3 < peak < 1e9:
            pixels /= peak
        return Stack(pixels, self.spacing_mm)


def check_size(name: str, shape: tuple[int, int, int], spacing_mm: tuple[float, float]) -> None:
    """Refuse (slices, rows, columns) that cannot be a cardiac stack."""
    SLICES.check(shape[0], name)
    VOLUME_VOXELS.check(shape[0] * shape[1] * shape[2], name)
    for pixels, step_mm in zip(shape[1:], spacing_mm, strict=True):
        if not _SPACING_MM[0] <= step_mm <= _SPACING_MM[1]:
            raise RefusedError(
                f"{name} has pixels of {step_mm:g} mm, outside {_SPACING_MM[0]} to "
                f"{_SPACING_MM[1]} mm. Correct its header, or state the pixel size "
                "(`spacing_mm`)."
            )
        if not _FIELD_MM[0] <= pixels * step_mm <= _FIELD_MM[1]:
            raise RefusedError(
                f"{name} is {pixels * step_mm:.0f} mm across, outside {_FIELD_MM[0]} to "
                f"{_FIELD_MM[1]} mm. Send whole short-axis slices, or state the pixel size "
                "(`spacing_mm`)."
            )


def usual_spacing_mm(rows: int, columns: int) -> tuple[float, float]:
    """For an image that states none: a usual field of view, or a crop at the usual resolution."""
    step_mm = min(_USUAL_FIELD_MM / max(rows, columns), _USUAL_SPACING_MM)
    return step_mm, step_mm
