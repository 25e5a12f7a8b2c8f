"""PNG, JPEG and DICOM secondary capture as RGB, and the colour scale to read them by."""

import io
from collections.abc import Sequence
from functools import partial

import numpy as np
from PIL import Image, ImageOps, JpegImagePlugin, PngImagePlugin

from myopolar.domain.acquisition import Acquisition
from myopolar.domain.errors import RefusedError
from myopolar.domain.study import PolarMap
from myopolar.imaging.colours import SCALES, ColourTable, blend, colour_table
from myopolar.intake import limits
from myopolar.intake.archives import Member
from myopolar.intake.contents import Encoded
from myopolar.intake.errors import refusing
from myopolar.intake.file_types import file_type

Scale = str | Sequence[Sequence[int]] | None

_LONGEST_SIDE = 768  # finer than the working grid can use
_HEADER_BYTES_A_PART = 100
_SPELLINGS = {"gray": "grey", "color": "colour", "_": "-", " ": "-", "greyscale": "grey"}


def encoded_picture(member: Member, scale: Scale, acquisition: Acquisition) -> Encoded:
    """A picture that the caller states to be one bull's-eye of raw uptake."""
    table = _colour_table(scale, member)
    return Encoded(acquisition, partial(_check, member), partial(_read, member, table, acquisition))


def _check(member: Member) -> None:
    if file_type(member) == "dicom":
        from myopolar.intake.dicom.captures import checked_capture

        checked_capture(member)
    else:
        with refusing(_damaged(member)):
            _open(member).verify()


def _colour_table(scale: Scale, member: Member) -> ColourTable:
    if scale is not None and not isinstance(scale, str):
        return blend(scale)
    name = (scale or "grey").lower()
    for spelling, standard in _SPELLINGS.items():
        name = name.replace(spelling, standard)
    if name not in SCALES:
        raise RefusedError(
            f"{member.name} has the unknown scale {scale!r}. Name one of {', '.join(SCALES)}, or "
            "give the scale's RGB colours."
        )
    return colour_table(name)


def _read(member: Member, scale: ColourTable, acquisition: Acquisition) -> PolarMap:
    from myopolar.intake.bullseye import read_bullseye

    with refusing(_damaged(member)):
        if file_type(member) == "dicom":
            from myopolar.intake.dicom.captures import capture_pixels

            picture = Image.fromarray(capture_pixels(member))
        else:
            picture = ImageOps.exif_transpose(_open(member))
        rgba = _small_rgba(picture)
    return PolarMap(acquisition, read_bullseye(np.asarray(rgba), scale, member.name), "picture")


def _damaged(member: Member) -> str:
    return f"{member.name} is damaged, or is not a PNG or JPEG picture. Export it again."


class _Metered(io.BytesIO):
    """Pillow walks a file's parts in Python, with a few reads for each, however many there are."""

    def __init__(self, data: bytes, name: str) -> None:
        super().__init__(data)
        self._name, self._parts = name, 0
        self.in_header = True  # whose tables and texts are parsed, so their length counts too

    def read(self, size: int | None = -1, /) -> bytes:
        data = super().read(size)
        self._parts += 1 + (len(data) // _HEADER_BYTES_A_PART if self.in_header else 0)
        limits.PICTURE_PARTS.check(self._parts, self._name)
        return data


def _open(member: Member) -> Image.Image:
    data = member.read(limits.PICTURE_BYTES)
    is_png = data.startswith(b"\x89PNG")
    passes = (b"iCCP", b"zTXt", b"iTXt") if is_png else (b"\xff\xda\x00",)
    limits.PICTURE_PASSES.check(sum(map(data.count, passes)), member.name)
    stream = _Metered(data, member.name)
    # Image.open would apply a size limit of its own before ours could be named.
    with refusing(_damaged(member)):
        picture = (PngImagePlugin.PngImageFile if is_png else JpegImagePlugin.JpegImageFile)(stream)
    stream.in_header = False
    limits.PICTURE_PIXELS.check(picture.width * picture.height, member.name)
    return picture


def _small_rgba(picture: Image.Image) -> Image.Image:
    if picture.mode.startswith(("I", "F")):  # more than 8 bits of grey, which `convert` would clip
        levels = np.asarray(picture, dtype=np.float32).clip(0)
        picture = Image.fromarray(
            (levels * (255 / max(levels.max(), 1e-9))).round().astype(np.uint8)
        )
    # Blending neighbours would make colours that are not on the scale.
    picture.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE), Image.Resampling.NEAREST, reducing_gap=None)
    return picture.convert("RGBA")
