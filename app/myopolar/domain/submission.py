"""What a caller sent, byte for byte. A revision stores this and a worker reads it."""

from dataclasses import dataclass
from typing import Literal

from myopolar.domain.acquisition import Phase

Kind = Literal["perfusion", "mde"]


@dataclass(frozen=True, slots=True)
class Upload:
    """One file, which may be a zip. `phase` is the caller's word, not the file's."""

    name: str
    data: bytes
    phase: Phase | None = None


@dataclass(frozen=True, slots=True)
class Submission:
    """The request's JSON (the whole body, or the `metadata` part) and its files."""

    request: bytes = b"{}"
    uploads: tuple[Upload, ...] = ()
    kind: Kind = "perfusion"
