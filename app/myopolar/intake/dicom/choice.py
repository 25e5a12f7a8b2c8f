"""Choose one series for each view, and account for every other.

A series is left without a word only if it shows nothing new: a copy, a reslice, a by-product.
Anything else is a loss. A caller is asked about a loss; with no caller it becomes a finding.
"""

import re
from collections import defaultdict
from collections.abc import Sequence

from myopolar.domain.acquisition import Position
from myopolar.domain.errors import RefusedError, TooLargeError
from myopolar.domain.findings import FindingCode
from myopolar.domain.report import Finding
from myopolar.intake.contents import Contents
from myopolar.intake.dicom.conditions import phases_of
from myopolar.intake.dicom.geometry import ByProductError
from myopolar.intake.dicom.grouping import newest
from myopolar.intake.dicom.header import UnusableError, text
from myopolar.intake.dicom.perfusion import label_of
from myopolar.intake.dicom.series import Candidate, Series
from myopolar.intake.errors import unknown_phase

_MOTION_CORRECTED = re.compile(r"\b(mc|moco|motion corr\w*)\b")
_ONE_SESSION_S = 30 * 60  # gated and ungated images may be acquired one after the other


def choose(candidates: Sequence[Candidate], found: Contents) -> list[Series]:
    """At most one summed and one gated series for each view, stress first."""
    whole: list[Series] = []
    faults: dict[Candidate, UnusableError] = {}
    for candidate in candidates:
        try:
            whole.append(_whole(candidate, found))
        except UnusableError as fault:
            faults[candidate] = fault
    usable = [series for series in whole if series.source.phase]
    _check_one_visit(usable)
    _account_for_faults(faults, whole, found)
    _account_for_unlabelled([s for s in whole if not s.source.phase], usable, found)
    postures: dict[tuple[bool, Position], list[Series]] = defaultdict(list)
    for series in usable:
        if original := _original_of(series, usable):
            _leave(found, series, f"is derived from {original.source.name}")
        else:
            postures[series.source.phase != "stress", _position(series, usable)].append(series)
    chosen = []
    for posture in sorted(postures):
        scan = _first_scan(postures[posture], found)
        for kind in sorted(set(map(_kind, scan))):
            chosen.append(_best([series for series in scan if _kind(series) == kind], found))
    return chosen


def report_loss(found: Contents, cause: str) -> None:
    """Keep the study from being called plainly normal."""
    message = f"A series was left out, and may show a defect. {cause}"
    found.findings.append(Finding(code=FindingCode.SERIES_LEFT_OUT, message=message))


def _whole(candidate: Candidate, found: Contents) -> Series:
    """With no caller to tell, missing pixels are found now, so that the rest can be read.

    None is decoded: codecs run only in the analysis process, which may crash.
    """
    if not found.assembled:
        return Series.of(candidate)
    try:
        series = Series.of(candidate)
        _ = series.glimpse
    except (RefusedError, TooLargeError) as error:
        raise UnusableError(f"cannot be read: {str(error).rstrip('.')}") from None
    return series


def _check_one_visit(usable: Sequence[Series]) -> None:
    for phase in ("stress", "rest"):
        own = [series.dataset for series in usable if series.source.phase == phase]
        dates = {text(dataset, "StudyDate") for dataset in own} - {""}
        if len(dates) > 1 and len({text(dataset, "StudyInstanceUID") for dataset in own}) > 1:
            raise RefusedError(
                f"These files hold {phase} studies from {len(dates)} different days. Send one "
                "stress and one rest study together."
            )


def _account_for_faults(
    faults: dict[Candidate, UnusableError], whole: Sequence[Series], found: Contents
) -> None:
    usable = [series for series in whole if series.source.phase]
    for faulty, fault in faults.items():
        phase, cause = faulty.source.phase, f"{faulty.source.name} {fault}."
        of_its_phase = [series for series in usable if phase in (None, series.source.phase)]
        if not whole or (phase and not of_its_phase and not (found.assembled and usable)):
            raise RefusedError(cause)
        _leave(found, faulty, str(fault))
        stands_in = _accompanies if isinstance(fault, ByProductError) else _replaces
        is_covered = any(stands_in(series, faulty, usable) for series in of_its_phase)
        if not (is_covered or _original_of(faulty, usable)):
            report_loss(found, cause)


def _accompanies(series: Series, by_product: Candidate, usable: Sequence[Series]) -> bool:
    """Whether this is the volume that a dynamic series, a single gate or a mosaic came with."""
    return (
        _position(series, usable) == _position(by_product, usable)
        and (_seconds_apart(series, by_product) or 0) <= _ONE_SESSION_S
        and series.remarks.occasion >= by_product.remarks.occasion
    )


def _replaces(series: Series, faulty: Candidate, usable: Sequence[Series]) -> bool:
    """Whether this is the faulty image, exported again."""
    return (
        label_of(series.dataset) == label_of(faulty.dataset)
        and (_kind(series), _position(series, usable)) == (_kind(faulty), _position(faulty, usable))
        and not _seconds_apart(series, faulty)
        and series.headers in newest([series.headers, faulty.headers])
    )


def _account_for_unlabelled(
    unlabelled: Sequence[Series], usable: Sequence[Series], found: Contents
) -> None:
    has_both = len({series.source.phase for series in usable}) == 2
    lost = [
        series
        for series in unlabelled
        if not (has_both or found.assembled)  # it may well be the missing phase
        or not (_original_of(series, usable) or any(map(series.has_pixels_of, usable)))
    ]
    if lost and not (found.assembled and usable):
        contradictory = any(len(phases_of(series.dataset)) > 1 for series in lost)
        cause = (
            "is contradictory, saying both rest and" if contradictory else "says neither rest nor"
        )
        names = [series.source.aliases[0] for series in lost]
        raise unknown_phase(names, f"the header {cause} stress")
    for series in unlabelled:
        if series in lost:
            _leave(found, series, "has no clear phase")
            cure = "Label it as rest or stress and send it again."
            report_loss(found, f"{series.source.name} has no clear phase. {cure}")
        else:
            _leave(found, series, "has no clear phase, and is a reslice or copy of another series")


def _original_of(derived: Candidate, usable: Sequence[Series]) -> Series | None:
    """A series that shows the same acquisition and view, and shows it better."""
    # A faulty reslice adds nothing even to another reslice.
    is_spare = derived.labelled_resliced and not isinstance(derived, Series)
    is_unlabelled = not (derived.source.phase or phases_of(derived.dataset))
    shows = _shows_unlabelled if is_unlabelled else _shows
    for series in usable:
        is_better = series.fidelity > derived.fidelity or is_spare
        if is_better and not _seconds_apart(series, derived) and shows(series, derived, usable):
            return series
    return None


def _shows(series: Series, derived: Candidate, usable: Sequence[Series]) -> bool:
    same_kind = derived.gated == series.gated and derived.corrected in (None, _kind(series)[0])
    return (
        derived.source.phase == series.source.phase
        and _position(derived, usable) == _position(series, usable)
        and (same_kind or not isinstance(derived, Series))
        and not _are_two_scans(derived, series)
    )


def _shows_unlabelled(series: Series, derived: Candidate, usable: Sequence[Series]) -> bool:
    if derived.source.facts.get("position") == "prone" != _position(series, usable):
        return False
    return derived.remarks.other <= series.remarks.other or not _are_two_scans(derived, series)


def _position(candidate: Candidate, usable: Sequence[Series]) -> Position:
    """An unstated position makes no view of its own. Nobody leaves prone unstated."""
    own: Position | None = candidate.source.facts.get("position")
    stated = (
        s.source.facts.get("position") for s in usable if s.source.phase == candidate.source.phase
    )
    return own or ("upright" if set(stated) - {None} == {"upright"} else "supine")


def _kind(candidate: Candidate) -> tuple[bool, bool]:
    return bool(candidate.corrected), candidate.gated


def _seconds_apart(one: Candidate, other: Candidate) -> int | None:
    """Between their starts, if that is known. Any two days are a day apart."""
    if one.date and other.date and one.date != other.date:
        return 86_400
    return abs(one.second - other.second) if one.second and other.second else None


def _are_two_scans(one: Candidate, other: Candidate) -> bool:
    """Whether two images of one phase and position may come from different acquisitions."""
    apart_s = _seconds_apart(one, other)
    same_kind = _kind(one) == _kind(other)
    rivals = same_kind and one.fidelity == other.fidelity
    if (apart_s or 0) > (0 if same_kind else _ONE_SESSION_S):
        return True
    if one.remarks.occasion != other.remarks.occasion:
        return True
    if apart_s is not None and not rivals:
        return False
    if one.remarks.other != other.remarks.other:
        return True
    if not rivals or one.remarks.processing != other.remarks.processing:
        return rivals and one.perhaps_one_gate
    # Nothing in the labels accounts for a second image, so it must be a correction of the first.
    if (one.series_uid, one.words) == (other.series_uid, other.words):
        return len(newest([one.headers, other.headers])) > 1
    return apart_s is None


def _first_scan(alike: Sequence[Series], found: Contents) -> list[Series]:
    """The images of the earliest acquisition. A defect can fade from a later one."""
    timed = all(series.second for series in alike)

    def order(series: Series) -> tuple[object, ...]:
        time = (series.date, series.second) if timed else ()
        return time, len(series.remarks.occasion), len(series.remarks.other), _number(series)

    kept: list[Series] = []
    for series in sorted(alike, key=order):
        earlier = next((other for other in kept if _are_two_scans(series, other)), None)
        if not earlier or any(map(series.has_pixels_of, kept)):
            kept.append(series)
            continue
        doubt = f"may be another {series.source.phase} acquisition than {earlier.source.name}"
        if not found.assembled:
            raise RefusedError(
                f"{series.source.name} {doubt}, and nothing tells their views apart. Which should "
                "be read? Send that one without the other (or state what differs: add "
                '{"file": ..., "phase": ..., "position": ...} to `maps`).'
            )
        _leave(found, series, doubt)
        report_loss(
            found,
            f"{series.source.name} {doubt}, which was read. Label it with its own phase or "
            "position and send it again, or upload it by itself.",
        )
    return kept


def _best(rivals: Sequence[Series], found: Contents) -> Series:
    """Of several reconstructions of one acquisition."""

    def preference(series: Series) -> tuple[object, ...]:
        return (
            phases_of(series.dataset) == {series.source.phase},
            series.fidelity,
            bool(_MOTION_CORRECTED.search(series.words)),
            _number(series),
        )

    most = max(map(preference, rivals))
    latest = newest([series.headers for series in rivals if preference(series) == most])[0]
    best = next(series for series in rivals if series.headers is latest)
    for other in rivals:
        if other is best:
            continue
        if other.has_pixels_of(best):
            _leave(found, other, f"is a copy of {best.source.name}")
        else:
            reason = f"shows the same view as {best.source.name}, which is preferred"
            _leave(found, other, reason)
            message = f"{other.source.name} {reason}. To use it instead, send it alone."
            found.findings.append(Finding(code=FindingCode.SERIES_CHOSEN, message=message))
    return best


def _number(series: Series) -> str:
    return text(series.dataset, "SeriesNumber").zfill(12)


def _leave(found: Contents, candidate: Candidate, reason: str) -> None:
    found.note(candidate.source.name, reason, used=False, series_uid=candidate.series_uid)
