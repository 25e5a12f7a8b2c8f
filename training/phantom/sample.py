"""The shipped sample: rest and stress of a heart with ischaemia in the LAD territory."""

from dataclasses import replace

from app.domain.acquisition import Phase
from app.domain.study import Floats
from app.imaging.ventricle.frame import USUAL_AXIS, Frame
from training.phantom.camera import Camera
from training.phantom.heart import random_heart
from training.phantom.pairs import scan_pair
from training.phantom.perfusion import Defect
from training.phantom.scan import Scan
from training.phantom.seeds import generator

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
