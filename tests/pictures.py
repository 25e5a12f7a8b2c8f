"""Studies with a defect in a known wall, and ways to find it again in a picture's pixels."""

from functools import cache
from io import BytesIO

import numpy as np
from PIL import Image
from scipy import ndimage

from myopolar.domain.report import CadReport, Opinion
from myopolar.domain.study import Voxels
from myopolar.domain.submission import Submission, Upload
from myopolar.imaging.colours import colour_table
from myopolar.inference.bundle import STARTERS, Bundle
from myopolar.inference.pipeline import Pipeline
from myopolar.intake import perfusion
from myopolar_train.simulation.volumes.dicom import to_dicom
from tests.sites import SAMPLES

SIDES = {"anterior": "top", "septal": "left", "inferior": "bottom", "lateral": "right"}
# Roughly, in DICOM's (left, posterior, head), for a heart that points forward and to the left.
_TOWARDS = {
    "anterior": (0, 0, 1),
    "septal": (-1, -1, 0),
    "inferior": (0, 0, -1),
    "lateral": (1, 1, 0),
}


@cache
def _pipeline():
    return Pipeline(Bundle.read(STARTERS["perfusion"]), "cpu")


def analysed(submission):
    [outcome] = _pipeline().run([submission])
    assert outcome.status == "done", outcome.reason
    return outcome


@cache
def pair_with_defect(wall):
    """The sample's normal rest volume, and as stress the same with one wall dimmed."""
    rest = Submission(uploads=(Upload("rest.dcm", (SAMPLES / "dicom/rest.dcm").read_bytes()),))
    voxels = perfusion.read(rest).volumes[0].summed
    pose = analysed(rest).report.maps[0].ventricle.pose
    indices = np.moveaxis(np.indices(voxels.counts.shape), 0, -1)
    offsets = indices @ voxels.affine[:3, :3].T + voxels.affine[:3, 3] - pose.centre_mm

    def across(vectors):
        flat = vectors - (vectors @ pose.axis)[..., None] * pose.axis
        return flat / np.linalg.norm(flat, axis=-1, keepdims=True)

    facing = across(offsets) @ across(np.array(_TOWARDS[wall], float))
    dimmed = Voxels(voxels.counts * (1 - np.clip(2 * facing - 1, 0, 0.55)), voxels.affine)
    files = {"stress": dimmed, "rest": voxels}
    return tuple(Upload(f"{p}.dcm", to_dicom(v, p, f"SIMULATED-{wall}")) for p, v in files.items())


def with_cad(report):
    """The report with a CAD opinion that attends to the inferior wall."""
    opinion = {"probability": 0.81, "positive": True, "threshold": 0.3, "evidence": "site-trained"}
    attention = np.zeros((23, 20))
    attention[8:20, 8:13] = 1
    cad = CadReport(**opinion, attention=attention.tolist(), segments=[0.42] * 17)
    vessels = {
        name: vessel.model_copy(update={"cad": Opinion(**opinion)})
        for name, vessel in report.vessels.items()
    }
    return report.model_copy(update={"cad": cad, "vessels": vessels})


def discs(rgb):
    """Each large round thing on black, from left to right."""
    labels, _ = ndimage.label(rgb.max(axis=2) > 20, np.ones((3, 3)))
    found = []
    for number, (rows, columns) in enumerate(ndimage.find_objects(labels), 1):
        shape = labels[rows, columns] == number
        if min(shape.shape) > 80 and abs(ndimage.binary_fill_holes(shape).mean() - 0.785) < 0.04:
            found.append((columns.start, rgb[rows, columns]))
    return [picture for _, picture in sorted(found, key=lambda pair: pair[0])]


def levels_by_side(rgb, scale="pet", radii=(0.3, 0.85), quantile=0.5):
    """How high on the colour scale each side of a square picture is."""
    y, x = (np.linspace(-1, 1, size) for size in rgb.shape[:2])
    y, x = np.meshgrid(y, x, indexing="ij")
    ring = (np.hypot(x, y) > radii[0]) & (np.hypot(x, y) < radii[1])
    wedges = {"top": (-y, x), "left": (-x, y), "bottom": (y, x), "right": (x, y)}
    levels = {}
    for side, (along, aside) in wedges.items():
        colours = rgb[ring & (along > 2 * abs(aside))][:, None, :3].astype(int)
        nearest = abs(colours - colour_table(scale)).sum(axis=2).argmin(axis=1)
        levels[side] = np.quantile(nearest, quantile)
    return levels


def assert_bullseyes_show(wall, stress, rest, reversibility):
    stress, rest, reversibility = map(levels_by_side, (stress, rest, reversibility))
    lost = {side: rest[side] - stress[side] for side in rest}
    assert min(stress, key=stress.get) == max(lost, key=lost.get) == SIDES[wall]
    assert max(reversibility, key=reversibility.get) == SIDES[wall]


def assert_slices_show(wall, tile):
    """`tile(plane, row)` is a middle slice. The stress row is the upper one."""
    # A long-axis slice has two walls; its other two sides are the apex and the base.
    walls = {"short": SIDES.values()}
    if wall in ("anterior", "inferior"):
        walls["vertical"] = ("top", "bottom")
    else:
        walls["horizontal"] = ("left", "right")
    for plane, sides in walls.items():
        stress, rest = (
            levels_by_side(tile(plane, row), radii=(0.2, 0.6), quantile=0.7) for row in (0, 1)
        )
        lost = {side: rest[side] - stress[side] for side in sides}
        assert max(lost, key=lost.get) == SIDES[wall], (plane, lost)
        assert lost[SIDES[wall]] > 40


def rgb_of(png):
    return np.asarray(Image.open(BytesIO(png)).convert("RGB"))
