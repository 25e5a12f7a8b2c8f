"""Pixels: checked for completeness in the request, and decoded once in the worker."""

import hashlib
import math
from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, uid
from pydicom.encaps import generate_frames
from pydicom.pixels.utils import get_expected_length, pixel_array, pixel_dtype

from myopolar.domain.errors import RefusedError
from myopolar.intake.dicom.frames import functional_group
from myopolar.intake.dicom.geometry import Geometry
from myopolar.intake.dicom.header import (
    Header,
    damaged,
    first,
    frame_count,
    items,
    number,
    read_with_pixels,
)
from myopolar.intake.errors import refusing

# pydicom's plug-ins for lossless JPEG are under the GPL, or abort the process on a damaged file.
_CODECS = {
    **dict.fromkeys(uid.JPEGTransferSyntaxes, "jpeg8_decode"),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, "jpegls_decode"),
    **dict.fromkeys(uid.JPEG2000TransferSyntaxes, "jpeg2k_decode"),
}
_PIXEL_KEYWORDS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")


def read_whole(header: Header) -> Dataset:
    """The dataset, once it is known to hold all the pixels that its header promises."""
    member = header.member
    with refusing(damaged(member.name)):
        dataset = read_with_pixels(header)
        syntax = _syntax(dataset)
        if not (stored := _stored(dataset)):
            fault = "it has no pixel data"
        elif syntax in uid.UncompressedTransferSyntaxes:
            expected = get_expected_length(dataset)
            if len(stored) == expected:
                return dataset
            if len(stored) > expected and _is_spare(bytes(stored[expected:]), dataset):
                dataset[_keyword(dataset)].value = bytes(stored[:expected])
                return dataset
            fault = f"it has {len(stored):,} bytes of pixels where its header needs {expected:,}"
        elif syntax in _CODECS or syntax == uid.RLELossless:
            frames = frame_count(dataset)
            if sum(1 for _ in generate_frames(bytes(stored), number_of_frames=frames)) == frames:
                return dataset
            fault = "its compressed frames are incomplete"
        else:
            raise RefusedError(
                f"{member.name} is compressed as {syntax.name[:80]}, which cannot be decoded. "
                "Export it uncompressed or losslessly compressed."
            )
    raise RefusedError(f"{member.name} is truncated or damaged: {fault}. Export it again.")


def fingerprint(header: Header, step: int = 1) -> bytes:
    """A digest of the stored pixels, or of one byte in every `step`."""
    stored = _stored(read_whole(header))
    return hashlib.sha256(bytes(stored[::step]) if step > 1 else stored).digest()


def _is_spare(surplus: bytes, dataset: Dataset) -> bool:
    """Whether these bytes are padding. Otherwise the header is wrong about the image's size."""
    if len(surplus) < 2:
        return True
    rows, columns, frames = int(dataset.Rows), int(dataset.Columns), frame_count(dataset)
    frame_bytes = get_expected_length(dataset) // frames
    is_blank = surplus.count(surplus[0]) == len(surplus)
    more, odd = divmod(len(surplus) * rows * columns, frames * frame_bytes)  # pixels in each frame
    is_square = rows == columns and math.isqrt(rows * rows + more) ** 2 == rows * rows + more
    fits_larger_frames = not odd and (more % rows == 0 or more % columns == 0 or is_square)
    if fits_larger_frames:
        return is_blank and frames == 1
    return is_blank or len(surplus) < frame_bytes


def _keyword(dataset: Dataset) -> str:
    return next((key for key in _PIXEL_KEYWORDS if key in dataset), "PixelData")


def _stored(dataset: Dataset) -> bytes:
    return dataset.get(_keyword(dataset)) or b""


def decode(dataset: Dataset, name: str) -> NDArray[Any]:
    """The stored values of a dataset that `read_whole` gave."""
    with refusing(f"{name} has pixels that cannot be decoded. Export it again, uncompressed."):
        if codec := _CODECS.get(_syntax(dataset)):
            return _decompress(dataset, codec)
        return pixel_array(dataset)


def _decompress(dataset: Dataset, codec: str) -> NDArray[Any]:
    import imagecodecs

    samples = int(dataset.SamplesPerPixel)
    shape = (dataset.Rows, dataset.Columns, *([samples] if samples > 1 else []))
    frames = generate_frames(bytes(dataset.PixelData), number_of_frames=frame_count(dataset))
    decoder, dtype = getattr(imagecodecs, codec), pixel_dtype(dataset)

    def decoded(frame: bytes) -> NDArray[Any]:
        # Given a buffer, a codec refuses a frame that is larger than the header says.
        pixels: NDArray[Any] = decoder(frame, out=bytearray(math.prod(shape) * dtype.itemsize))
        if pixels.shape != shape:
            raise ValueError("the frame and the header disagree")
        return pixels

    pixels = np.stack([decoded(frame) for frame in frames]).astype(dtype)
    # JPEG knows no sign: shifting the stored bits to the top and back restores it.
    unused = pixels.itemsize * 8 - int(dataset.BitsStored)
    restored = (pixels << unused) >> unused
    return np.asarray(restored if len(restored) > 1 else restored[0])


def read_values(headers: Sequence[Header], geometry: Geometry) -> NDArray[np.float32]:
    """A series on its real scale, as (gates, slices, rows, columns)."""
    shape = (geometry.rows, geometry.columns)
    values = np.empty((geometry.order.size, *shape), np.float32)
    place = {int(frame): index for index, frame in enumerate(geometry.order.flat)}
    frame_numbers = count()
    for header in headers:
        dataset, member = read_whole(header), header.member
        frames = decode(dataset, member.name)
        with refusing(damaged(member.name)), np.errstate(all="ignore"):
            frames = frames.reshape(-1, *shape)
            for frame, (slope, intercept) in zip(
                frames, _scales(dataset, len(frames)), strict=True
            ):
                if (index := place.get(next(frame_numbers))) is not None:
                    values[index] = frame
                    if (slope, intercept) == (1, 0) and frame.dtype.kind != "f":
                        continue
                    values[index] *= slope
                    values[index] += intercept
                    if not np.isfinite(values[index]).all():
                        raise RefusedError(f"{member.name} has NaN pixels. Export it again.")
    return values.reshape(*geometry.order.shape, *shape)


def _syntax(dataset: Dataset) -> uid.UID:
    if not dataset.file_meta.get("TransferSyntaxUID"):
        implicit, _ = dataset.original_encoding
        dataset.file_meta.TransferSyntaxUID = (
            uid.ImplicitVRLittleEndian if implicit else uid.ExplicitVRLittleEndian
        )
    return dataset.file_meta.TransferSyntaxUID


def _scales(dataset: Dataset, frames: int) -> list[tuple[float, float]]:
    if per_frame := items(dataset, "PerFrameFunctionalGroupsSequence"):
        group = "PixelValueTransformationSequence"
        return [_scale(functional_group(dataset, own, group) or dataset) for own in per_frame]
    return [_scale(dataset)] * frames


def _scale(holder: Dataset) -> tuple[float, float]:
    if slope := number(holder, "RescaleSlope"):
        return slope, number(holder, "RescaleIntercept") or 0
    mapping = first(holder, "RealWorldValueMappingSequence")
    slope = number(mapping, "RealWorldValueSlope") or 1
    return slope, number(mapping, "RealWorldValueIntercept") or 0
