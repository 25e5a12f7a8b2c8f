"""Secondary capture: a workstation's picture, wrapped in DICOM."""

from typing import Any

from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.pixels.processing import apply_color_lut

from myopolar.domain.errors import RefusedError
from myopolar.intake import limits
from myopolar.intake.archives import Member
from myopolar.intake.dicom.header import damaged, number, read_header, text
from myopolar.intake.dicom.pixels import decode, read_whole
from myopolar.intake.errors import refusing


def checked_capture(member: Member) -> Dataset:
    """The dataset, unless it is a film, oversized or truncated."""
    header = read_header(member)
    with refusing(damaged(member.name)):
        if header.frames != 1:
            raise RefusedError(f"{member.name} has {header.frames} frames. Send one bull's-eye.")
        rows, columns = (int(number(header.dataset, key) or 0) for key in ("Rows", "Columns"))
        limits.PICTURE_PIXELS.check(rows * columns, member.name)
    return read_whole(header)


def capture_pixels(member: Member) -> NDArray[Any]:
    """Grey levels or 8-bit RGB, as a viewer would show them."""
    dataset = checked_capture(member)
    pixels = decode(dataset, member.name)
    interpretation = text(dataset, "PhotometricInterpretation")
    if interpretation == "PALETTE COLOR":
        pixels = apply_color_lut(pixels, dataset)
    elif interpretation == "MONOCHROME1":
        pixels = 2 ** int(dataset.BitsStored) - 1 - pixels
    if pixels.itemsize == 1:
        return pixels
    if pixels.ndim == 2:
        return pixels.astype("float32")
    return (pixels >> 8 if pixels.max() > 255 else pixels).astype("uint8")
