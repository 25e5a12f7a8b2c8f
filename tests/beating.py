"""One gated patient, with one wall dark, still, or both."""

from dataclasses import replace
from functools import cache

import numpy as np

from myopolar.domain.submission import Upload
from myopolar.imaging.colours import colour_table
from myopolar.imaging.ventricle.frame import USUAL_AXIS, Frame
from myopolar_train.simulation.volumes.beating import patch, stilled
from myopolar_train.simulation.volumes.dicom import to_dicom
from myopolar_train.simulation.volumes.heart import random_heart
from myopolar_train.simulation.volumes.pairs import SAMPLE_CAMERA, scan_pair
from myopolar_train.simulation.volumes.scan import beat, generator
from tests import pictures


@cache
def heart(wall="anterior", depth=0.0, still=False):
    rng = generator("sample", 101)
    whole = random_heart(rng, Frame.along(rng.normal([35, -40, 0], 10), USUAL_AXIS), ())
    dark = replace(whole, defects=(patch(wall, depth),))
    return stilled(dark, patch(wall)) if still else dark


@cache
def scans(camera=SAMPLE_CAMERA, gates=8, **options):
    return scan_pair(generator("sample", 102), heart(**options), camera, contractions=beat(gates))


def uploads(**options):
    return tuple(Upload(f"{p}.dcm", to_dicom(s.voxels, p)) for p, s in scans(**options).items())


def posted(site, **options):
    return site.analysed(files=[("files", (one.name, one.data)) for one in uploads(**options)])


def lowest_side(rgb):
    """Where a bull's-eye is lowest. Its still wall is black, so it is not found by its shape."""
    levels = pictures.levels_by_side(rgb, radii=(0.3, 0.65))
    return min(levels, key=levels.get)


def cavity_pixels(rgb):
    """How much of the mid short-axis slice's middle is darker than wall, in a row of the cine."""
    tile = np.array_split(rgb, 5, axis=1)[1]
    side = len(tile)
    middle = tile[side * 3 // 8 : side * 5 // 8, side * 3 // 8 : side * 5 // 8].astype(int)
    levels = abs(middle[..., None, :] - colour_table("pet")).sum(axis=-1).argmin(axis=-1)
    return (levels < 110).sum()
