"""The ventricle's own coordinates: anterior, septal and apical, in millimetres."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from myopolar.domain.study import Floats

# Of the way from the valve plane to the apex. From here every ray meets the wall steeply.
CENTRE_FRACTION = 0.42


def long_axis(leftward_deg: float, downward_deg: float) -> Floats:
    """The direction reached from straight forward by turning left, then tipping to the feet."""
    left, down = np.radians([leftward_deg, downward_deg])
    return np.array([np.sin(left) * np.cos(down), -np.cos(left) * np.cos(down), -np.sin(down)])


def axis_angles_deg(axis: Floats) -> tuple[float, float]:
    """The inverse of `long_axis`."""
    return (
        float(np.degrees(np.arctan2(axis[0], -axis[1]))),
        float(np.degrees(np.arctan2(-axis[2], np.hypot(axis[0], axis[1])))),
    )


def angle_between_deg(first: Floats, second: Floats) -> float:
    """The angle between two unit vectors."""
    return float(np.degrees(np.arccos(np.clip(first @ second, -1, 1))))


USUAL_AXIS = long_axis(40, 15)


@dataclass(frozen=True, slots=True, eq=False)
class Frame:
    """A centre and three directions in DICOM patient coordinates."""

    centre_mm: Floats
    axes: Floats  # (3, 3), a row each: anterior, septal, apical

    @classmethod
    def along(cls, centre_mm: Floats, axis: Floats) -> Self:
        """Turn as a camera's two-angle reorientation does: septal to lateral stays level."""
        left, down = axis_angles_deg(axis)
        axes = [long_axis(left, down - 90), long_axis(left - 90, 0), long_axis(left, down)]
        return cls(np.asarray(centre_mm, dtype=float), np.array(axes))

    @property
    def axis(self) -> Floats:
        """From base to apex."""
        apical: Floats = self.axes[2]
        return apical

    def to_patient(self, local_mm: Floats) -> Floats:
        return local_mm @ self.axes + self.centre_mm

    def to_local(self, patient_mm: Floats) -> Floats:
        return (patient_mm - self.centre_mm) @ self.axes.T
