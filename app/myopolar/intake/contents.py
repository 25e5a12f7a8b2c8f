"""What has been found in a submission so far."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from myopolar.domain.acquisition import Acquisition, Phase
from myopolar.domain.patient import StudyIdentity
from myopolar.domain.report import Finding, SeriesChoice
from myopolar.domain.study import PolarMap, Volume
from myopolar.intake.archives import Member
from myopolar.intake.errors import listing
from myopolar.intake.request import ViewPose

_MOST_LISTED = 50  # a disc's viewer brings thousands of files


@dataclass(frozen=True, slots=True)
class Encoded:
    """A volume or picture whose headers have passed and whose pixels are still to be decoded."""

    acquisition: Acquisition
    check: Callable[[], object]  # that no bytes are missing, which decoding would also find
    decode: Callable[[], PolarMap | Volume]


@dataclass(frozen=True, slots=True)
class Inspection:
    """What is known of a study before any pixel is decoded."""

    identity: StudyIdentity
    acquisitions: tuple[Acquisition, ...]  # the perfusion views that will be used
    heavy: bool  # it has volumes, slices or pictures
    findings: tuple[Finding, ...] = ()
    used_files: Mapping[str, Phase] = field(default_factory=dict)  # of volumes, by name
    needed_bytes: Mapping[Member, int] = field(default_factory=dict)  # as in `Contents`


@dataclass(slots=True)
class Contents:
    """A study in the making. Each reader adds what it finds."""

    identity: StudyIdentity
    maps: list[PolarMap] = field(default_factory=list)
    encoded: list[Encoded] = field(default_factory=list)
    series: list[SeriesChoice] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    used_files: dict[str, Phase] = field(default_factory=dict)
    # Every file, and how much of its start any revision could need.
    needed_bytes: dict[Member, int] = field(default_factory=dict)
    assembled: bool = False  # as in `Submission`
    poses: Sequence[ViewPose] = ()  # the caller's, until volumes have taken them

    @property
    def acquisitions(self) -> tuple[Acquisition, ...]:
        return (*(m.acquisition for m in self.maps), *(e.acquisition for e in self.encoded))

    def has_phase(self, phase: str | None) -> bool:
        return any(view.phase == phase for view in self.acquisitions)

    def why_left(self) -> str:
        return listing(
            [f"{left.name} {left.reason}." for left in self.series if not left.used], " "
        )

    def note(self, name: str, reason: str, *, used: bool, series_uid: str | None = None) -> None:
        self.series.append(SeriesChoice(name=name, used=used, reason=reason, series_uid=series_uid))

    def note_left(self, left: Sequence[tuple[str, str]]) -> None:
        """Files that were not used, each with its reason."""
        for name, reason in left[:_MOST_LISTED]:
            self.note(name, reason, used=False)
        if len(left) > _MOST_LISTED:
            self.note(f"{len(left) - _MOST_LISTED} more files", "were not used either", used=False)
