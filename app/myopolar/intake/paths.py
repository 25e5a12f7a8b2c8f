"""Files and folders on disk as a submission."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from myopolar.domain.acquisition import Phase
from myopolar.domain.errors import RefusedError
from myopolar.domain.submission import Submission, Upload
from myopolar.intake import limits
from myopolar.intake.archives import is_system_file


def read_paths(
    paths: Iterable[Path | str], phase: Phase | None = None, request: bytes = b"{}"
) -> Submission:
    """Read files, zips and whole folders, once their number and size have passed the limits."""
    files: dict[Path, str] = {}
    total_bytes = 0
    try:
        for root in map(Path, paths):
            for file, name in _files_under(root):
                files[file] = name
                total_bytes += file.stat().st_size
                limits.FILES.check(len(files), str(root))
                limits.UNZIPPED_BYTES.check(total_bytes, str(root))
        uploads = tuple(Upload(name, file.read_bytes(), phase) for file, name in files.items())
    except OSError as error:
        raise RefusedError(
            f"{error.filename} cannot be read ({error.strerror}). Check the path."
        ) from None
    return Submission(request, uploads)


def _files_under(root: Path) -> Iterator[tuple[Path, str]]:
    # Names leave out the folders above `root`: they go into reports, and may name a person.
    if root.is_file():
        yield root, root.name
        return
    if not root.is_dir():
        raise RefusedError(f"{root} is not a file or a folder. Check the path.")
    folder = root.resolve().name
    found = []
    for file in root.rglob("*"):
        name = f"{folder}/{file.relative_to(root).as_posix()}"
        if file.is_file() and not is_system_file(name):
            found.append((file, name))
            limits.FILES.check(len(found), str(root))
    yield from sorted(found)
