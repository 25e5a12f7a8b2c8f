"""A DICOM file's header, read in bounded memory and without its pixels."""

import contextlib
import io
import math
import re
import struct
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, cast

from pydicom import Dataset, Sequence
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import DataElement, RawDataElement
from pydicom.dataset import FileMetaDataset
from pydicom.filereader import data_element_generator
from pydicom.multival import MultiValue
from pydicom.tag import Tag
from pydicom.uid import DeflatedExplicitVRLittleEndian, ExplicitVRBigEndian

from myopolar.domain.submission import Upload
from myopolar.intake import limits
from myopolar.intake.archives import Member, as_member, inflate
from myopolar.intake.dicom.structure import UNDEFINED, Walk
from myopolar.intake.errors import refusing

_USUAL_HEADER_BYTES = 32_768
_LONGEST_HEADER_BYTES = 16 * limits.MB
_ELEMENT_START_BYTES = 8  # with the tag that shows that pixels followed
_BYTES_AN_ATTRIBUTE = 100  # so that long values count too
_LONGEST_TEXT = 200
_MOST_VALUES = 64  # of any attribute that we read, unless it has one for each frame
_PLAIN = {
    vr: re.compile(rb"(%s(?:\\%s)*)[ \0]?" % (value, value))
    for vrs, value in {
        "CS LO SH": rb"[\w.,:()+-]+(?: [\w.,:()+-]+)*",
        "DA TM UI": rb"[\d.]+",
        "DS": rb"-?\d+(?:\.\d+)?",
        "IS": rb"-?\d{1,10}",
    }.items()
    for vr in vrs.split()
}
_NO_ITEM = Dataset()
_tag = cache(Tag)


class UnusableError(Exception):
    """Why one series cannot be used, worded to follow its name. The study may have another."""


@dataclass(frozen=True, slots=True, eq=False)
class Header:
    """What a file says before its pixels."""

    member: Member
    dataset: Dataset
    walk: Walk
    start: int  # of the data set in the file

    @property
    def reaches_pixels(self) -> bool:
        return self.walk.reaches_pixels

    @property
    def size_without_pixels(self) -> int:
        """How much of the file's start gives this same header. A deflated one cannot be cut."""
        if not self.reaches_pixels or _is_deflated(self.dataset.file_meta):
            return self.member.size
        return self.walk.end + _ELEMENT_START_BYTES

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
    """Parse up to the pixels. Private attributes outside sequences are left out."""
    return next(read_headers([member]))


def header_of(file: Upload) -> Header:
    """The same, of a file that came by itself."""
    return read_header(as_member(file))


def read_headers(members: Iterable[Member]) -> Iterator[Header]:
    """Many headers, none of which is parsed until together they have passed the limits."""
    waiting: deque[tuple[Member, _Encoded]] = deque()
    attributes = unusual_items = frames = inflated_bytes = 0
    for member in members:
        with refusing(damaged(member.name)):
            encoded = _encoded_header(member)
        waiting.append((member, encoded))
        body = encoded.body
        attributes += encoded.meta_cost + body.cost + len(body.kept) // _BYTES_AN_ATTRIBUTE
        unusual_items += max(body.items - limits.USUAL_ITEMS * (1 + body.frames), 0)
        frames += body.frames
        inflated_bytes += encoded.inflated_bytes
        limits.STUDY_ATTRIBUTES.check(attributes, "The study")
        limits.STUDY_ITEMS.check(unusual_items, "The study")
        limits.STUDY_FRAMES.check(frames, "The study")
        limits.UNZIPPED_BYTES.check(inflated_bytes, "The study")
    while waiting:
        member, encoded = waiting.popleft()
        with refusing(damaged(member.name)):
            header = Header(member, encoded.parse(), encoded.body, encoded.start)
        yield header


def read_with_pixels(header: Header) -> Dataset:
    """A copy of the header with the stored pixels, if any. What follows them is ignored."""
    member, walk, meta = header.member, header.walk, header.dataset.file_meta
    dataset = Dataset(dict(header.dataset.items()))
    implicit, little_endian = header.dataset.original_encoding
    dataset.set_original_encoding(implicit, little_endian, header.dataset.original_character_set)
    dataset.file_meta = FileMetaDataset(dict(meta.items()))
    with refusing(damaged(member.name)):
        data = member.read(limits.FILE_BYTES)
        if _is_deflated(meta):
            data = inflate(data, member.name, limits.FILE_BYTES.most, header.start)[0]
        if walk.reaches_pixels:
            walk.check_pixels(data, header.frames, meta.get("TransferSyntaxUID"))
            pixels = _pixels(data, walk)
            dataset[pixels.tag] = pixels
        return dataset


def _pixels(data: bytes, walk: Walk) -> DataElement | RawDataElement:
    """Uncompressed pixels are a view of the file: to copy them takes as long as to decode them."""

    def element(defer_size: int | None) -> DataElement | RawDataElement:
        stream = io.BytesIO(data)
        stream.seek(walk.end)
        syntax = walk.implicit, walk.little_endian
        return next(data_element_generator(stream, *syntax, defer_size=defer_size))

    found = element(defer_size=0)
    if not isinstance(found, RawDataElement) or not found.length:
        return found
    if found.length == UNDEFINED:
        return element(defer_size=None)
    view = memoryview(data)[found.value_tell : found.value_tell + found.length]
    return found._replace(value=cast(bytes, view))


@dataclass(frozen=True, slots=True)
class _Encoded:
    """A header that has been measured and not yet parsed."""

    meta: Dataset
    body: Walk
    start: int
    meta_cost: int  # in attributes
    inflated_bytes: int = 0  # of a file in the deflated transfer syntax

    def parse(self) -> Dataset:
        dataset = self.body.parse()
        dataset.file_meta = FileMetaDataset(self.meta)
        return dataset


def _encoded_header(member: Member) -> _Encoded:
    """Most headers are short, so a short read is tried first."""
    start, name = member.head(_USUAL_HEADER_BYTES), member.name
    meta, at, cost = _meta(start, name)
    if _is_deflated(meta):
        data, size = inflate(member.read(limits.FILE_BYTES), name, _LONGEST_HEADER_BYTES, at)
        return _Encoded(meta, _body(data, 0, meta, name), at, cost, size)
    if member.size > _USUAL_HEADER_BYTES:
        with contextlib.suppress(ValueError, struct.error):
            if (body := _body(start, at, meta, name)).reaches_pixels:
                return _Encoded(meta, body, at, cost)
        start = member.head(_LONGEST_HEADER_BYTES)
    return _Encoded(meta, _body(start, at, meta, name), at, cost)


def _meta(start: bytes, name: str) -> tuple[Dataset, int, int]:
    """The file meta information, where the data set starts, and the cost of getting there."""
    meta = Walk(start, 132 if start[128:132] == b"DICM" else 0, name, group=2)
    dataset = meta.parse()
    if meta.end + 8 > _USUAL_HEADER_BYTES:
        raise ValueError("the file meta information does not end")
    if _is_deflated(dataset):
        return dataset, meta.end, meta.cost
    command = Walk(start, meta.end, name, group=0)  # some receivers save it with the image
    return dataset, command.end, meta.cost + command.cost


def _body(data: bytes, at: int, meta: Dataset, name: str) -> Walk:
    if syntax := meta.get("TransferSyntaxUID"):
        return Walk(data, at, name, syntax != ExplicitVRBigEndian)
    return Walk(data, at, name, not data.startswith(b"\x00\x08", at))


def _is_deflated(meta: Dataset) -> bool:
    return bool(meta.get("TransferSyntaxUID") == DeflatedExplicitVRLittleEndian)


def _value(dataset: Dataset, keyword: str) -> Any:
    try:
        return dataset[tag].value if (tag := _tag(keyword)) in dataset.keys() else None  # noqa: SIM118
    except Exception:
        # A broken sequence would be parsed again for every frame that asks.
        if keyword.endswith("Sequence") or dataset.get_item(keyword).VR == "SQ":
            del dataset[keyword]
        raise


def _plain_values(dataset: Dataset, keyword: str) -> list[str] | None:
    """Short, well-formed ASCII, without the objects that pydicom takes ten times as long over."""
    raw = dataset.get_item(tag := _tag(keyword), keep_deferred=True)
    if raw is None:
        return []
    if isinstance(raw, RawDataElement) and raw.value and raw.length <= _LONGEST_TEXT:
        pattern = _PLAIN.get(raw.VR or dictionary_VR(tag))
        if pattern and (match := pattern.fullmatch(raw.value)):
            return match[1].decode().split("\\")
    return None


def _values(dataset: Dataset, keyword: str) -> Any:
    if (plain := _plain_values(dataset, keyword)) is not None:
        return plain
    value = _value(dataset, keyword)
    if isinstance(value, Sequence):
        raise TypeError("a sequence in the place of a value")
    if value is None or (isinstance(value, str) and not value):
        return []
    if isinstance(value, bytes):
        return [value[:_LONGEST_TEXT]]
    return value if isinstance(value, MultiValue | list) else [value]


def texts(dataset: Dataset, keyword: str) -> list[str]:
    """An attribute's values as printable text. One that cannot be read has none."""
    try:
        values = [str(value)[:_LONGEST_TEXT] for value in _values(dataset, keyword)[:_MOST_VALUES]]
    except Exception:
        return []
    return [(v if v.isprintable() else "".join(filter(_is_text, v))).strip() for v in values]


def _is_text(character: str) -> bool:
    """Japanese and Persian names hold spaces and joiners that Python calls unprintable."""
    return character.isprintable() or character in "\u00a0\u3000\u200c\u200d"


def text(dataset: Dataset, keyword: str) -> str:
    """An attribute as one printable string, empty when absent."""
    return " ".join(texts(dataset, keyword))[:_LONGEST_TEXT].strip()


def numbers(dataset: Dataset, keyword: str) -> list[float]:
    """An attribute's values, none when it is absent or empty."""
    try:
        stored = _values(dataset, keyword)
        if len(stored) > _MOST_VALUES and not keyword.endswith("Vector"):
            raise ValueError("too many values")
        values = [float(value) for value in stored if value != ""]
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
    return list(_sequence(dataset, keyword))


def first(dataset: Dataset, keyword: str) -> Dataset:
    """A sequence's first item, or an empty one that must stay so."""
    for item in _sequence(dataset, keyword):
        return item
    return _NO_ITEM


def _sequence(dataset: Dataset, keyword: str) -> Iterable[Dataset]:
    try:
        value = _value(dataset, keyword)
    except Exception:
        return ()
    return value if isinstance(value, Sequence) else ()
