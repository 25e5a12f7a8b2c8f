"""What differs between two perfusion reports: their maps, their EF and their protocols."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import Final, NamedTuple, get_args

import numpy as np

from myopolar.domain.acquisition import Acquisition, Phase
from myopolar.domain.anatomy import RINGS, SECTORS, TERRITORIES
from myopolar.domain.comparison import Aspect, Change, MapChange, ProtocolDifference, Trend
from myopolar.domain.report import MapReport, Report
from myopolar.domain.stored import Images, MapImage
from myopolar.domain.tracers import TECHNETIUM, standard_tracer
from myopolar.domain.wording import whole
from myopolar.imaging.serial_change import beyond_noise, serial_change
from myopolar.inference.perfusion.views import alike

# Set on simulated patients who were scanned twice: see docs/validation/priors.md.
EF_NOISE_POINTS: Final = 10

Shown = Report | Images
Map = MapReport | MapImage


def map_changes(prior: Shown, study: Shown) -> list[MapChange]:
    """For each phase that both have: views that are alike if there are any, primary ones first."""
    found = []
    for phase in get_args(Phase):
        if pairs := list(product(_places(prior.maps, phase), _places(study.maps, phase))):
            then, now = max(pairs, key=lambda p: _suitability(prior.maps[p[0]], study.maps[p[1]]))
            both = prior.maps[then], study.maps[now]
            segmental = _is_segmental(both[0]), _is_segmental(both[1])
            change = serial_change(np.ravel(both[0].values), np.ravel(both[1].values), segmental)
            grid = (100 * change.nodes).round(1).reshape(RINGS, SECTORS)
            found.append(
                MapChange(
                    phase=phase,
                    map=now,
                    prior_map=then,
                    scale=round(change.scale, 4),
                    segments=(100 * change.segments).round(1).tolist(),
                    values=None if any(segmental) else grid.tolist(),
                )
            )
    return found


def _places(views: Sequence[Map], phase: Phase) -> list[int]:
    return [place for place, view in enumerate(views) if view.phase == phase]


def _suitability(then: Map, now: Map) -> tuple[bool, bool, bool]:
    one, other = (
        Acquisition(
            phase=m.phase, position=m.position, attenuation_corrected=m.attenuation_corrected
        )
        for m in (then, now)
    )
    return alike(one, other), now.primary, then.primary


def _is_segmental(view: Map) -> bool:
    return isinstance(view, MapReport) and view.form == "segments"


def regional_changes(prior: Report, study: Report, maps: Sequence[MapChange]) -> list[Change]:
    """Only where the worse of the two maps is outside its normal limits: no defect, no change."""
    found = []
    for one in maps:
        for numbers in beyond_noise(np.array(one.segments) / 100, segmental=one.values is None):
            changes = {number: one.segments[number - 1] for number in numbers}
            then, now = (
                any(view.segments[number - 1].score for number in numbers)
                for view in (prior.maps[one.prior_map], study.maps[one.map])
            )
            mean = round(float(np.mean([*changes.values()])), 1)
            if not (now if mean < 0 else then):
                continue
            trend: Trend = (
                ("worse" if then else "new") if mean < 0 else ("better" if now else "resolved")
            )
            shares = Counter(
                {v: sum(abs(changes.get(n, 0)) for n in own) for v, own in TERRITORIES.items()}
            )
            vessels = [v for v, share in shares.most_common() if share >= shares.total() / 4]
            found.append(
                Change(
                    phase=one.phase, trend=trend, segments=numbers, territories=vessels, uptake=mean
                )
            )
    return sorted(found, key=lambda change: change.uptake > 0)


def ejection_fractions(shown: Shown) -> dict[Phase, float]:
    """Of each phase that has one, from its primary view if that does."""
    views: list[Map] = sorted(shown.maps, key=lambda view: view.primary)
    return {v.phase: v.ventricle.ef for v in views if v.ventricle and v.ventricle.ef is not None}


def ef_changes(prior: dict[Phase, float], study: dict[Phase, float]) -> dict[Phase, int]:
    """Between the whole numbers that are shown, and only those beyond noise."""
    points = {
        phase: whole(ef) - whole(prior[phase]) for phase, ef in study.items() if phase in prior
    }
    return {phase: change for phase, change in points.items() if abs(change) >= EF_NOISE_POINTS}


class _Fact(NamedTuple):
    """`told` gives None for what is unknown, which differs from nothing."""

    aspect: Aspect
    told: Callable[[MapReport], str | None]


_FORMS = {"grid": "polar map", "segments": "17 segments"}
_FACTS = (
    _Fact("modality", lambda view: view.modality),
    _Fact("tracer", lambda view: view.tracer and standard_tracer(view.tracer)),
    _Fact("camera", lambda view: view.camera),
    _Fact("position", lambda view: view.position),
    _Fact("correction", lambda view: "corrected" if view.attenuation_corrected else "uncorrected"),
    _Fact("form", lambda view: _FORMS.get(view.form, view.form)),
)


def protocol_differences(
    prior: Report, study: Report, maps: Sequence[MapChange]
) -> Iterator[ProtocolDifference]:
    """Between the views that were compared."""
    pairs = [(prior.maps[one.prior_map], study.maps[one.map]) for one in maps]
    for aspect, told in _FACTS:
        for then, now in dict.fromkeys((told(then), told(now)) for then, now in pairs):
            if _differ(aspect, then, now):
                yield ProtocolDifference(
                    aspect=aspect, prior=then or "not stated", study=now or "not stated"
                )


def _differ(aspect: Aspect, then: str | None, now: str | None) -> bool:
    if not (then and now):
        return bool({then, now} & {"prone", "PET"})  # nobody would take these for granted
    if aspect == "tracer" and TECHNETIUM in (then, now):
        return not (then.startswith(TECHNETIUM) and now.startswith(TECHNETIUM))
    return then.casefold().split() != now.casefold().split()
