"""How a bundle of format 1 combines a study's maps. Its calibration was fitted on these rules."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from myopolar.domain.anatomy import SEGMENTS, VESSELS, Vessel
from myopolar.domain.study import Floats
from myopolar.inference.manifest import PerfusionManifest
from myopolar.inference.perfusion.calls import MapCall
from myopolar.inference.perfusion.decision import PARTS
from myopolar.inference.perfusion.views import View, moved

# In logits: how far rest is drawn down and up towards stress.
_REST_DISCOUNT, _REST_SUPPORT = 3.0, 0.9
_LEFT_WHEN_CLEAR = 0.7  # of a defect's deficit


def combined(
    views: Sequence[View], logits: Floats, manifest: PerfusionManifest
) -> tuple[Floats, Floats]:
    """The maps' logits again, and the study's, in which a defect that clears does not count."""
    stress = np.array([view.phase == "stress" for view in views])
    if paired := bool(stress.any() and not stress.all()):
        drawn = logits[stress].max(axis=0).clip(logits - _REST_DISCOUNT, logits + _REST_SUPPORT)
        logits = np.where(stress[:, None], logits, drawn)
    unscored = (replace(view, scores=[0] * SEGMENTS) for view in views)  # networks named defects
    calls = [MapCall.of(*each, manifest, paired) for each in zip(unscored, logits, strict=True)]
    named = np.array([[vessel in call.defects for vessel in VESSELS] for call in calls])
    cleared = np.array([[bool(_clearing(c, vessel, calls)) for vessel in VESSELS] for c in calls])
    showing, vessels = named & ~cleared, np.where(cleared, -np.inf, logits[:, PARTS["vessels"]])
    wholes = np.where(cleared.any(axis=1) & ~showing.any(axis=1), vessels.max(axis=1), logits[:, 0])
    vessels = np.where(showing.any(axis=0) & ~showing, -np.inf, vessels)
    return logits, np.r_[wholes.max(), vessels.max(axis=0)]


def _clearing(call: MapCall, vessel: Vessel, calls: Sequence[MapCall]) -> MapCall | None:
    """The first view, in another position or corrected, in which this defect is mostly gone."""
    view, numbers = call.view, call.defects.get(vessel)
    if not numbers:
        return None
    others = [other for other in calls if other.view.phase == view.phase]
    if view.phase == "rest":  # scar cannot vanish at stress, so what clears stress clears rest
        at_stress = (_clearing(c, vessel, calls) for c in calls if c.view.phase == "stress")
        others += filter(None, at_stress)
    for other in others:
        one, suspect = other.view.acquisition, view.acquisition
        if (
            vessel not in other.defects
            and (
                moved(one, suspect)
                or (one.attenuation_corrected and not suspect.attenuation_corrected)
            )
            and other.view.deficit(numbers) <= _LEFT_WHEN_CLEAR * view.deficit(numbers)
        ):
            return other
    return None
