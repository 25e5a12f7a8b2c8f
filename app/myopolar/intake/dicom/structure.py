"""A quick walk over an encoded data set (PS3.5 section 7), which counts what parsing would build.

pydicom takes a kilobyte for a sequence item of 8 bytes, and has no limit of its own. The walk
tolerates the same faults of encoding as pydicom does, so that the two meet the same elements.
"""

import io
import struct

from pydicom import Dataset
from pydicom.datadict import DicomDictionary, dictionary_VR  # type: ignore[attr-defined]
from pydicom.filereader import read_dataset
from pydicom.uid import UncompressedTransferSyntaxes
from pydicom.valuerep import EXPLICIT_VR_LENGTH_16, EXPLICIT_VR_LENGTH_32

from myopolar.intake import limits

_VRS = {tag: entry[0][-2:].encode() for tag, entry in DicomDictionary.items()}
# Of private attributes only Philips's sequence for a frame is read, in whichever block it lies.
_VRS |= {0x20050000 | block: b"LO" for block in range(0x10, 0x100)}
_VRS |= {0x2005000F | block << 8: b"SQ" for block in range(0x10, 0x100)}
_LONG_VRS = frozenset(vr.encode() for vr in EXPLICIT_VR_LENGTH_32)
_SHORT_VRS = frozenset(vr.encode() for vr in EXPLICIT_VR_LENGTH_16)
_BYTES_VRS = frozenset(b"OB OD OF OL OV OW UN".split())
_NUMBER_VRS = frozenset(b"AT FD FL SL SS SV UL US UV".split())
_SEPARATORS = b"\\=\x1b"  # of values, of a name's groups and of character sets
UNDEFINED = 0xFFFFFFFF
_ITEM, _ITEM_END, _SEQUENCE_END = 0xFFFEE000, 0xFFFEE00D, 0xFFFEE0DD
_CHARACTER_SET, _PER_FRAME = 0x00080005, 0x52009230
_PIXELS = (0x7FE00008, 0x7FE00009, 0x7FE00010)
_LAST = frozenset((*_PIXELS, _ITEM_END))
_COUNTED = frozenset((_CHARACTER_SET, *(tag for tag, vr in _VRS.items() if vr == b"SQ")))
_ITEM_COST = 10
_CHARACTER_SET_COST = 100  # an unknown one is searched for on disk
_SHORT_BYTES = 16
_LEAST_FRAGMENT_BYTES = 500


class Walk:
    """One run of top-level elements: those of one `group`, or all before the pixels.

    `kept` is those in the DICOM dictionary. Its sequences state their length, and so do the
    public ones inside them, so that pydicom parses only those that are asked for.
    """

    def __init__(
        self, data: bytes, at: int, name: str, little_endian: bool = True, group: int | None = None
    ) -> None:
        self._data, self._name = data, name
        order = "<" if little_endian else ">"
        self._tag_and_length = struct.Struct(order + "HHI").unpack_from
        self._short, self._long = struct.Struct(order + "H"), struct.Struct(order + "I")
        self._sequence_end = struct.pack(order + "HH", *divmod(_SEQUENCE_END, 0x10000))
        self._allowed = limits.FILE_ATTRIBUTES.most
        self._item_tag = struct.pack(order + "HH", *divmod(_ITEM, 0x10000))
        self.little_endian, self.implicit = little_endian, self._is_implicit(at)
        self.kept = bytearray()
        self._lengths: list[tuple[int, int]] = []  # where to state each inner sequence's, and what
        self.cost = 0  # in attributes
        self.items = self.frames = 0
        self.reaches_pixels = False
        self.end = self._top_level(at, group)
        self._data = b""  # thousands of walks may wait to be parsed

    def parse(self) -> Dataset:
        """Only once, so that a header is not held twice."""
        kept, self.kept = self.kept, bytearray()
        return read_dataset(io.BytesIO(kept), self.implicit, self.little_endian)

    def check_pixels(self, data: bytes, frames: int, syntax: object) -> None:
        """Raise unless the element at `end` is plain bytes, or a plausible number of fragments."""
        vr = b"" if self.implicit else data[self.end + 4 : self.end + 6]
        at = self.end + (12 if b"AA" <= vr <= b"ZZ" else 8)
        undefined = self._long.unpack_from(data, at - 4) == (UNDEFINED,)
        if at > self.end + 8 and (vr not in _BYTES_VRS or (undefined and vr == b"UN")):
            raise ValueError("the pixels are not bytes")
        if undefined or (syntax and syntax not in UncompressedTransferSyntaxes):
            offsets = self._long.unpack_from(data, at + 4)[0] // 4
            most = 2 * min(frames, limits.FILES.most) + 1
            fragments = data.count(self._item_tag, at)
            if offsets > most or fragments > most + (len(data) - at) // _LEAST_FRAGMENT_BYTES:
                raise ValueError("the pixels are in too many fragments")

    def _top_level(self, at: int, group: int | None) -> int:
        data, end, kept = self._data, len(self._data), self.kept
        while at + 8 <= end:
            own_group, number, length = self._tag_and_length(data, at)
            if (tag := own_group << 16 | number) in _LAST or group not in (None, own_group):
                self.reaches_pixels = tag in _PIXELS
                break
            if not self.implicit and data[at + 4 : at + 6] in _SHORT_VRS:
                length = length >> 16 if self.little_endian else length & 0xFFFF
            elif not self.implicit:
                length = UNDEFINED
            if length <= _SHORT_BYTES and tag not in _COUNTED and self.cost < self._allowed:
                # Most elements are like this one, and `_element` would only count it.
                self.cost, after = self.cost + 1, at + 8 + length
                if tag in _VRS or not kept:
                    kept += data[at:after]
                at = after
                continue
            _, value_at, after, is_open_sequence = self._element(at, end, self.implicit)
            if tag in _VRS or not kept:  # the first tells pydicom the encoding
                shift = len(kept) - at
                if is_open_sequence:
                    kept += data[at : at + 4] + (b"SQ\0\0" if value_at - at > 8 else b"")
                    kept += self._long.pack(after - 8 - value_at) + data[value_at : after - 8]
                else:
                    kept += data[at:after]
                for length_at, length in self._lengths:
                    self._long.pack_into(kept, length_at + shift, length)
            self._lengths.clear()
            at = after
        return at

    def _element(self, at: int, end: int, implicit: bool) -> tuple[int, int, int, bool]:
        """Its tag, where its value starts and ends, and whether a delimiter ends its items."""
        data = self._data
        group, number, length = self._tag_and_length(data, at)
        tag, vr, at = group << 16 | number, b"" if implicit else data[at + 4 : at + 6], at + 8
        if vr in _LONG_VRS:
            [length], at = self._long.unpack_from(data, at), at + 4
        elif b"AA" <= vr <= b"ZZ":
            [length] = self._short.unpack_from(data, at - 2)
        else:
            vr = b""
        self._charge(1)
        if tag == _ITEM_END:
            return tag, at, at, False
        if length != UNDEFINED:
            after = at + length
        elif self._is_sequence(tag, vr, at):
            return tag, at, self._items(tag, at, end, implicit, undefined=True), True
        else:
            after = self._fragments(at, end)
        if tag in _VRS or (not group % 2 and (length > _SHORT_BYTES or vr == b"SQ")):
            vr = self._usual_vr(tag) if vr in (b"", b"UN") else vr
            if length > _SHORT_BYTES or vr == b"SQ" or tag == _CHARACTER_SET:
                self._count_values(tag, vr, at, min(after, end), implicit)
        return tag, at, after, False

    def _usual_vr(self, tag: int) -> bytes:
        if tag in _VRS:
            return _VRS[tag]
        self._charge(_ITEM_COST)  # repeating groups are searched one by one
        try:
            return dictionary_VR(tag)[-2:].encode()
        except KeyError:
            return b"UN"

    def _is_sequence(self, tag: int, vr: bytes, at: int) -> bool:
        if not vr and (tag >> 16 & 1 or (vr := self._usual_vr(tag)) == b"UN"):
            return self._data.startswith(self._item_tag, at)
        return vr in (b"SQ", b"UN")

    def _is_public_sequence(self, tag: int, at: int, implicit: bool) -> bool:
        """Whether pydicom would know it for one even if it stated its length."""
        stated = implicit or self._data.startswith(b"SQ", at + 4)
        return stated and not tag >> 16 & 1 and _VRS.get(tag) == b"SQ"

    def _count_values(self, tag: int, vr: bytes, at: int, end: int, implicit: bool) -> None:
        if vr == b"SQ":
            try:
                self._items(tag, at, end, implicit, undefined=False)
            except (ValueError, struct.error):  # it may never be read, so it spoils no file
                self._charge(end - at)
        elif vr in _NUMBER_VRS:
            self._charge((end - at) // 4)
        elif vr not in _BYTES_VRS:
            more = end - at - len(self._data[at:end].translate(None, _SEPARATORS))
            self._charge(more * (_CHARACTER_SET_COST if tag == _CHARACTER_SET else 1))

    def _items(self, owner: int, at: int, end: int, implicit: bool, undefined: bool) -> int:
        while undefined or at < end:
            if at + 8 > end:
                raise ValueError("the sequence does not end")
            tag, length = self._tag(at)
            at += 8
            if tag == _SEQUENCE_END:
                break
            if owner == _PER_FRAME:
                self.frames += 1
                limits.FILES.check(self.frames, f"{self._name}, counted in frames,")
                self._allowed += limits.FRAME_ATTRIBUTES
            self.items += 1
            self._charge(_ITEM_COST)
            item_end, item_is_implicit = at + length, implicit or self._is_implicit(at)
            while at < item_end and at + 8 <= end:
                start = at
                tag, value_at, at, is_open_sequence = self._element(at, end, item_is_implicit)
                if tag == _ITEM_END:
                    break
                if is_open_sequence and self._is_public_sequence(tag, start, item_is_implicit):
                    self._lengths.append((value_at - 4, at - value_at))
        return at

    def _fragments(self, start: int, end: int) -> int:
        """The end of an encapsulated value, as in an icon."""
        at = start
        while at + 8 <= end and self._data.startswith(self._item_tag, at):
            at += 8 + self._tag(at)[1]
            self._charge(1)
        if not self._data.startswith(self._sequence_end, at, end):
            at = self._data.index(self._sequence_end, start, end)
        return at + 8

    def _tag(self, at: int) -> tuple[int, int]:
        group, number, length = self._tag_and_length(self._data, at)
        return group << 16 | number, length

    def _is_implicit(self, at: int) -> bool:
        vr = self._data[at + 4 : at + 6]
        return not (vr.isalpha() and vr.isupper())

    def _charge(self, attributes: int) -> None:
        self.cost += attributes
        if self.cost > self._allowed:
            limits.FILE_ATTRIBUTES.check(self.cost, self._name)
