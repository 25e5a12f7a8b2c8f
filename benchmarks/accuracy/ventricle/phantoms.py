"""How well the service's own path recovers phantoms that the network never saw."""

from dataclasses import dataclass

import numpy as np

from myopolar.domain.acquisition import Pose
from myopolar.imaging.ventricle.frame import angle_between_deg
from myopolar.inference.perfusion.volumes import map_volumes
from myopolar_train.simulation.volumes.camera import Kind
from myopolar_train.simulation.volumes.pairs import scan_pair, study_of_scans, true_loss
from myopolar_train.simulation.volumes.scan import Purpose, beat, generator, random_subject, scan

AXIS_WITHIN_DEG = 8.0
BASE_WITHIN_MM = 6.0


@dataclass(frozen=True, slots=True)
class PhantomTrial:
    """One patient. An error is NaN where nothing was reported."""

    kind: Kind
    lost: float  # the share of the bull's-eye's area with under half its uptake
    edv_ml: float
    axis_error_deg: float
    base_error_mm: float
    ef_error: float
    edv_error: float  # per cent
    tid_error: float

    @property
    def flagged(self) -> bool:
        return bool(np.isnan(self.axis_error_deg))

    @property
    def correct(self) -> bool:
        return self.axis_error_deg <= AXIS_WITHIN_DEG and abs(self.base_error_mm) <= BASE_WITHIN_MM


def trial(purpose: Purpose, number: int, huge: bool = False) -> PhantomTrial:
    """The fit of one ungated stress volume alone, TID from its pair, EF from a gated scan."""
    rng = generator(purpose, number)
    heart, camera = random_subject(rng, diseased=rng.random() < 0.6, huge=huge)
    scans = scan_pair(rng, heart, camera, dilation=rng.uniform(0.9, 1.4))
    gated = scan(rng, heart, camera, "rest", beat(16 if number % 4 == 0 else 8))
    true = scans["stress"].wall
    axis_deg = base_mm = ef = edv = np.nan
    for _, ventricle in map_volumes(study_of_scans({"stress": scans["stress"]})).maps:
        assert ventricle.pose
        axis_deg, base_mm = pose_errors(ventricle.pose, true.pose)
    for _, ventricle in map_volumes(study_of_scans({"rest": gated})).maps:
        if ventricle.ef and ventricle.edv_ml:
            ef, edv = ventricle.ef - gated.ef, 100 * (ventricle.edv_ml / gated.edv_ml - 1)
    tid = map_volumes(study_of_scans(scans)).tid or np.nan
    missing = (true_loss(heart, "stress") > 0.5).mean(axis=1)
    return PhantomTrial(
        kind=camera.kind,
        lost=float(np.average(missing, weights=np.arange(len(missing)) + 0.5)),
        edv_ml=gated.edv_ml,
        axis_error_deg=axis_deg,
        base_error_mm=base_mm,
        ef_error=ef,
        edv_error=edv,
        tid_error=tid - true.cavity_ml / scans["rest"].wall.cavity_ml,
    )


def pose_errors(found: Pose, true: Pose) -> tuple[float, float]:
    """Degrees between two axes, and how many mm nearer the apex the found valve lies."""
    axis, true_axis = np.array(found.axis), np.array(true.axis)
    apart_mm = np.subtract(found.centre_mm, true.centre_mm) - found.base_mm * axis
    return angle_between_deg(axis, true_axis), float(apart_mm @ true_axis) + true.base_mm
