"""A DICOM file's header, read in bounded memory and without its pixels."""

import contextlib
import io
import math
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import pydicom
from pydicom import Dataset
from pydicom.filereader import read_dataset, read_preamble
from pydicom.multival import MultiValue
from pydicom.uid import DeflatedExplicitVRLittleEndian

from myopolar.intake import limits
from myopolar.intake.archives import Member
from myopolar.intake.errors import refusing

_USUAL_HEADER_BYTES = 32_768
_LONGEST_HEADER_BYTES = 16 * limits.MB
_INFLATE_STEP_BYTES = 4096  # inflates to at most about 4 MB
_LONGEST_TEXT = 200


class UnusableError(Exception):
    """Why one series cannot be used, worded to follow its name. The study may have another."""


@dataclass(frozen=True, slots=True, eq=False)
class Header:
    """What a file says before its pixels."""

    member: Member
    dataset: Dataset
    reaches_pixels: bool
    inflated_bytes: int = 0  # of a file in the deflated transfer syntax

    @property
    def sop_class(self) -> str:
        meta = self.dataset.file_meta
        return text(self.dataset, "SOPClassUID") or text(meta, "MediaStorageSOPClassUID")

    @property
    def frames(self) -> int:
        return frame_count(self.dataset)


def damaged(name: str) -> str:
    """The refusal of a file that cannot be parsed."""
    return f"{name} is a damaged or truncated DICOM file. Export it again and resend it."


def read_header(member: Member) -> Header:
    """Parse up to the pixels. Most headers are short, so a short read is tried first."""
    with refusing(damaged(member.name)):
        start = member.head(_USUAL_HEADER_BYTES)
        if _is_deflated(start):
            return _read_deflated(member)
        if member.size <= _USUAL_HEADER_BYTES:
            return _parse(member, start)
        with contextlib.suppress(Exception):
            if (header := _parse(member, start)).reaches_pixels:
                return header
        return _parse(member, member.head(_LONGEST_HEADER_BYTES))


def _parse(member: Member, data: bytes) -> Header:
    stream = io.BytesIO(data)
    dataset = pydicom.dcmread(stream, stop_before_pixels=True, force=True)
    return Header(member, dataset, stream.read(2) in (b"\xe0\x7f", b"\x7f\xe0"))


def _meta(stream: io.BytesIO) -> Dataset:
    read_preamble(stream, force=True)
    return read_dataset(stream, False, True, stop_when=lambda tag, *_: tag.group != 2)


def _is_deflated(start: bytes) -> bool:
    stream = io.BytesIO(start)
    syntax = text(_meta(stream), "TransferSyntaxUID")
    if stream.tell() >= _USUAL_HEADER_BYTES:
        raise ValueError("the file meta information does not end")
    return syntax == DeflatedExplicitVRLittleEndian


def _read_deflated(member: Member) -> Header:
    # pydicom inflates the whole file at once, so its size is measured first.
    stream = io.BytesIO(member.read(limits.FILE_BYTES))
    _meta(stream)
    inflater, size = zlib.decompressobj(-zlib.MAX_WBITS), 0
    while chunk := stream.read(_INFLATE_STEP_BYTES):
        size += len(inflater.decompress(chunk))
        limits.FILE_BYTES.check(size, member.name)
    stream.seek(0)
    dataset = pydicom.dcmread(stream, stop_before_pixels=True, force=True)
    return Header(member, dataset, reaches_pixels=True, inflated_bytes=size)


def read_headers(members: Iterable[Member]) -> Iterator[Header]:
    """Many headers. What deflated files inflate to counts as unzipped."""
    inflated_bytes = 0
    for header in map(read_header, members):
        inflated_bytes += header.inflated_bytes
        limits.UNZIPPED_BYTES.check(inflated_bytes, "The study")
        yield header


def _values(value: Any) -> list[Any]:
    if value is None or value == "":
        return []
    return list(value) if isinstance(value, MultiValue | list) else [value]


def texts(dataset: Dataset, keyword: str) -> list[str]:
    """An attribute's values as printable text. One that cannot be read has none."""
    try:
        values = [str(value)[:_LONGEST_TEXT] for value in _values(dataset.get(keyword))]
    except Exception:
        return []
    return ["".join(filter(str.isprintable, value)).strip() for value in values]


def text(dataset: Dataset, keyword: str) -> str:
    """An attribute as one printable string, empty when absent."""
    return " ".join(texts(dataset, keyword))[:_LONGEST_TEXT].strip()


def numbers(dataset: Dataset, keyword: str) -> list[float]:
    """An attribute's values, none when it is absent or empty."""
    try:
        values = [float(value) for value in _values(dataset.get(keyword)) if value != ""]
    except Exception:
        values = [math.nan]
    if not all(map(math.isfinite, values)):
        raise UnusableError(f"has a damaged {keyword}. Export it again")
    return values


def number(dataset: Dataset, keyword: str) -> float | None:
    """An attribute's first value."""
    return next(iter(numbers(dataset, keyword)), None)


def frame_count(dataset: Dataset) -> int:
    """How many frames the header promises."""
    return int(number(dataset, "NumberOfFrames") or 1)


def items(dataset: Dataset, keyword: str) -> list[Dataset]:
    """A sequence's items. One that cannot be read has none."""
    try:
        return [item for item in dataset.get(keyword) or () if isinstance(item, Dataset)]
    except Exception:
        return []


def first(dataset: Dataset, keyword: str) -> Dataset:
    """A sequence's first item, empty when it has none."""
    return next(iter(items(dataset, keyword)), Dataset())
