"""A validated perfusion study, ready for analysis."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from myopolar.domain.acquisition import Acquisition, Form, Layout, Pose
from myopolar.domain.patient import StudyIdentity
from myopolar.domain.report import Finding, SeriesChoice

Floats = NDArray[np.floating]


@dataclass(frozen=True, slots=True, eq=False)
class Contraction:
    """What the gates show of the wall from end-diastole to end-systole, each (23, 20)."""

    thickening: Floats  # per cent
    motion_mm: Floats  # of the endocardium, inwards
    error: Floats  # the standard error that is expected of `thickening`


@dataclass(frozen=True, slots=True, eq=False)
class PolarMap:
    """Raw uptake on the working grid: finite, not negative, on any scale."""

    acquisition: Acquisition
    values: Floats  # (23, 20)
    form: Form = "grid"
    segments: Floats | None = None  # (17,), as sent, when the form is "segments"
    layout: Layout | None = None  # what was assumed of a table
    contraction: Contraction | None = None  # of a volume with gates


@dataclass(frozen=True, slots=True, eq=False)
class Volume:
    """One view's reconstruction. It has summed counts, gates, or both."""

    acquisition: Acquisition
    summed: "Voxels | None"
    gated: "Voxels | None" = None
    pose: Pose | None = None  # the caller's correction of the automatic fit


@dataclass(frozen=True, slots=True, eq=False)
class Voxels:
    """Counts and where they lie in the patient."""

    counts: NDArray[np.float32]  # (slices, rows, columns), after a leading gate axis when gated
    affine: Floats  # (4, 4): (slice, row, column, 1) to DICOM patient coordinates in mm


@dataclass(frozen=True, slots=True, eq=False)
class Study:
    """One patient's maps and volumes: at least one, and at most one for each view."""

    identity: StudyIdentity
    maps: tuple[PolarMap, ...] = ()
    volumes: tuple[Volume, ...] = ()
    series: tuple[SeriesChoice, ...] = ()
    findings: tuple[Finding, ...] = ()
