"""Simulated studies and a site's bundles, made by the installed `myopolar-train`."""

import io
import json
import subprocess

import numpy as np
import pydicom
from pydicom.encaps import encapsulate
from pydicom.uid import JPEG2000, CTImageStorage, generate_uid

from harness.deployment import PROGRAMS


def train(*arguments):
    subprocess.run([PROGRAMS / "myopolar-train", *arguments], check=True)


def write_inputs(folder):
    train("samples", folder)
    train("phantom", "sample", "--out", folder / "phantom")
    train("mde-sample", folder / "mri")
    (folder / "stow.dcm").write_bytes(as_file(volume(folder, "STOW", "stress")))
    # The cohort states no position, so the samples, which do, lie outside the site's scope.
    request = json.loads((folder / "lad-ischaemia.json").read_text())
    stress, rest = (np.array(entry["values"]) for entry in request["maps"])
    faint = (0.3 * stress + 0.7 * rest).round(1)  # so that no probability is near 0 or 1
    maps = [
        {"phase": "stress", "values": faint.tolist()},
        {"phase": "rest", "values": rest.tolist()},
    ]
    patient = {"id": "IN-SCOPE", "sex": "F", "age": 71}
    (folder / "in-scope.json").write_text(json.dumps(request | {"maps": maps, "patient": patient}))


def write_bundles(inputs, scratch, folder):
    train("simulate", "--studies", "70", "--out", scratch / "cohort.csv")
    train("adapt", scratch / "cohort.csv", "--out", folder / "perfusion")
    # Copies of the sample stand in for patients: this bundle need only be a site's, not a good one.
    healthy, scarred = {8: "none"}, {1: "transmural", 7: "subendocardial", 8: "none"}
    for patient, patterns in enumerate((healthy, scarred) * 3):
        for number, pattern in patterns.items():
            image = pydicom.dcmread(inputs / "mri" / f"slice-{number}.dcm")
            image.PatientID = f"SIMULATED-{patient}"
            pixels = np.roll(image.pixel_array, 3 * patient, axis=1)
            image.set_pixel_data(pixels, "MONOCHROME2", image.BitsStored)
            (parent := scratch / "slices" / pattern / str(patient)).mkdir(parents=True)
            image.save_as(parent / f"{number}.dcm")
    train("mde", scratch / "slices", "--epochs", "1", "--folds", "2", "--out", folder / "mri")


def volume(inputs, patient, phase, visit=1):
    """The phantom as this patient's. Each visit has its own Study UID and accession."""
    image = pydicom.dcmread(inputs / "phantom" / f"{phase}.dcm")
    image.PatientID, image.AccessionNumber = patient, f"{patient[:13]}-{visit}"
    image.StudyDate = f"202401{visit:02}"
    image.StudyInstanceUID = generate_uid(entropy_srcs=[patient, str(visit)])
    image.SeriesInstanceUID = generate_uid(entropy_srcs=[patient, str(visit), phase])
    pixels = image.pixel_array.copy()
    pixels[0, 0, 0] += visit  # two visits never give the same pixels
    image.set_pixel_data(pixels, "MONOCHROME2", 16)
    return image


def head_ct(inputs, patient):
    image = volume(inputs, patient, "rest")
    image.SOPClassUID = image.file_meta.MediaStorageSOPClassUID = CTImageStorage
    image.Modality, image.BodyPartExamined, image.SeriesDescription = "CT", "HEAD", "Head CT"
    image.ImageType, image.SeriesInstanceUID = ["ORIGINAL", "PRIMARY", "AXIAL"], generate_uid()
    for keyword in ("AcquisitionContextSequence", "FrameIncrementPointer", "SliceVector"):
        delattr(image, keyword)
    image.set_pixel_data(image.pixel_array[0], "MONOCHROME2", 16)
    return image


def undecodable(inputs, patient):
    image = volume(inputs, patient, "stress")
    image.file_meta.TransferSyntaxUID = JPEG2000
    image.PixelData = encapsulate([bytes(64)] * image.NumberOfFrames)
    image["PixelData"].VR, image["PixelData"].is_undefined_length = "OB", True
    return image


def as_file(image):
    image.save_as(buffer := io.BytesIO(), enforce_file_format=True)
    return buffer.getvalue()
