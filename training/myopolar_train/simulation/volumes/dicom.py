"""A phantom as an NM reconstruction, gated or not (DICOM PS3.3 A.5)."""

from io import BytesIO

import numpy as np
from pydicom import Dataset, FileMetaDataset
from pydicom.tag import Tag
from pydicom.uid import ExplicitVRLittleEndian, NuclearMedicineImageStorage, generate_uid
from pydicom.valuerep import format_number_as_ds

from myopolar.domain.acquisition import Phase
from myopolar.domain.study import Floats, Voxels
from myopolar.imaging.ventricle.interpolation import spacing_mm

_STATES = {
    "rest": ("128975004", "SCT", "Resting State"),
    "stress": ("432655005", "SCT", "Cardiac stress state"),
}
_UNKNOWN = (
    "PatientBirthDate",
    "PatientSex",
    "ReferringPhysicianName",
    "PositionReferenceIndicator",
    "CountsAccumulated",
)
_BEAT_MS = 800


def to_dicom(voxels: Voxels, phase: Phase, patient_id: str = "SIMULATED-1") -> bytes:
    """One file. Files with one `patient_id` make one study; equal input gives equal bytes."""
    gated = voxels.counts.ndim == 4
    name = f"{phase.capitalize()}{' gated' if gated else ''}"
    pixels = np.rint(voxels.counts * (4095 / (voxels.counts.max() or 1))).astype("<u2")

    def uid(*of: str) -> str:
        return generate_uid(entropy_srcs=[patient_id, *of])

    content = pixels.tobytes().hex() + voxels.affine.tobytes().hex()
    image = _item(
        SOPClassUID=NuclearMedicineImageStorage,
        SOPInstanceUID=uid("image", name, content),
        SeriesInstanceUID=uid("series", name, content),
        StudyInstanceUID=uid("study"),
        FrameOfReferenceUID=uid("frame", phase),
        ImageType=["ORIGINAL", "PRIMARY", f"RECON {'GATED ' if gated else ''}TOMO", "EMISSION"],
        Modality="NM",
        Manufacturer="myopolar",
        ManufacturerModelName="phantom",
        PatientName="SIMULATED^PHANTOM",
        PatientID=patient_id,
        AccessionNumber="",
        StudyID="1",
        StudyDate="20260101",
        StudyTime="090000",
        StudyDescription="Simulated myocardial perfusion",
        SeriesDescription=name,
        SeriesNumber=1 + gated + 2 * (phase == "stress"),
        InstanceNumber=1,
        BodyPartExamined="HEART",
        AcquisitionContextSequence=[
            _item(
                ValueType="CODE",
                ConceptNameCodeSequence=[_code("109054", "DCM", "Patient State")],
                ConceptCodeSequence=[_code(*_STATES[phase])],
            )
        ],
        **dict.fromkeys(_UNKNOWN),
    )
    image.update(_acquisition())
    image.update(_geometry(voxels.affine))
    image.update(_frames(pixels.shape))
    image.file_meta = FileMetaDataset()
    image.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    frames = pixels.reshape(-1, *pixels.shape[-2:])
    image.set_pixel_data(frames, "MONOCHROME2", 16, generate_instance_uid=False)
    image.save_as(buffer := BytesIO(), enforce_file_format=True)
    return buffer.getvalue()


def _acquisition() -> Dataset:
    lying = _code("102538003", "SCT", "recumbent")
    lying.PatientOrientationModifierCodeSequence = [_code("40199007", "SCT", "supine")]
    return _item(
        PatientOrientationCodeSequence=[lying],
        PatientGantryRelationshipCodeSequence=[_code("102541007", "SCT", "feet-first")],
        NumberOfEnergyWindows=1,
        NumberOfDetectors=1,
        NumberOfRotations=1,
        EnergyWindowInformationSequence=[],
        RadiopharmaceuticalInformationSequence=[],
        RotationInformationSequence=[],
    )


def _geometry(affine: Floats) -> Dataset:
    def decimals(*values: float) -> list[str]:
        return [format_number_as_ds(round(float(value), 8)) for value in values]

    spacing = spacing_mm(affine)
    down, across = affine[:3, 1] / spacing[1], affine[:3, 2] / spacing[2]
    detector = _item(
        CollimatorType="PARA",
        FocalDistance=None,
        ImagePositionPatient=decimals(*affine[:3, 3]),
        ImageOrientationPatient=decimals(*across, *down),
    )
    return _item(
        DetectorInformationSequence=[detector],
        PixelSpacing=decimals(*spacing[1:]),
        SliceThickness=decimals(spacing[0]),
        SpacingBetweenSlices=decimals(float(np.cross(across, down) @ affine[:3, 0])),
    )


def _frames(shape: tuple[int, ...]) -> Dataset:
    slices = shape[-3]
    gates = shape[0] if len(shape) == 4 else 1
    frames = _item(NumberOfSlices=slices, SliceVector=[*range(1, slices + 1)] * gates)
    vectors = ["SliceVector"]
    if len(shape) == 4:
        vectors = ["RRIntervalVector", "TimeSlotVector", *vectors]
        frames.NumberOfRRIntervals, frames.RRIntervalVector = 1, [1] * gates * slices
        frames.NumberOfTimeSlots = gates
        frames.TimeSlotVector = np.repeat(np.arange(1, gates + 1), slices).tolist()
        timing = _item(FrameTime=_BEAT_MS // gates)
        frames.GatedInformationSequence = [_item(DataInformationSequence=[timing])]
    frames.FrameIncrementPointer = [Tag(vector) for vector in vectors]
    return frames


def _code(value: str, scheme: str, meaning: str) -> Dataset:
    return _item(CodeValue=value, CodingSchemeDesignator=scheme, CodeMeaning=meaning)


def _item(**elements: object) -> Dataset:
    item = Dataset()
    for keyword, value in elements.items():
        setattr(item, keyword, value)
    return item
