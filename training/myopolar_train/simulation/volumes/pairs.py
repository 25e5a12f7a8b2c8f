"""Rest and stress of one simulated patient, as volumes and as the maps that they give."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from myopolar.domain.acquisition import Acquisition, Phase
from myopolar.domain.patient import StudyIdentity
from myopolar.domain.study import Floats, Study, Volume
from myopolar.imaging.grid import RING_RADII, SECTOR_ANGLES_DEG
from myopolar.imaging.ventricle.frame import USUAL_AXIS, Frame
from myopolar.imaging.ventricle.sampling import BASAL_MARGIN
from myopolar.inference.perfusion.volumes import map_volumes
from myopolar_train.simulation.volumes.beating import stilled
from myopolar_train.simulation.volumes.camera import Camera
from myopolar_train.simulation.volumes.defects import Defect, loss
from myopolar_train.simulation.volumes.heart import BULLSEYE_MARGIN, Heart, random_heart
from myopolar_train.simulation.volumes.scan import Scan, generator, random_subject, scan


@dataclass(frozen=True, slots=True, eq=False)
class MappedPair:
    """Two (23, 20) maps with maximum 1, and the share of uptake truly lost at each node."""

    stress: Floats
    rest: Floats
    stress_loss: Floats
    rest_loss: Floats


def scan_pair(
    rng: np.random.Generator,
    heart: Heart,
    camera: Camera,
    dilation: float = 1,
    contractions: Floats | None = None,
) -> dict[Phase, Scan]:
    """Between the scans the patient gets up, the gut moves on and the dose changes."""
    before = heart.diastole.frame
    after = Frame.along(
        before.centre_mm + rng.normal(0, 10, 3), before.axis + rng.normal(0, 0.05, 3)
    )
    low_dose = replace(camera, counts_per_ml=camera.counts_per_ml * rng.uniform(0.5, 1))
    body = int(rng.integers(2**32))
    return {
        "stress": scan(rng, heart.moved(after, dilation), camera, "stress", contractions, body),
        "rest": scan(rng, heart, low_dose, "rest", contractions, body),
    }


def study_of_scans(scans: dict[Phase, Scan]) -> Study:
    """The study that intake would make of these scans."""
    volumes = [
        Volume(Acquisition(phase=phase), summed=None, gated=one.voxels)
        if one.voxels.counts.ndim == 4
        else Volume(Acquisition(phase=phase), one.voxels)
        for phase, one in scans.items()
    ]
    return Study(StudyIdentity(origin="simulated"), volumes=tuple(volumes))


def mapped_pairs(seed: int, diseased_share: float = 0.6) -> Iterator[MappedPair]:
    """Endless patients whose volumes went through the service's own path. Flagged fits are left."""
    for number in count():
        rng = generator("maps", seed, number)
        heart, camera = random_subject(rng, diseased=rng.random() < diseased_share)
        mapped = map_volumes(study_of_scans(scan_pair(rng, heart, camera)))
        if not mapped.failures:
            stress, rest = (polar.values / polar.values.max() for polar, _ in mapped.maps)
            yield MappedPair(stress, rest, true_loss(heart, "stress"), true_loss(heart, "rest"))


def true_loss(heart: Heart, phase: Phase) -> Floats:
    """A heart's defects on the working grid."""
    radii = RING_RADII[:, None] * (1 - BASAL_MARGIN) / (1 - BULLSEYE_MARGIN)
    return loss(heart.defects, phase, radii, SECTOR_ANGLES_DEG)


SAMPLE_CAMERA = Camera(
    kind="conventional",
    voxel_mm=5.0,
    shape=(32, 40, 40),
    fwhm_mm=14,
    counts_per_ml=900,
    sharpening=0.3,
    attenuation_per_mm=0.002,
    masked=False,
)
_SAMPLE_DEFECT = Defect(radius=0.45, angle_deg=20, along=0.45, across=0.38, depth=0.55)


def sample_scans(
    defects: tuple[Defect, ...] = (_SAMPLE_DEFECT,),
    contractions: Floats | None = None,
    scarred: bool = False,
) -> dict[Phase, Scan]:
    """An ordinary patient, who is the same whatever the defects. A `scarred` wall stands still."""
    rng = generator("sample", 101)
    frame = Frame.along(rng.normal([35, -40, 0], 10), USUAL_AXIS)
    heart = replace(random_heart(rng, frame, ()), defects=defects)
    for scar in defects if scarred else ():
        heart = stilled(heart, replace(scar, depth=1))
    return scan_pair(rng, heart, SAMPLE_CAMERA, contractions=contractions)
