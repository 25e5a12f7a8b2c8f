"""Telling MRI from perfusion, for callers who only name files."""

from collections.abc import Sequence

from myopolar.domain.submission import Kind, Upload
from myopolar.intake.archives import unpack
from myopolar.intake.file_types import file_type


def kind_of_study(uploads: Sequence[Upload]) -> Kind:
    """MRI if there is NIfTI or MR DICOM, and no nuclear image."""
    kinds = {member: file_type(member) for member in unpack(uploads)}
    is_mri = "nifti" in kinds.values()
    if dicom := [member for member, kind in kinds.items() if kind == "dicom"]:
        from myopolar.intake.dicom.header import read_headers
        from myopolar.intake.dicom.perfusion import NUCLEAR_CLASSES
        from myopolar.intake.mde.frames import MR_CLASSES

        for header in read_headers(dicom):
            if header.sop_class in NUCLEAR_CLASSES:
                return "perfusion"
            is_mri |= header.sop_class in MR_CLASSES
    return "mde" if is_mri else "perfusion"
