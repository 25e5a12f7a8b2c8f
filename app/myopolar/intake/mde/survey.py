"""One pass over an MRI submission: the stack is chosen, and every other file gets a reason."""

from collections import defaultdict
from collections.abc import Sequence

from pydicom import uid

from myopolar.domain.errors import RefusedError
from myopolar.domain.mde import MdeStudy
from myopolar.domain.patient import StudyIdentity
from myopolar.domain.submission import Submission
from myopolar.intake import corrections, limits
from myopolar.intake.archives import Member, unpack
from myopolar.intake.contents import Contents, Inspection
from myopolar.intake.dicom.header import Header, UnusableError, damaged, read_headers, text
from myopolar.intake.dicom.patient import identity_of
from myopolar.intake.dicom.series import name_of
from myopolar.intake.errors import listing
from myopolar.intake.file_types import file_type
from myopolar.intake.identity import check_one_patient, identify
from myopolar.intake.mde import labels
from myopolar.intake.mde.dicom import MrStack, headers_of, parallel_groups
from myopolar.intake.mde.frames import MR_CLASSES, Frame, frames_of, references, why_not_late
from myopolar.intake.mde.stacks import EncodedStack
from myopolar.intake.request import MdeRequest, parse_as

_REFERENCE = "holds the reference images of a phase-sensitive scan, which show no enhancement"
_SEND = "Send a short-axis late-enhancement stack, as MR DICOM or NIfTI."


def inspect(submission: Submission) -> Inspection:
    """Check headers and limits."""
    found, stack = _survey(submission)
    stack.check()
    return Inspection(found.identity, (), heavy=True)


def read(submission: Submission) -> MdeStudy:
    """Check everything and decode the pixels."""
    found, stack = _survey(submission)
    findings = (*found.findings, *stack.findings)
    return MdeStudy(found.identity, stack.decode(), tuple(found.series), findings)


def _survey(submission: Submission) -> tuple[Contents, EncodedStack]:
    """Find the stack that the study will use, or refuse it."""
    request = parse_as(MdeRequest, submission.request)
    if any(upload.phase for upload in submission.uploads):
        raise RefusedError("MRI has no rest or stress phase. Send it as `files`, with no phase.")
    kinds = {member: file_type(member) for member in unpack(submission.uploads)}
    headers = [*read_headers(member for member, kind in kinds.items() if kind == "dicom")]
    series = _by_series(headers)
    witnesses = [(group[0].member.name, identity_of(group[0].dataset)) for group in series]
    check_one_patient(witnesses)
    found = Contents(StudyIdentity())
    niftis = [member for member, kind in kinds.items() if kind == "nifti"]
    left = [
        (m.name, "is not DICOM or NIfTI") for m, k in kinds.items() if k not in ("dicom", "nifti")
    ]
    stack: EncodedStack | None
    if chosen := _choose_dicom(series, request, found):
        stack = chosen.encoded(request)
        found.identity = identity_of(chosen.frames[0].header.dataset)
        left += [(member.name, "is NIfTI, and the DICOM series is preferred") for member in niftis]
    elif not (stack := _choose_nifti(niftis, request, found)):
        found.note_left(left)
        raise RefusedError(
            " ".join(filter(None, ("No MRI here can be read.", found.why_left(), _SEND)))
        )
    found.note_left(left)
    stated = StudyIdentity(
        **{field: getattr(request, field) for field in StudyIdentity.model_fields}
    )
    identify(found, stated, witnesses)
    if request.correction:
        corrections.apply(found, request.correction)
    return found, stack


def _by_series(headers: Sequence[Header]) -> list[list[Header]]:
    groups: dict[object, dict[object, Header]] = defaultdict(dict)
    for header in headers:
        # A broken file is refused if it might have been a slice, lest an infarct go missing.
        if (
            any(kind.startswith(header.sop_class) for kind in MR_CLASSES)
            and not header.reaches_pixels
        ):
            raise RefusedError(damaged(header.member.name))
        dataset = header.dataset
        key = (header.sop_class, text(dataset, "SeriesInstanceUID"), text(dataset, "PatientID"))
        groups[key].setdefault(text(dataset, "SOPInstanceUID") or header, header)
    limits.SERIES.check(len(groups), "The study")
    return [list(group.values()) for group in groups.values()]


def _choose_dicom(
    series: Sequence[Sequence[Header]], request: MdeRequest, found: Contents
) -> MrStack | None:
    def note(headers: Sequence[Header], reason: str, used: bool = False) -> None:
        series_uid = text(headers[0].dataset, "SeriesInstanceUID") or None
        found.note(name_of(headers), reason, used=used, series_uid=series_uid)

    frames: list[Frame] = []
    for headers in series:
        try:
            frames += _late_frames(headers, request)
        except UnusableError as error:
            note(headers, str(error))
    left = references(frames)
    for group in parallel_groups([frame for frame in frames if frame in left]):
        note(headers_of(group), _REFERENCE)
    stacks = []
    for group in parallel_groups([frame for frame in frames if frame not in left]):
        try:
            stacks.append(MrStack.of(group))
        except UnusableError as error:
            note(headers_of(group), str(error))
    best = max(stacks, key=lambda stack: stack.preference, default=None)
    for stack in stacks:
        kind = "phase-sensitive" if stack.frames[0].phase_sensitive else "magnitude"
        reason = f"is {kind} late enhancement" + (
            "" if stack is best else ", but another is preferred"
        )
        note(headers_of(stack.frames), reason, stack is best)
    return best


def _late_frames(headers: Sequence[Header], request: MdeRequest) -> list[Frame]:
    """Those of one series. Raises `UnusableError` if it has none."""
    first = headers[0]
    if first.sop_class not in MR_CLASSES:
        kind = uid.UID(first.sop_class).name.removesuffix(" Storage") or "an unknown kind"
        raise UnusableError(f"is not MRI ({kind})")
    names = [text(first.dataset, "SeriesInstanceUID"), *(h.member.name for h in headers)]
    if not any(_is_meant(name, request) for name in names):
        raise UnusableError("is not the series asked for (`series`)")
    frames = [frame for header in headers for frame in frames_of(header)]
    reasons = {frame: why_not_late(frame, request.late_enhancement) for frame in frames}
    if all(reasons.values()):
        raise UnusableError(reasons[frames[0]])
    late = [frame for frame, reason in reasons.items() if not reason]
    limits.ENTRIES.check(len(parallel_groups(late)), "The study")
    return late


def _choose_nifti(
    members: Sequence[Member], request: MdeRequest, found: Contents
) -> EncodedStack | None:
    if not members:
        return None
    from myopolar.intake.mde import nifti

    usable = []
    for member in members:
        reason = None if request.late_enhancement else nifti.why_not_late(member)
        if not _is_meant(member.name, request):
            reason = "is not the series asked for (`series`)"
        elif len(members) > 1 and not request.series and nifti.is_mask(member):
            reason = "is named as a mask"
        if reason:
            found.note(member.name, reason, used=False)
        else:
            usable.append(member)
    # Nothing in a NIfTI file says whose it is, so only a scan's two reconstructions are a pair.
    signed = [member for member in usable if labels.says_phase_sensitive(member.path.name)]
    if len(usable) == 2 and len(signed) == 1 and usable[0].path.parent == usable[1].path.parent:
        usable.remove(signed[0])
        found.note(usable[0].name, "is left for the phase-sensitive image", used=False)
        usable = signed
    if len(usable) > 1:
        raise RefusedError(
            f"There are several NIfTI images: {listing([member.name for member in usable])}. Send "
            "one patient's stack as one file, or name the file to read (`series`)."
        )
    if not usable:
        return None
    stack = nifti.Nifti.of(usable[0]).encoded(request)
    found.note(stack.name, "is taken as late enhancement", used=True)
    return stack


def _is_meant(name: str, request: MdeRequest) -> bool:
    return not request.series or f"/{request.series.strip('/')}/" in f"/{name}/"
