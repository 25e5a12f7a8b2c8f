"""Small synthetic DICOM files, and the calls that the tests share."""

import copy
import io
import json
import subprocess
import zipfile
from dataclasses import replace

import imagecodecs
import numpy as np
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset
from pydicom.encaps import encapsulate

from myopolar.domain.submission import Submission, Upload
from myopolar.intake import perfusion

COUNTS = np.random.default_rng(0).integers(1, 3000, (8, 12, 10)).astype(np.uint16)
ORIGIN_MM = (-20.0, -30.0, 100.0)
OBLIQUE = (0.6, 0.8, 0, 0, 0, -1)


def other_counts(seed):
    return np.random.default_rng(seed).integers(1, 3000, COUNTS.shape).astype(np.uint16)


def item(**attributes):
    dataset = Dataset()
    for keyword, value in attributes.items():
        setattr(dataset, keyword, value)
    return dataset


def code(value, meaning="", **attributes):
    return item(CodeValue=value, CodingSchemeDesignator="99SDM", CodeMeaning=meaning, **attributes)


def state(value):
    return [item(ConceptNameCodeSequence=[code("109054")], ConceptCodeSequence=[code(value)])]


def tracer(name):
    return [item(Radiopharmaceutical=name)]


def image(sop_class, pixels, **attributes):
    """An attribute set to None is left out."""
    pixels = np.ascontiguousarray(pixels)
    seed = [repr(attributes), str(pixels.shape)]
    defaults = {
        "SOPClassUID": sop_class,
        "SOPInstanceUID": uid.generate_uid(entropy_srcs=seed),
        "SeriesInstanceUID": uid.generate_uid(entropy_srcs=[*seed, "series"]),
        "StudyInstanceUID": "1.2.3",
        "PatientID": "P1",
        "PatientName": "SIMULATED^PHANTOM",
        "Rows": pixels.shape[-2],
        "Columns": pixels.shape[-1],
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "BitsAllocated": pixels.itemsize * 8,
        "BitsStored": pixels.itemsize * 8,
        "HighBit": pixels.itemsize * 8 - 1,
        "PixelRepresentation": int(pixels.dtype.kind == "i"),
        "PixelData": pixels.tobytes(),
    }
    dataset = item(**{k: v for k, v in (defaults | attributes).items() if v is not None})
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    return dataset


def spect(label="Stress", counts=None, orientation=(1, 0, 0, 0, 1, 0), **attributes):
    """A reconstruction, gated if `counts` has a leading axis of gates."""
    if counts is None:  # one image cannot be both phases
        counts = (
            other_counts(99) if attributes.get("ImageID", label)[:4].lower() == "rest" else COUNTS
        )
    gates, slices = len(counts) if counts.ndim == 4 else 1, counts.shape[-3]
    detector = item(ImageOrientationPatient=list(orientation), ImagePositionPatient=[*ORIGIN_MM])
    defaults = {
        "Modality": "NM",
        "ImageType": ["ORIGINAL", "PRIMARY", "RECON TOMO", "EMISSION"],
        "SeriesDescription": label,
        "NumberOfFrames": gates * slices,
        "NumberOfSlices": slices,
        "FrameIncrementPointer": 0x00540080,
        "SliceVector": list(range(1, slices + 1)) * gates,
        "PixelSpacing": [5, 6],
        "SliceThickness": 9,
        "SpacingBetweenSlices": -4,
        "DetectorInformationSequence": [detector],
    }
    if counts.ndim == 4:
        defaults["ImageType"][2] = "RECON GATED TOMO"
        defaults["FrameIncrementPointer"] = [0x00540070, 0x00540080]
        defaults["TimeSlotVector"] = np.repeat(np.arange(gates) + 1, slices).tolist()
        defaults["NumberOfTimeSlots"] = gates
    return image(uid.NuclearMedicineImageStorage, counts, **defaults | attributes)


def pet(label="Rest", counts=COUNTS, **attributes):
    """A slice a file, each with its own slope, which is its number."""
    defaults = {
        "Modality": "PT",
        "ImageType": ["ORIGINAL", "PRIMARY"],
        "SeriesType": ["STATIC", "IMAGE"],
        "SeriesDescription": label,
        "SeriesInstanceUID": uid.generate_uid(entropy_srcs=[label]),
        "NumberOfSlices": len(counts),
        "PixelSpacing": [5, 6],
        "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
        "CorrectedImage": ["DECY", "ATTN"],
        "RadiopharmaceuticalInformationSequence": tracer("Rubidium-82"),
    }
    return [
        image(
            uid.PositronEmissionTomographyImageStorage,
            plane,
            **defaults | attributes,
            ImagePositionPatient=[*ORIGIN_MM[:2], ORIGIN_MM[2] + 3 * index],
            RescaleSlope=index + 1,
        )
        for index, plane in enumerate(counts)
    ]


def enhanced_pet(frames, label="Stress", kind="STATIC", **attributes):
    """Each frame is its pixels, its slice's number, and its other functional groups."""
    shared = item(
        PlaneOrientationSequence=[item(ImageOrientationPatient=[1, 0, 0, 0, 1, 0])],
        PixelMeasuresSequence=[item(PixelSpacing=[5, 6])],
    )
    own = [
        item(PlanePositionSequence=[item(ImagePositionPatient=[0, 0, 3 * int(index)])], **groups)
        for _, index, groups in frames
    ]
    defaults = {
        "ImageType": ["ORIGINAL", "PRIMARY", kind, "NONE"],
        "SeriesDescription": label,
        "NumberOfFrames": len(frames),
        "SharedFunctionalGroupsSequence": [shared],
        "PerFrameFunctionalGroupsSequence": own,
        "SOPInstanceUID": uid.generate_uid(),
    }
    pixels = np.stack([frame[0] for frame in frames])
    return image(uid.EnhancedPETImageStorage, pixels, **defaults | attributes)


def _twelve_bits(frame):
    return frame.astype(np.uint16) & 0xFFF


CODECS = {
    uid.JPEG2000Lossless: lambda frame: imagecodecs.jpeg2k_encode(frame, codecformat="J2K"),
    uid.JPEGLSLossless: lambda frame: imagecodecs.jpegls_encode(_twelve_bits(frame)),
    uid.JPEGLosslessSV1: lambda frame: imagecodecs.jpeg8_encode(
        _twelve_bits(frame), lossless=True, bitspersample=12
    ),
}


def compressed(dataset, syntax):
    if syntax not in CODECS:
        dataset.compress(syntax, generate_instance_uid=False)
        return dataset
    dataset.PixelData = encapsulate([CODECS[syntax](frame) for frame in dataset.pixel_array])
    dataset["PixelData"].VR = "OB"
    dataset.file_meta.TransferSyntaxUID = syntax
    return dataset


def encoded(dataset):
    if isinstance(dataset, bytes | str):
        return dataset.encode() if isinstance(dataset, str) else dataset
    stream = io.BytesIO()
    copy.deepcopy(dataset).save_as(stream, enforce_file_format=True)
    return stream.getvalue()


def converted(command, dataset, folder):
    """The file as one of DCMTK's commands rewrites it."""
    (folder / "in").write_bytes(encoded(dataset))
    subprocess.run([*command.split(), folder / "in", folder / "out"], check=True)
    return (folder / "out").read_bytes()


def zipped(files, compression=zipfile.ZIP_DEFLATED):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", compression) as archive:
        for name, data in files.items():
            archive.writestr(zipfile.ZipInfo(name), encoded(data), compression)
    return stream.getvalue()


def submit(files=(), upload_phase=None, **request):
    """`files` is a list, or a mapping from their names."""
    named = files if isinstance(files, dict) else {f"IM{i}": f for i, f in enumerate(files)}
    uploads = (Upload(name, encoded(data), upload_phase) for name, data in named.items())
    return Submission(json.dumps(request).encode(), tuple(uploads))


def arrived(files):
    """As a PACS sends them: one by one, in this order."""
    uploads = (replace(upload, arrival=i) for i, upload in enumerate(submit(files).uploads))
    return Submission(uploads=tuple(uploads), assembled=True)


def read(*args, **request):
    """Read a study, checking that inspection foretold it."""
    submission = submit(*args, **request)
    inspection, study = perfusion.inspect(submission), perfusion.read(submission)
    assert inspection.identity == study.identity
    assert {*inspection.acquisitions} == {i.acquisition for i in (*study.maps, *study.volumes)}
    return study


def inspect(*args, **request):
    return perfusion.inspect(submit(*args, **request))
