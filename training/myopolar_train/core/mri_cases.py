"""Labelled stacks, and the labels that follow from masks."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from hashlib import sha256

import numpy as np
from numpy.typing import NDArray

from myopolar.domain.mde import ENHANCED, MdePattern, Stack
from myopolar.domain.patient import Origin
from myopolar.imaging.mde.resampling import Ring, ray_points, sample

Masks = NDArray[np.uint8]

# Scar through over three quarters of the wall is the top grade of Kim et al. (NEJM, 2000).
_TRANSMURAL_DEPTH = 0.75


class Tissue(IntEnum):
    """The values of a mask. Scar includes any no-reflow core."""

    OUTSIDE = 0
    CAVITY = 1
    WALL = 2
    SCAR = 3


@dataclass(frozen=True, slots=True, eq=False)
class MriCase:
    """One stack with a pattern for each slice. No split parts one patient's cases."""

    patient: str
    stack: Stack
    patterns: tuple[MdePattern, ...]
    masks: Masks | None = None
    origin: Origin = "patient"

    @property
    def enhanced(self) -> bool:
        return not set(self.patterns).isdisjoint(ENHANCED)

    @property
    def digests(self) -> list[str]:
        """By which each slice is known again, without saying whose it is."""
        return [sha256(image.tobytes()).hexdigest()[:16] for image in self.stack.pixels]


def origin_of(cases: Iterable[MriCase]) -> Origin:
    """Anything simulated makes them simulated."""
    return "simulated" if any(case.origin == "simulated" for case in cases) else "patient"


def ring_of(mask: Masks, spacing_mm: tuple[float, float]) -> Ring | None:
    """The circle with the centre and the area of the ventricle, if the mask has one."""
    rows, columns = np.nonzero(mask)
    if not len(rows):
        return None
    radius_mm = np.sqrt(len(rows) * spacing_mm[0] * spacing_mm[1] / np.pi)
    return Ring(rows.mean() * spacing_mm[0], columns.mean() * spacing_mm[1], radius_mm)


def infarct_pattern(mask: Masks, spacing_mm: tuple[float, float]) -> MdePattern:
    """Transmural where most of the scar's arc is; otherwise subendocardial."""
    ring = ring_of(mask, spacing_mm)
    if ring is None or not (mask == Tissue.SCAR).any():
        return "none"
    tissue = sample(mask, spacing_mm, ray_points(ring), order=0)
    scar, wall = (tissue == Tissue.SCAR).sum(0), (tissue >= Tissue.WALL).sum(0)
    through = scar > _TRANSMURAL_DEPTH * wall
    return "transmural" if 2 * through.sum() > (scar > 0).sum() else "subendocardial"
