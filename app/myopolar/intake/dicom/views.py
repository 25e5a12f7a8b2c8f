"""The chosen series as views: each summed series with its gated twin."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations

import numpy as np

from myopolar.domain.acquisition import Acquisition, Pose
from myopolar.domain.errors import RefusedError
from myopolar.domain.findings import FindingCode
from myopolar.domain.report import Finding
from myopolar.domain.study import Volume, Voxels
from myopolar.intake import limits
from myopolar.intake.contents import Contents, Encoded
from myopolar.intake.dicom.header import text
from myopolar.intake.dicom.patient import identity_of
from myopolar.intake.dicom.series import Series
from myopolar.intake.identity import combine
from myopolar.intake.request import ViewPose, acquisition_of

_USUAL_DAYS_APART = 30


@dataclass(slots=True, eq=False)
class _View:
    acquisition: Acquisition
    summed: Series | None = None
    gated: Series | None = None
    pose: Pose | None = None

    @property
    def series(self) -> list[Series]:
        return [series for series in (self.summed, self.gated) if series]

    def check(self) -> object:
        return [series.glimpse for series in self.series]

    def decode(self, decoded: dict[Series, Voxels]) -> Volume:
        """`decoded` is shared by the study's views, to find one image in two encodings."""
        voxels = {series: series.voxels() for series in self.series}
        for series, own in voxels.items():
            for other, theirs in decoded.items():
                if other.source.phase != series.source.phase and _same_counts(own, theirs):
                    raise _same_image(other, series)
        decoded |= voxels
        summed, gated = (voxels[s] if s else None for s in (self.summed, self.gated))
        return Volume(self.acquisition, summed, gated, self.pose)


def add_volumes(found: Contents, used: Sequence[Series]) -> None:
    """Add the chosen series."""
    if not used:
        return
    views = _views(used)
    limits.STUDY_VOXELS.check(sum(series.geometry.voxels for series in used), "The study")
    for one, other in combinations(used, 2):
        if one.source.phase != other.source.phase and one.has_pixels_of(other):
            raise _same_image(one, other)
    for given in found.poses:
        _view_of(given, views).pose = given.pose
    found.poses = ()
    decoded: dict[Series, Voxels] = {}
    for view in views:
        for series in view.series:
            reason = f"is the {'gated' if series.gated else 'summed'} {_in_words(view.acquisition)}"
            found.note(
                series.source.name, f"{reason} volume", used=True, series_uid=series.series_uid
            )
            if doubt := _orientation_doubt(series, used):
                message = f"{series.source.name} {doubt}. Check the contours."
                found.findings.append(
                    Finding(code=FindingCode.ORIENTATION_DOUBTFUL, message=message)
                )
            found.used_files |= {h.member.name: view.acquisition.phase for h in series.headers}
        found.encoded.append(Encoded(view.acquisition, view.check, partial(view.decode, decoded)))
    _identify(found, used)


def _same_counts(one: Voxels, other: Voxels) -> bool:
    """Stops at the first gate or slice that differs."""
    same_shape = one.counts.shape == other.counts.shape
    return same_shape and all(map(np.array_equal, one.counts, other.counts))


def _same_image(one: Series, other: Series) -> RefusedError:
    return RefusedError(
        f"{one.source.name} and {other.source.name} have identical pixels, so one image was "
        "given as both stress and rest. Send each phase's own image, or this one alone."
    )


def _views(chosen: Sequence[Series]) -> list[_View]:
    """Gates are seldom corrected for attenuation, so they may join a view that is."""
    views: list[_View] = []
    for series in sorted(chosen, key=lambda series: series.gated):
        own = acquisition_of(series.source.facts, series.source.name)
        twins = [view for view in views if series.gated and _can_join(view, own, chosen)]
        if twins:
            corrected = bool(own.attenuation_corrected)
            view = max(twins, key=lambda v: bool(v.acquisition.attenuation_corrected) == corrected)
        else:
            views.append(view := _View(own))
        view.pose = view.pose or series.source.facts.get("pose")
        if series.gated:
            view.gated = series
        else:
            view.summed = series
    return views


def _can_join(view: _View, gated: Acquisition, chosen: Sequence[Series]) -> bool:
    summed = view.acquisition
    positions = {summed.position, gated.position}
    same_position = len(positions) == 1 or (None in positions and "prone" not in positions)
    if view.gated or summed.phase != gated.phase or not same_position:
        return False
    corrected = bool(summed.attenuation_corrected)
    has_its_own = any(
        other.gated
        and (other.source.phase, other.source.facts.get("position")) == summed.view[:2]
        and bool(other.source.facts.get("attenuation_corrected")) == corrected
        for other in chosen
    )
    return corrected == bool(gated.attenuation_corrected) or not has_its_own


def _view_of(given: ViewPose, views: Sequence[_View]) -> _View:
    matching = given.among([view.acquisition.view for view in views])
    if len(matching) != 1:
        present = "; ".join(_in_words(view.acquisition) for view in views)
        raise RefusedError(
            f"A {given.phase} pose matches {len(matching)} volumes. Give the phase, position and "
            f"correction of one of these: {present}."
        )
    return views[matching[0]]


def _orientation_doubt(series: Series, used: Sequence[Series]) -> str | None:
    if series.labelled_resliced and series.lies_transaxial:
        return (
            "is labelled as resliced, but its header says transaxial, and the header was followed"
        )
    opposed = (other.source.name for other in used if _run_apart(series, other))
    if witness := series.geometry.direction_doubt or next(opposed, None):
        return (
            f"may be turned over: the sign of its SpacingBetweenSlices, which was followed, "
            f"disagrees with {witness}. A defect may be named in the wrong wall"
        )
    return None


def _run_apart(one: Series, other: Series) -> bool:
    """Whether two stacks in one frame of reference start together and run opposite ways."""
    frame = text(one.dataset, "FrameOfReferenceUID")
    if not frame or frame != text(other.dataset, "FrameOfReferenceUID"):
        return False
    own, others = one.geometry, other.geometry
    step, offset = own.affine[:3, 0], others.affine[:3, 3] - own.affine[:3, 3]
    starts_at = offset @ step / (step @ step) / own.order.shape[1]  # as a share of this stack
    return bool(own.normal @ others.normal < -0.98 and starts_at < 0.25)


def _identify(found: Contents, used: Sequence[Series]) -> None:
    """Rest and stress may be two studies. The report is filed under the stress study."""
    stress_first = sorted(used, key=lambda series: series.source.phase != "stress")
    identities = [identity_of(series.dataset) for series in stress_first]
    found.identity = combine(*identities)
    dates = [identity.study_date for identity in identities if identity.study_date]
    if dates and (days := (max(dates) - min(dates)).days) > _USUAL_DAYS_APART:
        message = f"Rest and stress were acquired {days} days apart."
        found.findings.append(Finding(code=FindingCode.PHASES_FAR_APART, message=message))


def _in_words(acquisition: Acquisition) -> str:
    correction = {True: "attenuation-corrected", False: "uncorrected", None: None}
    parts = (acquisition.phase, acquisition.position, correction[acquisition.attenuation_corrected])
    return " ".join(filter(None, parts))
