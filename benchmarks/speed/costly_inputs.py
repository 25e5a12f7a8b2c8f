"""Small files that would cost a careless reader much, and large ones like a camera's."""

import gzip
import io
import json
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterable, Mapping

import nibabel
import numpy as np
from PIL import Image
from pydicom import uid
from pydicom.datadict import dictionary_VR
from pydicom.tag import Tag
from pydicom.valuerep import EXPLICIT_VR_LENGTH_32
from scipy.spatial.transform import Rotation

MB = 1_000_000
EMPTY_ITEM = b"\xfe\xff\x00\xe0\0\0\0\0"
_UNDEFINED = 0xFFFFFFFF
_ITEM_END = b"\xfe\xff\x0d\xe0\0\0\0\0"
_SEQUENCE_END = b"\xfe\xff\xdd\xe0\0\0\0\0"
_SLICE = np.random.default_rng(0).integers(1, 3000, (32, 32), np.uint16).tobytes()

Files = dict[str, bytes]


def zipped(files: Mapping[str, bytes], compression: int = zipfile.ZIP_DEFLATED) -> bytes:
    """Compressed quickly rather than well."""
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", compression, compresslevel=1) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return stream.getvalue()


def element(key: str | int, value: bytes, vr: str = "", undefined: bool = False) -> bytes:
    """In explicit VR, little endian. pydicom would take minutes to write these files."""
    tag, vr = Tag(key), vr or dictionary_VR(key)[:2]
    value += b"\0" * (len(value) % 2)
    start = struct.pack("<HH2s", tag.group, tag.element, vr.encode())
    if vr not in EXPLICIT_VR_LENGTH_32:
        return start + struct.pack("<H", len(value)) + value
    if undefined:
        return start + struct.pack("<HI", 0, _UNDEFINED) + value + _SEQUENCE_END
    return start + struct.pack("<HI", 0, len(value)) + value


def elements(**values: object) -> bytes:
    """Text and unsigned shorts, by keyword."""
    return b"".join(
        element(key, struct.pack("<H", v) if dictionary_VR(key) == "US" else str(v).encode())
        for key, v in values.items()
    )


def sequence(key: str | int, items: Iterable[bytes]) -> bytes:
    """Neither it nor its items state a length, which is the slower form to parse."""
    start = EMPTY_ITEM[:4] + struct.pack("<I", _UNDEFINED)
    return element(key, b"".join(start + item + _ITEM_END for item in items), "SQ", undefined=True)


def dicom(dataset: bytes, syntax: str = uid.ExplicitVRLittleEndian) -> bytes:
    """A data set as a file."""
    if syntax == uid.DeflatedExplicitVRLittleEndian:
        dataset = zlib.compress(dataset, 1, -zlib.MAX_WBITS)
    return bytes(128) + b"DICM" + elements(TransferSyntaxUID=syntax) + dataset


def pet_slice(number: int = 0, more: bytes = b"", frames: int = 1, **changes: object) -> bytes:
    """The data set of one of a gated series, with `more` just before its pixels."""
    values = {
        "ImageType": r"ORIGINAL\PRIMARY",
        "SOPClassUID": uid.PositronEmissionTomographyImageStorage,
        "SOPInstanceUID": f"1.2.3.4.{number + 1}",
        "SeriesDescription": "Rest",
        "PatientID": "SIMULATED",
        "TriggerTime": number % 16 * 50,
        "StudyInstanceUID": "1.2.3",
        "SeriesInstanceUID": "1.2.3.4",
        "ImagePositionPatient": rf"0\0\{number // 16}",
        "ImageOrientationPatient": r"1\0\0\0\1\0",
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "NumberOfFrames": frames,
        "Rows": 32,
        "Columns": 32,
        "PixelSpacing": r"5\5",
        "BitsAllocated": 16,
        "BitsStored": 16,
        "PixelRepresentation": 0,
        "SeriesType": r"GATED\IMAGE",
    }
    return elements(**values | changes) + more + element("PixelData", _SLICE * frames, "OW")


def pet_export(slices: int) -> Files:
    """Each slice has some 300 attributes and a dozen items, as the wordiest vendor writes them."""
    code = elements(CodeValue="109091", CodingSchemeDesignator="DCM", CodeMeaning="A code")
    public = b"".join(element(0x00180000 + n, b"12345678", "LO") for n in range(0x1100, 0x1164))
    private = b"".join(element(0x00091000 + n, b"12345678", "LO") for n in range(150))
    more = public + private + sequence("ProcedureCodeSequence", [code] * 12)
    return {"pet.zip": zipped({f"{n}": dicom(pet_slice(n, more)) for n in range(slices)})}


def enhanced_pet(frames: int, gates: int = 16) -> Files:
    """With fourteen functional groups for each frame."""
    filler = elements(FrameLaterality="U", StackID=1, WindowCenter=500, WindowWidth=1000)
    others = b"".join(sequence(0x00189700 + n, [filler]) for n in range(0x32, 0x3B))

    def groups(number: int) -> bytes:
        delay = element("NominalCardiacTriggerDelayTime", struct.pack("<d", number % gates * 50))
        own = {
            "CardiacSynchronizationSequence": delay,
            "PlanePositionSequence": elements(ImagePositionPatient=rf"0\0\{number // gates}"),
            "PlaneOrientationSequence": elements(ImageOrientationPatient=r"1\0\0\0\1\0"),
            "PixelMeasuresSequence": elements(PixelSpacing=r"5\5"),
            "PixelValueTransformationSequence": elements(RescaleIntercept=0, RescaleSlope=2),
        }
        return others + b"".join(sequence(key, [item]) for key, item in own.items())

    more = sequence("PerFrameFunctionalGroupsSequence", map(groups, range(frames)))
    return {"pet.dcm": dicom(pet_slice(0, more, frames, SOPClassUID=uid.EnhancedPETImageStorage))}


def large_export(megabytes: int) -> Files:
    """A little PET among much CT, as a zip in a zip."""
    noise = element(0x7FE11010, np.random.default_rng(0).bytes(MB // 2), "OB")
    ct = {"SOPClassUID": uid.CTImageStorage, "SeriesInstanceUID": "1.2.3.5"}
    files = {f"ct/{n}": dicom(pet_slice(n, b"", 1, **ct) + noise) for n in range(2 * megabytes)}
    inner = zipped(files | pet_export(160), zipfile.ZIP_STORED)
    return {"export.zip": zipped({"inner.zip": inner}, zipfile.ZIP_STORED)}


def fine_maps() -> Files:
    """The finest that are accepted."""
    values = (np.random.default_rng(0).random((512, 512)) + 5).tolist()
    maps = [{"phase": phase, "values": values} for phase in ("stress", "rest")]
    return {"study.json": json.dumps({"maps": maps}).encode()}


def with_items(count: int, item: bytes = EMPTY_ITEM, undefined: bool = True, at: int = 0) -> bytes:
    """The items are in a sequence that is read for the phase."""
    return pet_slice(at, element("AcquisitionContextSequence", item * count, undefined=undefined))


def _series(count: int, name: str, items: int) -> Files:
    more = element(f"{name}Sequence", EMPTY_ITEM * items)
    return {f"{n}": dicom(pet_slice(n, more, SeriesInstanceUID=f"1.{n}")) for n in range(count)}


def padded_zips() -> Files:
    """Each inner zip holds one byte."""
    inner = zipped({"a.txt": b"a"}, zipfile.ZIP_STORED)
    outer = zipped({"inner.zip": inner[:4] + bytes(290 * MB) + inner})
    return {f"{n}.zip": outer for n in range(9)}


def _zip_of(entries: Iterable[zipfile.ZipInfo]) -> bytes:
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for entry in entries:
            archive.writestr(entry, b"")
    return stream.getvalue()


def zips_of_folders() -> Files:
    """Folders are no files, but each is an entry."""
    inner = _zip_of(zipfile.ZipInfo(f"{n}/") for n in range(19_000))
    return {"a.zip": zipped({f"{n}.zip": inner for n in range(100)})}


def zip_of_extra_fields() -> Files:
    """zipfile takes quadratic time over an entry's fields."""
    entries = [zipfile.ZipInfo(str(n)) for n in range(1000)]
    for entry in entries:
        entry.extra = bytes(65_000)
    return {"a.zip": zipped({"inner.zip": _zip_of(entries)})}


def zip_of_shared_bytes() -> Files:
    """Every entry is the same 5 MB of empty deflate blocks."""
    blocks = b"\0\0\0\xff\xff" * MB + zlib.compress(b"a", wbits=-zlib.MAX_WBITS)
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr("a", blocks)
        [entry] = archive.filelist
        entry.compress_type, entry.file_size, entry.CRC = zipfile.ZIP_DEFLATED, 1, zlib.crc32(b"a")
        archive.filelist *= 9000
    return {"a.zip": zipped({"inner.zip": stream.getvalue()})}


def json_of(value: bytes, place: bytes = b'{"maps":[{"phase":"rest","values":[%s0]}]}') -> bytes:
    """15 MB of one value."""
    return place % (value * (15 * MB // len(value)))


def json_of_keys(count: int) -> bytes:
    """One object."""
    return ('{"' + '":0,"'.join(map(str, range(count))) + '":0}').encode()


def picture(kind: str, inserted: bytes = b"") -> bytes:
    """A black square, with `inserted` in its header."""
    stream = io.BytesIO()
    Image.new("L", (64, 64)).save(stream, kind)
    data, at = stream.getvalue(), 33 if kind == "PNG" else 20  # after the first chunk or segment
    return data[:at] + inserted + data[at:]


def png_chunk(kind: bytes, data: bytes = b"") -> bytes:
    """With a right checksum."""
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def nifti() -> bytes:
    """A small stack of noise."""
    counts = np.random.default_rng(0).integers(1, 3000, (64, 64, 4), np.int16)
    return nibabel.Nifti1Image(counts, np.diag([2, 2, 8, 1])).to_bytes()  # type: ignore[no-untyped-call]


def mri_in_every_direction() -> Files:
    """No two of its frames are parallel."""
    turns = Rotation.random(10_000, rng=0).as_matrix()[:, :2].reshape(-1, 6).round(5)
    spacing = sequence("PixelMeasuresSequence", [elements(PixelSpacing=r"2\2")])
    planes = (elements(ImageOrientationPatient="\\".join(map(str, turn))) for turn in turns)
    frames = (sequence("PlaneOrientationSequence", [plane]) for plane in planes)
    more = sequence("SharedFunctionalGroupsSequence", [spacing])
    more += sequence("PerFrameFunctionalGroupsSequence", frames)
    mri = {"SOPClassUID": uid.EnhancedMRImageStorage, "SeriesDescription": "LGE"}
    return {"a": dicom(pet_slice(0, more, 1, NumberOfFrames=len(turns), **mri))}


def _in_zip(name: str, make: Callable[[], bytes]) -> Callable[[], Files]:
    return lambda: {"a.zip": zipped({name: make()})}


_DEFLATED = uid.DeflatedExplicitVRLittleEndian
_HALF_MILLION = 500_000
_PIXEL_BYTES = len(element("PixelData", _SLICE, "OW"))

# Each must be refused.
INSTANCES: dict[str, Callable[[], bytes]] = {
    "4 MB of empty items": lambda: dicom(with_items(_HALF_MILLION)),
    "4 MB of empty items, deflated": lambda: dicom(with_items(_HALF_MILLION), _DEFLATED),
    "4 MB of empty items, of stated length": lambda: dicom(
        with_items(_HALF_MILLION, undefined=False)
    ),
    "4 MB of zeros as items": lambda: dicom(with_items(_HALF_MILLION, bytes(8), undefined=False)),
    "15 MB of empty values": lambda: dicom(pet_slice(0, element("ImageID", b"\\" * 15 * MB, "UC"))),
    "15 MB of empty pixel fragments": lambda: dicom(
        pet_slice()[:-_PIXEL_BYTES] + element("PixelData", EMPTY_ITEM * 1_900_000, "OB", True),
        uid.RLELossless,
    ),
}
BODIES: dict[str, Callable[[], bytes]] = {
    "15 MB of empty lists": lambda: json_of(b"[],"),
    "15 MB of zeros": lambda: json_of(b"0,"),
    "15 MB of unknown keys": lambda: json_of_keys(1_300_000),
    "15 MB of numbers as a pose": lambda: json_of(b"1.25,", b'{"poses":[{"pose":{"a":[%s0]}}]}'),
}
UPLOADS: dict[str, Callable[[], Files]] = {
    "Nine zips of a 290 MB zip of padding": padded_zips,
    "100 zips of 19,000 folders": zips_of_folders,
    "A zip with 65 MB of extra fields": zip_of_extra_fields,
    "A zip of 9,000 entries that share 5 MB": zip_of_shared_bytes,
    "1,000 DICOM files of 4,000 empty items": lambda: {
        "a.zip": zipped({f"{n}": dicom(with_items(4000, at=n)) for n in range(1000)})
    },
    "16 DICOM series of 29,000 empty items": lambda: _series(16, "AcquisitionContext", 29_000),
    "45 DICOM series of 10,000 empty frames": lambda: _series(
        45, "PerFrameFunctionalGroups", 10_000
    ),
    "A JSON file of 15 MB of empty lists": _in_zip("rest.json", BODIES["15 MB of empty lists"]),
    "A PNG of 5 million chunks": _in_zip(
        "rest.png", lambda: picture("PNG", png_chunk(b"abCd") * 5 * MB)
    ),
    "A PNG of 20,000 colour profiles": _in_zip(
        "rest.png",
        lambda: picture("PNG", png_chunk(b"iCCP", b"a\0\0" + zlib.compress(bytes(MB))) * 20_000),
    ),
    "A JPEG with 60 MB of filler": _in_zip("rest.jpg", lambda: picture("JPEG", bytes(60 * MB))),
}
MRI_UPLOADS: dict[str, Callable[[], Files]] = {
    "MRI of 10,000 frames in as many directions": mri_in_every_direction,
    "NIfTI behind 2 million empty gzip members": _in_zip(
        "a.nii.gz", lambda: gzip.compress(b"") * 2 * MB + gzip.compress(nifti())
    ),
    "NIfTI with a 100 MB name in its gzip": _in_zip(
        "a.nii.gz", lambda: b"\x1f\x8b\x08\x08" + bytes(6) + b"a" * 100 * MB
    ),
}
# Each must be accepted.
LARGE_STUDIES: dict[str, Callable[[], Files]] = {
    "Gated Enhanced PET, 4,000 frames": lambda: enhanced_pet(4000),
    "Gated PET, 4,000 files": lambda: pet_export(4000),
    "A 200 MB export": lambda: large_export(200),
    "Two maps of 512 × 512": fine_maps,
}
