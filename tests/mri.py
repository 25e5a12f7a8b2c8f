"""Synthetic MRI as the files that people send."""

import gzip
from functools import cache

import nibabel
import numpy as np

from myopolar.domain.submission import Submission, Upload
from myopolar_train.simulation.mri.dicom import sample_stack, to_bytes, to_datasets
from myopolar_train.simulation.mri.studies import simulate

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
