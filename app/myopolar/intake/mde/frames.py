"""The frames of MR files, classic or enhanced, and whether each is late enhancement."""

from collections.abc import Iterator
from dataclasses import dataclass

from pydicom import Dataset, uid

from myopolar.intake import limits
from myopolar.intake.dicom.frames import functional_group
from myopolar.intake.dicom.geometry import Plane, enhanced_plane, plane_of
from myopolar.intake.dicom.header import Header, UnusableError, first, items, number, text, texts
from myopolar.intake.dicom.perfusion import other_body_part
from myopolar.intake.mde import labels

MR_CLASSES = (
    uid.MRImageStorage,
    uid.EnhancedMRImageStorage,
    uid.LegacyConvertedEnhancedMRImageStorage,
)

_INVERSION_MS = (100, 700)  # what nulls myocardium after gadolinium, at 1.5 and 3 T
_LONGEST_ECHO_MS = 15
_REAL = frozenset({"R", "CR", "R_IR", "REAL", "PSIR"})
_MODULUS = frozenset({"M_IR", "M_FFE", "MAGNITUDE"})  # a bare M is also put on derived images
_PHASE = frozenset({"P", "PHASE", "I", "IMAGINARY"})


@dataclass(frozen=True, slots=True, eq=False)
class Frame:
    """One image. `index` counts within its file."""

    header: Header
    index: int
    plane: Plane
    image_type: frozenset[str]
    inversion_ms: float | None

    @property
    def label(self) -> str:
        return label_of(self.header.dataset)

    @property
    def phase_sensitive(self) -> bool:
        if self.image_type & _REAL:
            return True
        # One series may hold both kinds of image under one label.
        return self.image_type.isdisjoint(_MODULUS) and labels.says_phase_sensitive(self.label)

    @property
    def acquired(self) -> tuple[float, ...]:
        keywords = ("SeriesNumber", "InstanceNumber")
        return (*(number(self.header.dataset, keyword) or 0 for keyword in keywords), self.index)


def label_of(dataset: Dataset) -> str:
    """What the technologist called the series."""
    return text(dataset, "SeriesDescription") or text(dataset, "ProtocolName")


def frames_of(header: Header) -> Iterator[Frame]:
    """Raises `UnusableError`."""
    dataset = header.dataset
    limits.FILES.check(header.frames, f"{header.member.name}, counted in frames,")
    image_type = frozenset(map(str.upper, texts(dataset, "ImageType")))
    per_frame = items(dataset, "PerFrameFunctionalGroupsSequence")
    if header.frames != max(len(per_frame), 1):
        raise UnusableError("has frames that its header does not describe. Export it again")
    if not per_frame:
        yield Frame(header, 0, plane_of(dataset), image_type, number(dataset, "InversionTime"))
    for index, own in enumerate(per_frame):
        kind = functional_group(dataset, own, "MRImageFrameTypeSequence")
        own_type = frozenset([*texts(kind, "FrameType"), *texts(kind, "ComplexImageComponent")])
        inversion_ms = number(
            functional_group(dataset, own, "MRModifierSequence"), "InversionTimes"
        )
        yield Frame(
            header, index, enhanced_plane(dataset, own), own_type or image_type, inversion_ms
        )


def why_not_late(frame: Frame, stated: bool) -> str | None:
    """Why an image is not short-axis late enhancement, worded to follow its name.

    `stated` is the caller's word for it, which counts only where the header says nothing against.
    """
    dataset, label = frame.header.dataset, frame.label
    named = labels.says_late(label) or labels.says_late(text(dataset, "ProtocolName"))
    if other := labels.other_sequence(label) or _other_by_timing(frame, named):
        return f"is another sequence ({other}), not late enhancement"
    if part := other_body_part(dataset):
        return f"shows another body part ({part}), not the heart"
    if labels.says_long_axis(label):
        return "is a long-axis view, and only the short axis is read"
    if text(dataset, "SamplesPerPixel") not in ("", "1"):
        return "is a colour rendering"
    if frame.image_type & _PHASE and not frame.phase_sensitive:
        return "is a phase image, not a magnitude or phase-sensitive one"
    if named or stated or frame.inversion_ms or "IR" in texts(dataset, "ScanningSequence"):
        return None
    return (
        "shows no sign of late enhancement: no inversion pulse, and no such name. If it is, "
        "state `late_enhancement`"
    )


def _other_by_timing(frame: Frame, named: bool) -> str | None:
    dataset = frame.header.dataset
    if "T1 MAP" in frame.image_type:
        return "a T1 map"
    own = first(dataset, "PerFrameFunctionalGroupsSequence")
    echo = functional_group(dataset, own, "MREchoSequence")
    echo_ms = number(dataset, "EchoTime") or number(echo, "EffectiveEchoTime") or 0
    if echo_ms > _LONGEST_ECHO_MS:
        return f"echo time {echo_ms:g} ms"
    inversion_ms = frame.inversion_ms
    if inversion_ms and not named and not _INVERSION_MS[0] <= inversion_ms <= _INVERSION_MS[1]:
        return f"inversion time {inversion_ms:g} ms"
    return None
