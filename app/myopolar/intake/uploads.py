"""Sort a submission's files and hand each kind to its reader."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from myopolar.domain.errors import RefusedError, TooLargeError
from myopolar.domain.patient import StudyIdentity
from myopolar.domain.submission import Submission, Upload
from myopolar.intake import limits
from myopolar.intake.archives import Member, is_archive, unpack
from myopolar.intake.contents import Contents
from myopolar.intake.errors import unknown_phase
from myopolar.intake.file_types import FileType, file_type
from myopolar.intake.identity import Witness, check_one_patient, combine, identify
from myopolar.intake.map_files import maps_of_request, read_map_file, request_in, source_of
from myopolar.intake.maps import RawMap, add_maps, check_phases, inline_maps
from myopolar.intake.request import StudyRequest, acquisition_of
from myopolar.intake.statements import Source, Statements
from myopolar.intake.tables.sheets import Allowance

_NO_MAPS = ("nifti", "other")
_NOT_STATED_RAW = (
    "is a picture. It is read only once it is stated to be one cropped bull's-eye of raw uptake "
    "(`raw_uptake`; within an export, a `maps` entry must name it too)"
)


def survey_uploads(submission: Submission, request: StudyRequest) -> tuple[Contents, Statements]:
    """Volumes first, because a map or picture that merely lies in an export is not used."""
    uploads = submission.uploads
    kinds = {member: file_type(member) for member in unpack(uploads)}
    needed_bytes = {member: _needed_bytes(member, kind) for member, kind in kinds.items()}
    request, raw_maps, witnesses = _take_requests(kinds, request)
    statements = Statements(request, next(iter(kinds)).name if len(kinds) == 1 else None)
    found = Contents(StudyIdentity(), assembled=submission.assembled, poses=request.poses)
    found.needed_bytes = needed_bytes
    pictures = [(source_of(member), member) for member, kind in kinds.items() if kind == "picture"]
    is_export = False
    if dicom := [member for member, kind in kinds.items() if kind == "dicom"]:
        from myopolar.intake.dicom.export import survey_export

        export = survey_export(dicom, found, statements)
        witnesses += export.witnesses
        pictures += export.captures
        is_export = len(export.captures) < len(dicom)

    def wanted(member: Member) -> bool:
        phase = member.phase or source_of(member).phase
        sent_alone = "/" not in member.name
        fills_a_gap = sent_alone and phase is not None and not found.has_phase(phase)
        return not is_export or statements.names(member.name) or fills_a_gap

    others = {member: kind for member, kind in kinds.items() if kind not in ("dicom", "picture")}
    readable = [
        member for member, kind in others.items() if kind not in _NO_MAPS and wanted(member)
    ]
    limits.MAP_BYTES.check(sum(member.size for member in readable), "The study")
    cells = Allowance(limits.TABLE_CELLS)
    for member in readable:
        if maps := _read_maps(member, others[member], cells):
            del others[member]
            raw_maps += maps
            limits.VIEWS.check(len(raw_maps), "The study")
    if is_export:
        _ask_of_spare_maps(others, found, cells)
    left = [(member.name, _why_left(kind, is_export)) for member, kind in others.items()]
    left += [(source.name, _NOT_STATED_RAW) for source, member in pictures if not wanted(member)]
    pictures = [(source, member) for source, member in pictures if wanted(member)]
    add_maps(found, raw_maps, statements)
    left += _add_pictures(found, pictures, statements)
    found.note_left(left)
    _check_each_phase_arrived(uploads, request, found)
    has_maps = any(entry.has_data for entry in request.maps)
    identify(found, request.identity, witnesses, has_maps)
    return found, statements


def _needed_bytes(member: Member, kind: FileType) -> int:
    """A file of no kind that we read, such as a disc's viewer, is known by its start and name."""
    return len(member.leading) if kind == "other" and not is_archive(member) else member.size


def _take_requests(
    kinds: dict[Member, FileType], request: StudyRequest
) -> tuple[StudyRequest, list[RawMap], list[Witness]]:
    """Take out the JSON files that are requests. One with no maps of its own is `metadata`."""
    raw_maps = inline_maps(request)
    witnesses: list[Witness] = []
    members = [member for member, kind in kinds.items() if kind == "json"]
    limits.ENTRIES.check(len(members), "The study's JSON")
    limits.MAP_BYTES.check(sum(member.size for member in members), "The study's JSON")
    for member in members:
        if (held := request_in(member)) is None:
            continue
        del kinds[member]
        maps = maps_of_request(held, member)
        raw_maps += maps
        limits.VIEWS.check(len(raw_maps), "The study")
        fields: dict[str, list[Any]] = {
            "maps": [*request.maps, *(entry for entry in held.maps if not entry.has_data)],
            "poses": [*held.poses, *request.poses],
        }
        limits.ENTRIES.check(len(fields["maps"]), "The study")
        if maps:
            witnesses.append((member.name, held.identity))
            request = request.model_copy(update=fields)
        else:
            check_one_patient([("the request", request.identity), (member.name, held.identity)])
            identity = dict(combine(request.identity, held.identity))
            request = request.model_copy(
                update=held.stated() | request.stated() | identity | fields
            )
    return request, raw_maps, witnesses


def _read_maps(member: Member, kind: FileType, cells: Allowance) -> list[RawMap]:
    maps = read_map_file(member, kind, cells)
    if not maps and member.suffix in (".csv", ".tsv", ".xlsx", ".json"):
        raise RefusedError(
            f"{member.name} holds no map. Give rings by sectors, or 17 segments, as numbers."
        )
    return maps


def _ask_of_spare_maps(spare: Mapping[Member, FileType], found: Contents, cells: Allowance) -> None:
    """Ask the phase of a map beside DICOM that was sent on its own, or may be the missing one."""
    complete = found.has_phase("stress") and found.has_phase("rest")
    unknown, spent = [], 0
    for member in sorted(spare, key=lambda member: member.size):
        if spare[member] in _NO_MAPS or member.phase or source_of(member).phase:
            continue
        if complete and "/" in member.name:
            continue
        if (spent := spent + member.size) > limits.MAP_BYTES.most:
            break  # maps are small, and a disc's viewer is not
        unknown += _names_of_maps(member, spare[member], cells)
    if unknown:
        raise unknown_phase(sorted(unknown), "a map lies beside DICOM, and its name does not say")


def _names_of_maps(member: Member, kind: FileType, cells: Allowance) -> list[str]:
    """Of those that would be read from it, if it were sent as a map."""
    with suppress(RefusedError, TooLargeError):
        maps = read_map_file(member, kind, cells)
        add_maps(Contents(StudyIdentity()), maps, Statements(StudyRequest(phase="stress")))
        return [raw.source.aliases[-1] for raw in maps]
    return []


def _why_left(kind: FileType, is_export: bool) -> str:
    if kind == "nifti":
        return "is NIfTI, which is read only as MRI (`POST /classify/mde`)"
    if is_export and kind != "other":
        return "is not DICOM, and was not singled out as a map (by a `maps` entry)"
    return "is not DICOM, a map (JSON, CSV, TSV, .xlsx, .npy) or a picture (PNG, JPEG)"


def _add_pictures(
    found: Contents, pictures: list[tuple[Source, Member]], statements: Statements
) -> list[tuple[str, str]]:
    """Add those stated to be raw uptake, and return the others."""
    limits.ENTRIES.check(len(pictures), "The study")
    statements.apply([source for source, _ in pictures])
    stated = [(source, member) for source, member in pictures if source.facts.get("raw_uptake")]
    left = [source for source, _ in pictures if not source.facts.get("raw_uptake")]
    limits.VIEWS.check(len(stated), "The study")
    check_phases([source for source, _ in stated])
    for source, member in stated:
        from myopolar.intake.pictures import encoded_picture

        acquisition = acquisition_of(source.facts, source.name)
        found.encoded.append(encoded_picture(member, source.facts.get("scale"), acquisition))
        found.note(source.name, f"is the {source.phase} bull's-eye", used=True)
    return [(source.name, _NOT_STATED_RAW) for source in left]


def _check_each_phase_arrived(
    uploads: Sequence[Upload], request: StudyRequest, found: Contents
) -> None:
    """A study sent as two phases is not quietly analysed as one."""
    sent = {upload.phase for upload in uploads} | {e.phase for e in request.maps if e.has_data}
    for phase in ("stress", "rest"):
        by_upload = any(upload.phase == phase for upload in uploads)
        if by_upload and len(sent) > 1 and not found.has_phase(phase):
            raise RefusedError(
                f"Nothing sent as `{phase}` can be analysed. {found.why_left()} Send that phase's "
                "reconstruction or polar map, or leave the phase out."
            )
