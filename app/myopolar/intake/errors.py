"""Refusals that intake adds to the general ones."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from myopolar.domain.errors import MyopolarError, RefusedError


class UnknownPhaseError(RefusedError):
    """Only the caller can say whether these are rest or stress.

    Each of `names` can be sent back as the `file` of a `maps` entry that states the phase.
    """

    def __init__(self, message: str, names: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.names = tuple(names)


def unknown_phase(names: Sequence[str], cause: str) -> UnknownPhaseError:
    """Ask for the phase of some files."""
    return UnknownPhaseError(
        f"The phase of {listing(names)} is unknown: {cause}. State it: upload the file as "
        '`stress` or `rest`, pass --phase, or add {"file": ..., "phase": ...} to `maps`.',
        names,
    )


def listing(items: Sequence[str], separator: str = ", ", most: int = 5) -> str:
    """The first few items, for a message."""
    more = [f"and {len(items) - most} more"] if len(items) > most else []
    return separator.join([*items[:most], *more])


@contextmanager
def refusing(message: str) -> Iterator[None]:
    """Refuse whatever a decoder fails on. Given damaged bytes, decoders raise almost anything."""
    try:
        yield
    except (MyopolarError, MemoryError):
        raise
    except Exception:
        # The original can quote patient details, so it is kept out of tracebacks.
        raise RefusedError(message) from None
