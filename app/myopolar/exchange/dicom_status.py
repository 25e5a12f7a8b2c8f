"""Our errors as the statuses of C-STORE (PS3.4 B.2.3), which STOW-RS uses too."""

from typing import Final

from myopolar.domain.errors import (
    BusyError,
    ConflictError,
    MyopolarError,
    TooLargeError,
    UnavailableError,
)

SUCCESS: Final = 0x0000
PROCESSING_FAILURE: Final = 0x0110
OUT_OF_RESOURCES: Final = 0xA700
CANNOT_UNDERSTAND: Final = 0xC000
_DUPLICATE_INSTANCE = 0x0111


def status_of(error: MyopolarError) -> int:
    """Always a failure, so that the sender keeps its copy."""
    if isinstance(error, BusyError | TooLargeError | UnavailableError):
        return OUT_OF_RESOURCES
    return _DUPLICATE_INSTANCE if isinstance(error, ConflictError) else CANNOT_UNDERSTAND


def comment_on(error: MyopolarError) -> str:
    """The message, as far as an Error Comment holds it."""
    return str(error).encode("ascii", "replace").decode().replace("\\", "/")[:64]
