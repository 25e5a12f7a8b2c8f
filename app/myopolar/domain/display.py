"""Images kept beside a report so that a reader can check it. They outlive a failed fit."""

from pydantic import ConfigDict

from myopolar.domain.acquisition import Phase, Pose, Position, Vector
from myopolar.domain.mde import SliceView
from myopolar.domain.report import Part


class BeatView(Part):
    """What was measured in the gates. Maps are 23 rings by 20 sectors."""

    volumes_ml: list[float]  # the cavity, at equal steps of the cycle from the first gate
    thickening: list[list[float]]
    motion_mm: list[list[float]]
    thickening_error: float  # the standard error that is expected at a typical node


class Cine(Part):
    """Five slices of each gate: apical, mid and basal short axes, vertical and horizontal long."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    sent: int
    gates: list[int]  # those with enough counts to show, from 0
    counts: bytes  # (gates, 5, side, side) of uint8, where 255 is the hottest part of the wall
    contours: list[list[list[tuple[float, float]]]]  # by gate and slice: the mid-wall, in pixels
    beat: BeatView | None  # without one there are no contours


class VentricleView(Part):
    """One volume, reoriented to the long axis of its ventricle.

    The cube's indices run from apex to base, anterior to inferior, and septal to lateral.
    `imaging.ventricle.slices` cuts it. When `found` is false, the wall is a rejected guess.
    """

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    phase: Phase
    position: Position | None
    attenuation_corrected: bool | None
    pose: Pose
    found: bool
    corrected: bool = False  # a caller's pose was tried, whether or not it was accepted
    side: int
    counts: bytes  # side³ of uint8, where 255 is the hottest part of the wall
    origin_mm: Vector  # the middle of voxel (0, 0, 0), in patient coordinates
    steps_mm: tuple[Vector, Vector, Vector]  # one voxel along each index, likewise
    wall: list[list[Vector]]  # the mid-wall as cube indices: rings, apex to valve, by sectors
    cine: Cine | None = None


class Display(Part):
    """Everything that is drawn for a revision and is too large for its report."""

    ventricles: list[VentricleView] = []
    slices: list[SliceView] = []  # of MRI
