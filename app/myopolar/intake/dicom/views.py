"""Choose one series for each phase, position and correction, and join its gated twin to it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from myopolar.domain.acquisition import Acquisition, Pose
from myopolar.domain.errors import RefusedError
from myopolar.domain.findings import FindingCode
from myopolar.domain.report import Finding
from myopolar.domain.study import Volume
from myopolar.intake import limits
from myopolar.intake.contents import Contents, Encoded
from myopolar.intake.dicom.header import text
from myopolar.intake.dicom.patient import identity_of
from myopolar.intake.dicom.pixels import read_whole
from myopolar.intake.dicom.series import Series, is_resliced, newest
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

    def check(self) -> None:
        for series in self.series:
            for header in series.headers:
                read_whole(header.member)

    def decode(self) -> Volume:
        summed, gated = (
            series.voxels() if series else None for series in (self.summed, self.gated)
        )
        return Volume(self.acquisition, summed, gated, self.pose)


def add_volumes(found: Contents, usable: Sequence[Series]) -> None:
    """Add the chosen series, and note why each other one is left."""
    if not usable:
        return
    _check_one_visit(usable)
    views = _views([_choose(rivals, found) for rivals in _rivals(usable)])
    used = [series for view in views for series in view.series]
    limits.STUDY_VOXELS.check(sum(series.geometry.voxels for series in used), "The study")
    for given in found.poses:
        _view_of(given, views).pose = given.pose
    found.poses = ()
    for view in views:
        for series in view.series:
            kind = "gated" if series.gated else "summed"
            _note(found, series, f"is the {kind} {_in_words(view.acquisition)} volume", used=True)
            _check_slicing(found, series)
            found.used_files |= {h.member.name: view.acquisition.phase for h in series.headers}
        found.encoded.append(Encoded(view.acquisition, view.check, view.decode))
    _identify(found, used)


def _rivals(usable: Sequence[Series]) -> list[list[Series]]:
    """Series of the same view. An unstated position or correction makes no view of its own."""
    rivals = defaultdict(list)
    for series in usable:
        facts = series.source.facts
        stated = {
            o.source.facts.get("position") for o in usable if o.source.phase == facts["phase"]
        }
        position = facts.get("position") or ("upright" if stated <= {"upright", None} else "supine")
        corrected = bool(facts.get("attenuation_corrected"))
        rivals[facts["phase"], position, corrected, series.gated].append(series)
    return [rivals[view] for view in sorted(rivals, key=lambda v: (v[0] != "stress", *v[1:]))]


def _choose(rivals: list[Series], found: Contents) -> Series:
    most = max(series.preference for series in rivals)
    latest = newest([series.headers for series in rivals if series.preference == most])
    best = next(series for series in rivals if series.headers is latest[0])
    for other in rivals:
        if other is best:
            continue
        if other.slicing < best.slicing:
            reason = f"is resliced, and {best.source.name} shows the same view"
        elif other.has_pixels_of(best):
            reason = f"is a copy of {best.source.name}"
        else:
            reason = f"shows the same view as {best.source.name}, which is preferred"
            message = f"{other.source.name} {reason}. To use it instead, send it alone."
            found.findings.append(Finding(code=FindingCode.SERIES_CHOSEN, message=message))
        _note(found, other, reason, used=False)
    return best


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
    wanted = (given.phase, given.position, given.attenuation_corrected)
    matching = [view for view in views if view.acquisition.view == wanted] or [
        view
        for view in views
        if all(said in (None, own) for said, own in zip(wanted, view.acquisition.view, strict=True))
    ]
    if len(matching) != 1:
        present = "; ".join(_in_words(view.acquisition) for view in views)
        raise RefusedError(
            f"A {given.phase} pose matches {len(matching)} volumes. Give the phase, position and "
            f"correction of one of these: {present}."
        )
    return matching[0]


def _check_one_visit(usable: Sequence[Series]) -> None:
    for phase in ("stress", "rest"):
        own = [series.dataset for series in usable if series.source.phase == phase]
        dates = {text(dataset, "StudyDate") for dataset in own} - {""}
        if len(dates) > 1 and len({text(dataset, "StudyInstanceUID") for dataset in own}) > 1:
            raise RefusedError(
                f"These files hold {phase} studies from {len(dates)} different days. Send one "
                "stress and one rest study together."
            )


def _check_slicing(found: Contents, series: Series) -> None:
    if is_resliced(series.dataset) and series.lies_transaxial:
        message = (
            f"{series.source.name} is labelled as resliced, but its header says transaxial, and "
            "the header was followed. Check the contours."
        )
        found.findings.append(Finding(code=FindingCode.ORIENTATION_DOUBTFUL, message=message))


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


def _note(found: Contents, series: Series, reason: str, *, used: bool) -> None:
    series_uid = text(series.dataset, "SeriesInstanceUID") or None
    found.note(series.source.name, reason, used=used, series_uid=series_uid)
