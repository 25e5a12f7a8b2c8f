"""A supplied pose beside a fit: whether it changes anything, and whether to believe it."""

from typing import NamedTuple, Self

import numpy as np

from myopolar.domain.acquisition import Pose
from myopolar.domain.display import VentricleView
from myopolar.domain.study import Floats
from myopolar.imaging.ventricle.fit import Fit, frame_of
from myopolar.imaging.ventricle.frame import angle_between_deg
from myopolar.imaging.ventricle.wall import Wall

_SAME_MM, _SAME_DEG = 0.5, 0.5  # a third of the editor's smallest step
# A fit is counted as correct within 8° and 6 mm, so these are more than its error.
_FAR_DEG, _FAR_MM = 10.0, 8.0
_ABSURD_DEG = 30.0


class LongAxis(NamedTuple):
    """From the middle of the valve plane to the middle of the apical wall."""

    base_mm: Floats
    direction: Floats
    length_mm: float

    @classmethod
    def of_wall(cls, wall: Wall) -> Self:
        return cls(wall.valve_mm, wall.frame.axis, wall.base_mm + wall.tip_mm)

    @classmethod
    def of_view(cls, view: VentricleView) -> Self:
        frame = frame_of(view.pose)
        base_mm = frame.centre_mm - view.pose.base_mm * frame.axis
        tip_mm = np.mean(view.wall[0], axis=0) @ np.array(view.steps_mm) + view.origin_mm
        return cls(base_mm, frame.axis, float((tip_mm - base_mm) @ frame.axis))

    @property
    def apex_mm(self) -> Floats:
        return self.base_mm + self.length_mm * self.direction

    def is_kept_by(self, pose: Pose) -> bool:
        """Whether a pose only says again where this axis lies."""
        frame = frame_of(pose)
        base_mm = frame.centre_mm - pose.base_mm * frame.axis
        length_mm = pose.base_mm + pose.apex_mm if pose.apex_mm else self.length_mm
        return bool(
            angle_between_deg(frame.axis, self.direction) < _SAME_DEG
            and np.linalg.norm(base_mm - self.base_mm) < _SAME_MM
            and abs(length_mm - self.length_mm) < _SAME_MM
        )


def impossibility(corrected: Fit, automatic: Fit) -> str | None:
    """Why a correction of a sure fit cannot be right. One that picks another organ may be."""
    own, found = corrected.wall.frame, automatic.wall.frame
    same_organ = np.linalg.norm(own.centre_mm - found.centre_mm) < automatic.wall.radius_mm
    turned_deg = angle_between_deg(own.axis, found.axis)
    if same_organ and automatic.logit > corrected.logit and turned_deg > _ABSURD_DEG:
        return f"the axis supplied lies {turned_deg:.0f}° across the ventricle that is seen there"
    return None


def departure(corrected: Fit, automatic: Fit) -> str | None:
    """How a correction differs from the automatic fit, if by more than such fits err."""
    own, found = LongAxis.of_wall(corrected.wall), LongAxis.of_wall(automatic.wall)
    if (turned_deg := angle_between_deg(own.direction, found.direction)) > _FAR_DEG:
        return f"the corrected axis is turned {turned_deg:.0f}° from the automatic one"
    moved_mm, end = max(
        (float(np.linalg.norm(own.base_mm - found.base_mm)), "valve plane"),
        (float(np.linalg.norm(own.apex_mm - found.apex_mm)), "apex"),
    )
    if moved_mm > _FAR_MM:
        return f"the corrected {end} lies {moved_mm:.0f} mm from the automatic one"
    return None
