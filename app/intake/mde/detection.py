"""Telling MRI from perfusion, for callers who only name files."""

from collections.abc import Sequence

from app.domain.submission import Kind, Upload
from app.intake.archives import unpack
from app.intake.kinds import kind_of


def kind_of_study(uploads: Sequence[Upload]) -> Kind:
    """MRI if there is NIfTI or MR DICOM, and no nuclear image."""
    kinds = {member: kind_of(member) for member in unpack(uploads)}
    is_mri = "nifti" in kinds.values()
    if dicom := [member for member, kind in kinds.items() if kind == "dicom"]:
        from app.intake.dicom.header import read_headers
        from app.intake.dicom.perfusion import NUCLEAR_CLASSES
        from app.intake.mde.frames import MR_CLASSES

        for header in read_headers(dicom):
            if header.sop_class in NUCLEAR_CLASSES:
                return "perfusion"
            is_mri |= header.sop_class in MR_CLASSES
    return "mde" if is_mri else "perfusion"
