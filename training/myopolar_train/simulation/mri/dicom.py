"""Synthetic stacks as MR DICOM (PS3.3 A.4)."""

from io import BytesIO
from pathlib import Path

import numpy as np
from pydicom import Dataset, FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian, MRImageStorage, generate_uid

from myopolar.domain.mde import Stack
from myopolar_train.simulation.mri.studies import simulate

_SAMPLE_SEED = 2_000_000
_SHORT_AXIS = np.array([[0.6, 0.8, 0], [-0.384, 0.288, -0.877268]])  # along a row, down a column
_STEP_MM = 10
_UNKNOWN = (
    *("PatientBirthDate", "PatientSex", "ReferringPhysicianName", "AccessionNumber"),
    *("PositionReferenceIndicator", "ScanOptions", "EchoTrainLength", "PatientPosition"),
)


def sample_stack() -> Stack:
    """A transmural infarct, from a seed that neither fitting nor calibration uses."""
    return simulate(_SAMPLE_SEED, "transmural", slices=8, side=144).stack


def write_sample(folder: Path) -> list[Path]:
    """One file for each slice of the sample."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = []
    for image in to_datasets(sample_stack()):
        paths.append(folder / f"slice-{image.InstanceNumber}.dcm")
        paths[-1].write_bytes(to_bytes(image))
    return paths


def to_bytes(image: Dataset) -> bytes:
    """A DICOM file."""
    image.save_as(buffer := BytesIO(), enforce_file_format=True)
    return buffer.getvalue()


def to_datasets(stack: Stack, patient_id: str = "SIMULATED-1") -> list[Dataset]:
    """A phase-sensitive series. Equal input gives equal files."""
    stored = np.rint(2048 + stack.pixels * (2047 / np.abs(stack.pixels).max())).astype("<u2")

    def uid(*of: object) -> str:
        return generate_uid(entropy_srcs=[patient_id, "mde", *map(str, of)])

    series = {
        "SOPClassUID": MRImageStorage,
        "StudyInstanceUID": uid("study"),
        "SeriesInstanceUID": uid("series", stored.tobytes().hex()),
        "FrameOfReferenceUID": uid("frame"),
        "ImageType": ["ORIGINAL", "PRIMARY", "OTHER"],
        "Modality": "MR",
        "Manufacturer": "myopolar",
        "ManufacturerModelName": "phantom",
        "PatientName": "SIMULATED^PHANTOM",
        "PatientID": patient_id,
        "StudyID": "2",
        "StudyDate": "20260108",
        "StudyTime": "090000",
        "StudyDescription": "Simulated cardiac MRI",
        "SeriesDescription": "LGE SA PSIR",
        "SeriesNumber": 1,
        "BodyPartExamined": "HEART",
        "ScanningSequence": ["GR", "IR"],
        "SequenceVariant": ["SK", "MP"],
        "MRAcquisitionType": "2D",
        "RepetitionTime": 700,
        "EchoTime": 1.5,
        "InversionTime": 300,
        "SliceThickness": 8,
        "PixelSpacing": [round(step_mm, 4) for step_mm in stack.spacing_mm],
        "ImageOrientationPatient": _SHORT_AXIS.ravel().tolist(),
        **dict.fromkeys(_UNKNOWN),
    }
    images = []
    for number, pixels in enumerate(stored, 1):
        image = Dataset()
        for keyword, value in series.items():
            setattr(image, keyword, value)
        image.SOPInstanceUID = uid(series["SeriesInstanceUID"], number)
        image.InstanceNumber = number
        image.ImagePositionPatient = (np.cross(*_SHORT_AXIS) * _STEP_MM * number).round(3).tolist()
        image.file_meta = FileMetaDataset()
        image.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        image.set_pixel_data(pixels, "MONOCHROME2", 12, generate_instance_uid=False)
        images.append(image)
    return images
