"""The frames of MR files, classic or enhanced, and whether each is late enhancement."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from pydicom import Dataset, uid

from myopolar.intake import limits
from myopolar.intake.dicom.frames import functional_group
from myopolar.intake.dicom.geometry import Plane, enhanced_plane, plane_of
from myopolar.intake.dicom.header import Header, UnusableError, first, items, number, text, texts
from myopolar.intake.dicom.perfusion import other_body_part
from myopolar.intake.labels import words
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
# Philips files a PSIR scan as M_IR, a real image and M_FFE, the reference from the heartbeat with
# no inversion. But its plain late enhancement is M_FFE too.
_PHILIPS_INVERTED = frozenset({"M_IR", "R_IR", "CR"})
_PHILIPS_FRAME = (0x2005, 0x0F, "Philips MR Imaging DD 005")  # a frame's classic attributes
_REFERENCE_FLIP = 0.6  # of the inverted image's angle; a reference is usually read at a fifth
_SPIN_ECHO_NAME = re.compile(r"\*?(se|tse|tir|h|hir)[23]d")  # Siemens: *tse2d1_15, *h2d1_96
_DARK_BLOOD_OPTIONS = frozenset({"DB", "BSP"})  # Siemens, GE
_MOST_PHASES = 4  # of the heartbeat; a PSIR scan may count two


@dataclass(frozen=True, slots=True, eq=False)
class Frame:
    """One image. `index` counts within its file."""

    header: Header
    index: int
    plane: Plane
    image_type: frozenset[str]
    inversion_ms: float | None
    flip_degrees: float | None

    @property
    def label(self) -> str:
        return label_of(self.header.dataset)

    @property
    def named_late(self) -> bool:
        protocol = text(self.header.dataset, "ProtocolName")
        return labels.says_late(self.label) or labels.says_late(protocol)

    @property
    def nulls_muscle(self) -> bool:
        return _INVERSION_MS[0] <= (self.inversion_ms or 0) <= _INVERSION_MS[1]

    @property
    def dark_blood(self) -> bool:
        dataset = self.header.dataset
        return (
            labels.says_dark_blood(self.label)
            or not _DARK_BLOOD_OPTIONS.isdisjoint(texts(dataset, "ScanOptions"))
            or text(_shared(dataset, "MRImagingModifierSequence"), "BloodSignalNulling") == "YES"
        )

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
        inversion_ms, flip = (number(dataset, name) for name in ("InversionTime", "FlipAngle"))
        yield Frame(header, 0, plane_of(dataset), image_type, inversion_ms, flip)
    for index, own in enumerate(per_frame):
        kind = functional_group(dataset, own, "MRImageFrameTypeSequence")
        own_type = frozenset([*texts(kind, "FrameType"), *texts(kind, "ComplexImageComponent")])
        inversion_ms = number(
            functional_group(dataset, own, "MRModifierSequence"), "InversionTimes"
        )
        timing = functional_group(dataset, own, "MRTimingAndRelatedParametersSequence")
        yield Frame(
            header,
            index,
            enhanced_plane(dataset, own),
            (own_type or image_type) | _philips_type(own),
            inversion_ms,
            number(timing, "FlipAngle"),
        )


def _philips_type(own: Dataset) -> frozenset[str]:
    """The standard attributes call both an inverted image and its reference MAGNITUDE."""
    with suppress(Exception):  # absent, or damaged
        return frozenset(texts(own.get_private_item(*_PHILIPS_FRAME).value[0], "ImageType"))
    return frozenset()


def references(frames: Sequence[Frame]) -> set[Frame]:
    """The frames that a phase-sensitive scan took with no inversion.

    They carry the scan's name, and often its inversion time, so only their companions tell.
    """
    scans: dict[object, list[Frame]] = defaultdict(list)
    for frame in frames:
        scans[text(frame.header.dataset, "StudyInstanceUID"), words(frame.label)].append(frame)
    found = []
    for scan in scans.values():
        if labels.says_phase_sensitive(scan[0].label) or any(
            frame.image_type & _PHILIPS_INVERTED for frame in scan
        ):
            found += [frame for frame in scan if "M_FFE" in frame.image_type]
        slices: dict[object, list[Frame]] = defaultdict(list)
        for frame in scan:
            if frame.image_type.isdisjoint(_REAL | _PHASE):
                slices[tuple(frame.plane.position)].append(frame)
        for images in slices.values():
            inverted = any(frame.nulls_muscle for frame in images)
            least_flip = _REFERENCE_FLIP * max(frame.flip_degrees or 0 for frame in images)
            found += [
                frame
                for frame in images
                if frame.image_type.isdisjoint(_PHILIPS_INVERTED)
                and (
                    (inverted and not frame.nulls_muscle)
                    or 0 < (frame.flip_degrees or 0) < least_flip
                )
            ]
    return set(found)


def why_not_late(frame: Frame, stated: bool) -> str | None:
    """Why an image is not short-axis late enhancement, worded to follow its name.

    `stated` is the caller's word for it, which counts only where the header says nothing against.
    """
    dataset, label = frame.header.dataset, frame.label
    if other := labels.other_sequence(label) or _other_by_header(frame):
        return f"is another sequence ({other}), not late enhancement"
    if part := other_body_part(dataset):
        return f"shows another body part ({part}), not the heart"
    if labels.says_long_axis(label):
        return "is a long-axis view, and only the short axis is read"
    if text(dataset, "SamplesPerPixel") not in ("", "1"):
        return "is a colour rendering"
    if frame.image_type & _PHASE and not frame.phase_sensitive:
        return "is a phase image, not a magnitude or phase-sensitive one"
    inverted = frame.inversion_ms or "IR" in texts(dataset, "ScanningSequence")
    if frame.named_late or stated or inverted:
        return None
    return (
        "shows no sign of late enhancement: no inversion pulse, and no such name. If it is, "
        "state that (`late_enhancement`)"
    )


def _other_by_header(frame: Frame) -> str | None:
    dataset = frame.header.dataset
    if kind := min((t for t in frame.image_type - {"PHASE MAP"} if t.endswith(" MAP")), default=""):
        return f"a {kind.removesuffix(' MAP')} map"
    echo = _shared(dataset, "MREchoSequence")
    echo_ms = number(dataset, "EchoTime") or number(echo, "EffectiveEchoTime") or 0
    if echo_ms > _LONGEST_ECHO_MS:
        return f"echo time {echo_ms:g} ms"
    if _is_spin_echo(frame):
        return "spin echo"
    if (phases := number(dataset, "CardiacNumberOfImages") or 0) > _MOST_PHASES:
        return f"one of {phases:g} frames of a cine"
    if frame.named_late:
        return None
    if frame.dark_blood:  # its inversion pulse nulls the blood
        return "dark blood"
    if frame.inversion_ms and not frame.nulls_muscle:
        return f"inversion time {frame.inversion_ms:g} ms"
    return None


def _is_spin_echo(frame: Frame) -> bool:
    """Late enhancement is read out with gradient echoes."""
    dataset = frame.header.dataset
    scanning = texts(dataset, "ScanningSequence")
    return (
        ("SE" in scanning and "GR" not in scanning)
        or "M_SE" in frame.image_type
        or text(dataset, "EchoPulseSequence") == "SPIN"
        or bool(_SPIN_ECHO_NAME.match(text(dataset, "SequenceName")))
    )


def _shared(dataset: Dataset, keyword: str) -> Dataset:
    """A functional group that is the same for every frame of a scan."""
    return functional_group(dataset, first(dataset, "PerFrameFunctionalGroupsSequence"), keyword)
