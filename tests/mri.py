"""Synthetic MRI as the files that people send."""

import gzip
from functools import cache

import nibabel
import numpy as np

from myopolar.domain.mde import Stack
from myopolar.domain.submission import Submission, Upload
from myopolar_train.simulation.mri.canvas import Canvas, Dice
from myopolar_train.simulation.mri.dicom import sample_stack, to_bytes, to_datasets
from myopolar_train.simulation.mri.heart import (
    MriHeart,
    healthy_muscle,
    paint_surroundings,
    paint_ventricle,
    shape_wall,
)
from myopolar_train.simulation.mri.scanner import Scanner
from myopolar_train.simulation.mri.studies import simulate
from myopolar_train.simulation.mri.thorax import Signals, paint_thorax

_AGAINST_WALL = ((1.2, 2.5), (0.3, 1.2), (0.8, 1.3), (0.7, 1.1))  # fat, fluid, liver, muscle

infarct = cache(sample_stack)


@cache
def healthy():
    return simulate(2_000_001, "none", slices=8, side=144).stack


def series(stack=None, patient_id="SIMULATED-1", tag=None, **attributes):
    """Datasets with other attributes. None removes one, and `tag` makes it another series."""
    images = to_datasets(stack or infarct(), patient_id)
    for image in images:
        if tag:
            image.SeriesInstanceUID, image.SeriesNumber = f"1.2.{tag}", tag
            image.SOPInstanceUID = f"1.2.{tag}.{image.InstanceNumber}"
        for keyword, value in attributes.items():
            delattr(image, keyword) if value is None else setattr(image, keyword, value)
    return images


def dicom_files(images):
    return {f"IM{number}": to_bytes(image) for number, image in enumerate(images)}


def nifti(pixels, spacing_mm, kind=nibabel.Nifti1Image, zipped=True):
    """Laid out as EMIDEC is, with the pixel size only in pixdim."""
    image = kind(np.asarray(pixels).T, np.eye(4))
    image.header["pixdim"][1:4] = (*spacing_mm[::-1], 10)
    return gzip.compress(image.to_bytes(), 1) if zipped else image.to_bytes()


def submission_of(files, request=b"{}"):
    return Submission(request, tuple(Upload(*file) for file in files.items()), "mde")


def other_contrast(seed, wall, blood=1.0, slices=7, side=144):
    """A healthy heart in a magnitude image with no nulling. Air is 0, and the signals are given."""
    rng = np.random.default_rng(seed)
    dice, step = Dice(rng), abs(blood - wall)
    # The canvas has blood at 1, and one step between blood and wall.
    air, muscle = 1 - blood / step, 1 + np.sign(wall - blood)
    fat, fluid, liver, chest = (air + wall / step * dice.between(*span) for span in _AGAINST_WALL)
    signals, heart = Signals(air, fat, fluid, liver, chest), MriHeart.draw(dice)
    noise = dice.between(0.02, 0.06) * max(wall, blood) / step
    scanner = Scanner(True, noise, (0.8, 0.8), dice.between(0, 0.05))
    images, turn = [], dice.between(0, 2 * np.pi)
    for level in np.linspace(0.2, 1, slices).tolist():
        canvas = Canvas(rng, side, 1.6, 0j, turn)
        shape = shape_wall(canvas, heart, level, 0)
        paint_thorax(canvas, signals, level, heart.cavity_at(level) + heart.wall_mm)
        paint_surroundings(canvas, heart, shape, level, signals)
        paint_ventricle(canvas, heart, shape, level, muscle + healthy_muscle(canvas, shape))
        images.append(scanner.acquire(canvas, air, None))
    return Stack(np.array(images, np.float32), (1.6, 1.6))
