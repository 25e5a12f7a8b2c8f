"""Uploads and the zips among them, as one flat list of files that are read on demand."""

import io
import zipfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import PurePosixPath

from myopolar.domain.acquisition import Phase
from myopolar.domain.errors import RefusedError
from myopolar.domain.submission import Upload
from myopolar.intake import limits
from myopolar.intake.errors import refusing

ZIP_MAGIC = b"PK\x03\x04"
_ENTRY_MAGIC = b"PK\x01\x02"
_SYSTEM_NAMES = {"__macosx", ".ds_store", "thumbs.db", "desktop.ini", ".git"}
_PROGRAM_SUFFIXES = {".jar", ".apk"}  # a disc's viewer, which is a zip of thousands of files
_LEADING_BYTES = 132  # enough for any format's signature
_LONGEST_NAME = 1000


@dataclass(frozen=True, slots=True, eq=False)
class Member:
    """One file. Inside a zip, its name starts with the zip's."""

    name: str
    size: int
    phase: Phase | None  # the caller's word for the upload that it came in
    leading: bytes
    head: Callable[[int], bytes]  # up to this many bytes from the start
    arrival: int = 0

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
    files = total_bytes = 0

    def count(sizes: list[int]) -> None:
        nonlocal files, total_bytes
        files += len(sizes)
        total_bytes += sum(sizes)
        limits.FILES.check(files, "The study")
        limits.UNZIPPED_BYTES.check(total_bytes, "The study")

    def expand(member: Member, depth: int) -> Iterator[Member]:
        if not _is_archive(member):
            yield member
            return
        limits.NESTING.check(depth + 1, member.name)
        data = member.read(limits.FILE_BYTES if depth else limits.UNZIPPED_BYTES)
        archive = open_zip(data, member.name)
        if "[Content_Types].xml" in archive.NameToInfo:  # a workbook or another office document
            yield member
            return
        entries = [entry for entry in archive.infolist() if not entry.is_dir()]
        count([-member.size, *(entry.file_size for entry in entries)])
        for entry in entries:
            name = _printable(f"{member.name}/{entry.filename}")
            if not is_system_file(name):
                head = partial(_unzip, archive, entry, name)
                inner = Member(name, entry.file_size, member.phase, head(_LEADING_BYTES), head)
                yield from expand(inner, depth + 1)

    outer = [as_member(upload) for upload in uploads if not is_system_file(upload.name)]
    count([member.size for member in outer])
    return [inner for member in outer for inner in expand(member, 0)]


def open_zip(data: bytes, name: str) -> zipfile.ZipFile:
    """A zip whose entries can be read in bounded memory."""
    # Opening builds an object for every entry, so they are counted first. Folders are entries too.
    limits.FILES.check(data.count(_ENTRY_MAGIC) // 2, name)
    with refusing(f"{name} is a damaged or incomplete zip. Make it again and resend it."):
        archive = zipfile.ZipFile(io.BytesIO(data))
    for entry in archive.infolist():
        if entry.flag_bits & 1:
            raise RefusedError(f"{name} is encrypted. Send it without a password.")
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise RefusedError(f"{name} uses a rare compression. Zip it again with Deflate.")
    return archive


def is_system_file(name: str) -> bool:
    """Whether an operating system or an editor left this file behind."""
    parts = name.lower().split("/")
    return parts[-1].startswith(("._", "~$")) or not _SYSTEM_NAMES.isdisjoint(parts)


def as_member(upload: Upload) -> Member:
    """An upload as one file, whatever it holds."""
    data = upload.data
    name = _printable(upload.name) or "unnamed file"
    return Member(
        name, len(data), upload.phase, data[:_LEADING_BYTES], lambda n: data[:n], upload.arrival
    )


def _is_archive(member: Member) -> bool:
    return member.leading.startswith(ZIP_MAGIC) and member.suffix not in _PROGRAM_SUFFIXES


def _unzip(archive: zipfile.ZipFile, entry: zipfile.ZipInfo, name: str, most: int) -> bytes:
    with refusing(f"{name} is damaged in its zip. Zip it again."), archive.open(entry) as stream:
        return stream.read(most)


def _printable(name: str) -> str:
    name = name.replace("\\", "/")[-_LONGEST_NAME:]
    return name if name.isprintable() else "".join(c if c.isprintable() else "?" for c in name)
