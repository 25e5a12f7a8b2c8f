"""What kind of file something is, from its first bytes and its name."""

from typing import Literal

from myopolar.intake.archives import ZIP_MAGIC, Member

FileType = Literal["dicom", "nifti", "json", "npy", "table", "picture", "other"]

_SIGNATURES: dict[bytes, FileType] = {
    b"\x93NUMPY": "npy",
    b"\x89PNG": "picture",
    b"\xff\xd8\xff": "picture",
    # Older systems write DICOM without its preamble, starting at group 0002 or 0008.
    b"\x02\x00\x00\x00": "dicom",
    b"\x02\x00\x01\x00": "dicom",
    **{b"\x08\x00" + bytes([element, 0]): "dicom" for element in (0x00, 0x05, 0x08, 0x12, 0x16)},
}
_SUFFIXES: dict[str, FileType] = {
    ".json": "json",
    ".npy": "npy",
    **dict.fromkeys((".csv", ".tsv", ".xlsx"), "table"),
    **dict.fromkeys((".dcm", ".dicom", ".ima"), "dicom"),
    **dict.fromkeys((".png", ".jpg", ".jpeg"), "picture"),
}
_NIFTI_SIZES = tuple(size.to_bytes(4, "little") for size in (348, 540))  # a header starts with it
_PLAIN_SUFFIXES = ("", ".txt", ".dat", ".tab")
_DIGITS = frozenset(b"0123456789")


def file_type(member: Member) -> FileType:
    """A signature outranks a name, and a name outranks a guess from the text."""
    leading = member.leading
    if leading[128:132] == b"DICM":
        return "dicom"
    if member.name.lower().endswith((".nii", ".nii.gz")) or leading.startswith(_NIFTI_SIZES):
        return "nifti"
    for signature, kind in _SIGNATURES.items():
        if leading.startswith(signature):
            return kind
    if member.suffix in _SUFFIXES:
        return _SUFFIXES[member.suffix]
    if member.suffix not in _PLAIN_SUFFIXES or member.path.stem.lower() in ("readme", "license"):
        return "other"
    if leading.lstrip(b"\xef\xbb\xbf \t\r\n").startswith((b"{", b"[")):
        return "json"
    could_be_table = member.suffix or (b"\0" not in leading and not _DIGITS.isdisjoint(leading))
    return "table" if could_be_table or leading.startswith(ZIP_MAGIC) else "other"
