"""The DICOM studies in a folder, however its files are arranged. Zips are looked into."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import lru_cache, partial
from pathlib import Path

from myopolar.domain.errors import RefusedError, TooLargeError
from myopolar.domain.submission import Upload
from myopolar.intake import limits
from myopolar.intake.archives import LEADING_BYTES, Member, is_archive, is_system_file, unpack
from myopolar.intake.dicom.header import damaged, read_header, text
from myopolar.intake.dicom.instance import why_not_analysed
from myopolar.intake.dicom.patient import identity_of
from myopolar.intake.dicom.perfusion import NUCLEAR_CLASSES
from myopolar.intake.errors import refusing
from myopolar.intake.file_types import file_type
from myopolar.jobs.assembly.revisions import digest_of
from myopolar.service.importing import Offer, PastStudy, Summary, UnfetchedError

_Places = dict[str, list[str]]  # by path, the names of files: its own, or those that it zips
_Opener = Callable[[Path, int], list[Member]]  # of a path, and the time of its last change


@dataclass(slots=True)
class _Found:
    """Where a study's files are. An archive has too many to keep more of each."""

    patient_id: str | None
    day: date | None
    reconstructions: _Places = field(default_factory=lambda: defaultdict(list))
    projections: _Places = field(default_factory=lambda: defaultdict(list))


def studies_in(folder: Path, summary: Summary, tick: Callable[[], object]) -> list[PastStudy]:
    """Reads every header, and calls `tick` for each file."""
    found: dict[str, _Found] = {}
    for path in _paths(folder, summary):
        try:
            members = _members(path)
        except (OSError, RefusedError, TooLargeError) as error:
            members = []
            summary.problems.append(_said(error))
        for member in members:
            try:
                _look_at(member, path, found, summary)
            except (RefusedError, TooLargeError) as error:
                summary.problems.append(_said(error))
            tick()
    # A zip may hold hundreds of studies, and would be read whole for each.
    opened: _Opener = lru_cache(maxsize=1)(lambda path, _changed_ns: _members(path))
    return [
        PastStudy(uid, one.patient_id, one.day, partial(_offer, one, opened))
        for uid, one in found.items()
    ]


def _paths(folder: Path, summary: Summary) -> Iterator[Path]:
    """Links are followed, and no folder is read twice."""
    waiting, seen = [folder], set()
    while waiting:
        path = waiting.pop()
        try:
            if not path.is_dir():
                path.stat()  # or a broken link would go unmentioned
                yield from [path] if path.is_file() else ()
            elif (real := path.resolve()) not in seen:
                seen.add(real)
                inside = (one for one in path.iterdir() if not is_system_file(one.name))
                waiting += sorted(inside, reverse=True)
        except OSError as error:
            summary.problems.append(_said(error))


def _members(path: Path) -> list[Member]:
    def head(most: int) -> bytes:
        with path.open("rb") as file:
            return file.read(most)

    member = Member(str(path), path.stat().st_size, None, head(LEADING_BYTES), head)
    if not is_archive(member):
        return [member]
    return unpack([Upload(str(path), member.read(limits.UNZIPPED_BYTES))])


def _look_at(member: Member, path: Path, found: dict[str, _Found], summary: Summary) -> None:
    if not member.size:  # as a copy onto a full disk leaves an image
        raise RefusedError(f"{member.name} is empty. If it was an image, export it again.")
    if file_type(member) != "dicom":
        summary.passed_over["file", "is not DICOM"] += 1
        return
    header = read_header(member)
    with refusing(damaged(member.name)):
        reason, uid = why_not_analysed(header), text(header.dataset, "StudyInstanceUID")
        if uid and uid not in found:
            identity = identity_of(header.dataset)
            found[uid] = _Found(identity.patient.id, identity.study_date)
    is_nuclear = header.sop_class in NUCLEAR_CLASSES
    if not uid and (is_nuclear or not reason):
        raise RefusedError(f"{member.name} has no Study Instance UID. Export it again.")
    if not reason:
        found[uid].reconstructions[str(path)].append(member.name)
        return
    summary.passed_over["file", reason] += 1
    if is_nuclear and text(header.dataset, "Modality") != "PT":
        found[uid].projections[str(path)].append(member.name)


def _offer(found: _Found, opened: _Opener) -> Offer:
    try:
        states = (Path(path).stat() for path in (*found.reconstructions, *found.projections))
        listing = digest_of(sorted((state.st_size, state.st_mtime_ns) for state in states))
    except OSError as error:
        raise UnfetchedError(_said(error)) from None
    read = partial(_read, opened)
    return Offer(listing, partial(read, found.reconstructions), partial(read, found.projections))


def _read(opened: _Opener, places: _Places) -> Iterable[Upload]:
    """Oldest first, since the last version of an image is the one that counts."""
    total_bytes = 0
    try:
        for changed_ns, path in sorted((p.stat().st_mtime_ns, p) for p in map(Path, places)):
            for member in _named(opened(path, changed_ns), places[str(path)]):
                limits.UNZIPPED_BYTES.check(total_bytes := total_bytes + member.size, "The study")
                yield Upload(member.name, member.read(limits.FILE_BYTES))
    except OSError as error:
        raise UnfetchedError(_said(error)) from None


def _named(members: Sequence[Member], names: Sequence[str]) -> list[Member]:
    wanted = set(names)
    return [member for member in members if member.name in wanted]


def _said(error: Exception) -> str:
    if isinstance(error, OSError):
        return f"{error.filename} cannot be read ({error.strerror})."
    return str(error)
