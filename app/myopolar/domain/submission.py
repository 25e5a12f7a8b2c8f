"""What a caller sent. A revision stores what it can use of this, and a worker reads that."""

from dataclasses import dataclass
from mmap import mmap
from typing import Literal

from myopolar.domain.acquisition import Phase

Kind = Literal["perfusion", "mde"]


@dataclass(frozen=True, slots=True)
class Upload:
    """One file, which may be a zip. `phase` is the caller's word, not the file's."""

    name: str
    data: bytes | mmap  # a large zip stays on disk until it is stored
    phase: Phase | None = None
    arrival: int = 0  # of images that came one by one, the later has the greater


@dataclass(frozen=True, slots=True)
class Submission:
    """The request's JSON (the whole body, or the `metadata` part) and its files."""

    request: bytes = b"{}"
    uploads: tuple[Upload, ...] = ()
    kind: Kind = "perfusion"
    # Its images came one by one. Whose they are is settled, and no caller waits to be asked.
    assembled: bool = False
