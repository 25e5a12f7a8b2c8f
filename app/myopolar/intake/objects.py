"""Paths, pydicom datasets and arrays as one submission, for callers in this process."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from io import BytesIO
from numbers import Number
from typing import TYPE_CHECKING, Any, TypeAlias, get_args

import numpy as np
from pydantic_core import to_json

from myopolar.domain.acquisition import Phase
from myopolar.domain.errors import RefusedError
from myopolar.domain.submission import Submission, Upload
from myopolar.intake.errors import refusing
from myopolar.intake.maps import as_numbers
from myopolar.intake.paths import read_paths
from myopolar.intake.study_kind import kind_of_study

if TYPE_CHECKING:
    from pydicom import Dataset

Input: TypeAlias = (
    "str | os.PathLike[str] | Dataset | np.ndarray[Any, Any] | Sequence[float] | Sequence[Input]"
)


def submission_of(
    given: Iterable[tuple[Phase | None, "Input | None"]], request: bytes
) -> Submission:
    """Each input with the phase that the caller states for it. The files tell the kind of study."""
    uploads: list[Upload] = []
    for phase, inputs in given:
        if phase not in (None, *get_args(Phase)):
            raise RefusedError(f"The phase is {phase!r}. Give 'stress' or 'rest'.")
        for one in _flattened(inputs):
            uploads += _as_uploads(one, phase, len(uploads) + 1)
    return Submission(request, tuple(uploads), kind_of_study(uploads))


def as_request(fields: Mapping[str, object]) -> bytes:
    """A request's fields as JSON. They may hold dates and NumPy's arrays and numbers."""
    with refusing("A keyword argument has no JSON form. Give text, numbers, dates or arrays."):
        return to_json(fields, fallback=lambda value: value.tolist())


def _flattened(inputs: object) -> Iterator[object]:
    if isinstance(inputs, list | tuple) and not _holds_numbers(inputs):
        for one in inputs:
            yield from _flattened(one)
    elif inputs is not None:
        yield inputs


def _holds_numbers(items: Sequence[object]) -> bool:
    """Whether a list is one map, and not several inputs."""
    return any(
        isinstance(item, Number) or (isinstance(item, list | tuple) and _holds_numbers(item))
        for item in items
    )


def _as_uploads(one: object, phase: Phase | None, number: int) -> Sequence[Upload]:
    if isinstance(one, str | os.PathLike):
        return read_paths([os.fspath(one)], phase).uploads
    file = BytesIO()
    if isinstance(one, np.ndarray | list | tuple):
        name = f"array {number}"
        filled = (
            np.ma.filled(one.astype(float), np.nan) if isinstance(one, np.ma.MaskedArray) else one
        )
        np.save(file, as_numbers(filled, name))
    else:
        name = f"dataset {number}.dcm"
        _write_dataset(one, file, name)
    return [Upload(name, file.getvalue(), phase)]


def _write_dataset(one: object, file: BytesIO, name: str) -> None:
    from pydicom import Dataset, dcmwrite

    if not isinstance(one, Dataset):
        # A data frame's labels may put its segments in any order, so it is not taken for an array.
        raise RefusedError(
            f"A {type(one).__name__} cannot be read. Give a path, a pydicom dataset or an array."
        )
    with refusing(f"{name} cannot be written as DICOM. Check its file_meta.TransferSyntaxUID."):
        dcmwrite(file, one)
