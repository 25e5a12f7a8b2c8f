"""The shipped sample: rest and stress of a heart with ischaemia in the LAD territory."""

from dataclasses import replace

from myopolar.domain.acquisition import Phase
from myopolar.domain.study import Floats
from myopolar.imaging.ventricle.frame import USUAL_AXIS, Frame
from myopolar_train.phantom.camera import Camera
from myopolar_train.phantom.heart import random_heart
from myopolar_train.phantom.pairs import scan_pair
from myopolar_train.phantom.perfusion import Defect
from myopolar_train.phantom.scan import Scan
from myopolar_train.phantom.seeds import generator

CAMERA = Camera(
    kind="conventional",
    voxel_mm=5.0,
    shape=(32, 40, 40),
    fwhm_mm=14,
    counts_per_ml=900,
    sharpening=0.3,
    attenuation_per_mm=0.002,
    masked=False,
)
ISCHAEMIA = Defect(radius=0.45, angle_deg=20, along=0.45, across=0.38, depth=0.55)


def sample_scans(
    defects: tuple[Defect, ...] = (ISCHAEMIA,), contractions: Floats | None = None
) -> dict[Phase, Scan]:
    """An ordinary patient, who is the same whatever the defects."""
    rng = generator("sample", 101)
    frame = Frame.along(rng.normal([35, -40, 0], 10), USUAL_AXIS)
    heart = replace(random_heart(rng, frame, ()), defects=defects)
    return scan_pair(rng, heart, CAMERA, contractions=contractions)
