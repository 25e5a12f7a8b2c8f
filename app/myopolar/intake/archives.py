"""Uploads and the zips among them, as one flat list of files that are read on demand."""

import io
import re
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from mmap import mmap
from pathlib import PurePosixPath

from myopolar.domain.acquisition import Phase
from myopolar.domain.errors import RefusedError
from myopolar.domain.submission import Upload
from myopolar.intake import limits
from myopolar.intake.errors import refusing

ZIP_MAGIC = b"PK\x03\x04"
GZIP_MAGIC = b"\x1f\x8b"
_ENTRY_MAGIC = b"PK\x01\x02"
_ENTRY_LENGTHS = re.compile(_ENTRY_MAGIC + b"(?=.{24}(.{4}))", re.DOTALL)  # of name and extra
_SYSTEM_NAMES = {"__macosx", ".ds_store", "thumbs.db", "desktop.ini", ".git"}
_PROGRAM_SUFFIXES = {".jar", ".apk"}  # a disc's viewer, which is a zip of thousands of files
LEADING_BYTES = 132  # enough for any format's signature
_LONGEST_NAME = 1000
_INFLATE_STEP_BYTES = 4096  # inflates to at most about 4 MB
_UNZIP_STEP_BYTES = 4 * limits.MB


@dataclass(frozen=True, slots=True, eq=False)
class Member:
    """One file. Inside a zip, its name starts with the zip's."""

    name: str
    size: int
    phase: Phase | None  # the caller's word for the upload that it came in
    leading: bytes
    head: Callable[[int], bytes]  # up to this many bytes from the start
    arrival: int = 0
    whole: bytes | mmap | None = None  # if it can be had without reading it

    @property
    def path(self) -> PurePosixPath:
        return PurePosixPath(self.name)

    @property
    def suffix(self) -> str:
        return self.path.suffix.lower()

    def read(self, limit: limits.Limit) -> bytes:
        limit.check(self.size, self.name)
        return self.head(self.size)


def unpack(uploads: Iterable[Upload]) -> list[Member]:
    """Every file, without the operating system's own. Limits are checked before unzipping."""
    files = total_bytes = listed = inner_bytes = 0

    def count(sizes: list[int]) -> None:
        nonlocal files, total_bytes
        files += len(sizes)
        total_bytes += sum(sizes)
        limits.FILES.check(files, "The study")
        limits.UNZIPPED_BYTES.check(total_bytes, "The study")

    def expand(member: Member, depth: int) -> Iterator[Member]:
        nonlocal listed, inner_bytes
        if not is_archive(member):
            yield member
            return
        limits.NESTING.check(depth + 1, member.name)
        if depth:  # an inner zip stays in memory, whatever it turns out to hold
            limits.FILE_BYTES.check(member.size, member.name)
            inner_bytes += member.size
            limits.INNER_ZIP_BYTES.check(inner_bytes - sent_bytes, "The study")
        data = member.whole or member.read(limits.UNZIPPED_BYTES)
        archive, listed = open_zip(data, member.name, listed)
        if "[Content_Types].xml" in archive.NameToInfo:  # a workbook or another office document
            yield member
            return
        entries = [entry for entry in archive.infolist() if not entry.is_dir()]
        count([-member.size, *(entry.file_size for entry in entries)])
        for entry in entries:
            name = _printable(f"{member.name}/{entry.filename}")
            if not is_system_file(name):
                head = partial(_unzip, archive, entry, name)
                inner = Member(name, entry.file_size, member.phase, head(LEADING_BYTES), head)
                yield from expand(inner, depth + 1)

    outer = [member for member in map(as_member, uploads) if not is_system_file(member.name)]
    count([member.size for member in outer])
    sent_bytes = total_bytes  # an honest inner zip is about as large as what was sent
    return [inner for member in outer for inner in expand(member, 0)]


class _ZipStream(io.RawIOBase):
    """A zip's bytes, which are copied only where they are read. `check` sees each piece first."""

    def __init__(self, data: bytes | mmap, check: Callable[[bytes], None] | None) -> None:
        self._data, self._at, self.check = data, 0, check

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if (at := offset + (0, self._at, len(self._data))[whence]) < 0:
            raise OSError("before the start")
        self._at = at
        return at

    def read(self, size: int = -1) -> bytes:
        piece = self._data[self._at : None if size < 0 else self._at + size]
        self._at += len(piece)
        if self.check:
            self.check(piece)
        return piece


def open_zip(data: bytes | mmap, name: str, listed: int = 0) -> tuple[zipfile.ZipFile, int]:
    """A zip that can be read in bounded memory, and the entries `listed` so far with its own."""
    own = 0

    def check_directory(piece: bytes) -> None:
        nonlocal own
        own = max(own, _directory_size(piece, name))  # the zip's end may be read twice
        limits.ZIP_ENTRIES.check(listed + own, "The study" if listed else name)

    with refusing(f"{name} is a damaged or incomplete zip. Make it again and resend it."):
        archive = zipfile.ZipFile(stream := _ZipStream(data, check_directory))
        stream.check = None
        if sum(entry.compress_size for entry in archive.infolist()) > len(data):
            raise ValueError("entries share their bytes, which would be read once for each")
    for entry in archive.infolist():
        if entry.flag_bits & 1:
            raise RefusedError(f"{name} is encrypted. Send it without a password.")
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise RefusedError(f"{name} uses a rare compression. Zip it again with Deflate.")
    return archive, listed + own


def _directory_size(data: bytes, name: str) -> int:
    """The work of opening a zip, in entries. Long names and extra fields count as more."""
    limits.FILES.check(data.count(_ENTRY_MAGIC) // 2, name)  # folders are entries too
    lengths = (struct.unpack("<HH", found) for found in _ENTRY_LENGTHS.findall(data))
    return sum(1 + of_name // 1024 + of_extra // 64 for of_name, of_extra in lengths)


def inflate(data: bytes, name: str, kept_bytes: int, at: int = 0) -> tuple[bytes, int]:
    """The start of what a gzip file or a bare deflate stream holds, and the size of all of it."""
    is_gzip = data.startswith(GZIP_MAGIC, at)  # a bare stream cannot start so
    window_bits = zlib.MAX_WBITS + 16 if is_gzip else -zlib.MAX_WBITS
    inflater, kept, size, members = zlib.decompressobj(window_bits), io.BytesIO(), 0, 1
    while step := data[at : at + _INFLATE_STEP_BYTES]:
        piece = inflater.decompress(step)
        limits.FILE_BYTES.check(size := size + len(piece), name)
        kept.write(piece[: kept_bytes - kept.tell()])
        at += len(step) - len(inflater.unused_data)
        if inflater.eof:
            if not (is_gzip and data.startswith(GZIP_MAGIC, at)):
                return kept.getvalue(), size
            limits.FILES.check(members := members + 1, name)
            inflater = zlib.decompressobj(window_bits)
    raise ValueError("the compressed data is cut short")


def is_system_file(name: str) -> bool:
    """Whether an operating system or an editor left this file behind."""
    parts = name.lower().split("/")
    return parts[-1].startswith(("._", "~$")) or not _SYSTEM_NAMES.isdisjoint(parts)


def as_member(upload: Upload) -> Member:
    """An upload as one file, whatever it holds."""
    data = upload.data
    name = _printable(upload.name) or "unnamed file"
    leading = data[:LEADING_BYTES]
    return Member(name, len(data), upload.phase, leading, lambda n: data[:n], upload.arrival, data)


def is_archive(member: Member) -> bool:
    """Whether it is a zip that may hold a study."""
    return member.leading.startswith(ZIP_MAGIC) and member.suffix not in _PROGRAM_SUFFIXES


def _unzip(archive: zipfile.ZipFile, entry: zipfile.ZipInfo, name: str, most: int) -> bytes:
    with refusing(f"{name} is damaged in its zip. Zip it again."), archive.open(entry) as stream:
        unzipped = io.BytesIO()  # one large read would take twice the memory
        while piece := stream.read(min(most - unzipped.tell(), _UNZIP_STEP_BYTES)):
            unzipped.write(piece)
        return unzipped.getvalue()


def _printable(name: str) -> str:
    name = name.replace("\\", "/")[-_LONGEST_NAME:]
    return name if name.isprintable() else "".join(c if c.isprintable() else "?" for c in name)
