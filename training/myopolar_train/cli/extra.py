"""The optional dependencies of training."""

from collections.abc import Iterator
from contextlib import contextmanager

from myopolar.domain.errors import UnavailableError


@contextmanager
def train_extra() -> Iterator[None]:
    """Around imports that need the `train` extra: say how to get what is missing."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise UnavailableError(
            f"This command needs {error.name}; install myopolar[train]."
        ) from error
