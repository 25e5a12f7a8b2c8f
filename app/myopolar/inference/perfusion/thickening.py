"""What the gates say of a fixed defect. A wall under soft tissue still thickens; scar does not."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from myopolar.domain.report import Cause, Defect
from myopolar.domain.study import Contraction, Floats
from myopolar.imaging.segments import segment_means
from myopolar.inference.perfusion.calls import StudyCall

# Per cent, in AHA order, as read in normal phantoms whose apex contracts most, as patients' do.
NORMAL_THICKENING = np.array([33, 28, 28, 33, 36, 36, 39, 35, 35, 39, 42, 42, 51, 48, 51, 54, 60.0])

# The limits below were set on development phantoms.
_LEAST_VIGOUR = 0.75  # a weak heart does not lower the bar any further
_STILL, _THICKENS = 0.5, 0.7  # shares of what is expected of the wall
_MOST_ERROR = 0.4  # likewise
_DARKEST = 0.65  # of normal uptake lost: the gates then show the cavity and background, not wall


def explained(defects: Sequence[Defect], study: StudyCall) -> list[Defect]:
    """Each with its likely cause, where the gates can tell."""
    gated = [m.view.source.contraction for m in study.maps if m.view.source.contraction]
    if not (gated and study.pair):
        return list(defects)
    deficits = np.mean([call.view.deficits for call in study.pair], axis=0)
    return [d.model_copy(update={"likely": likely_cause(d, deficits, gated)}) for d in defects]


def likely_cause(defect: Defect, deficits: Floats, gated: Sequence[Contraction]) -> Cause | None:
    """None unless the gates can tell. `deficits` is each segment's loss of uptake."""
    inside = np.array(defect.segments) - 1
    # The core counts most: the rim of a scar is pulled along by its neighbours.
    weights = np.maximum(deficits[inside], 0.05) ** 2
    if defect.pattern != "fixed" or np.average(deficits[inside], weights=weights) > _DARKEST:
        return None
    readings = [_share_of_normal(view, inside, weights) for view in gated]
    shares = [share for share, error in readings if error <= _MOST_ERROR]
    if not shares:
        return None
    if np.mean(shares) <= _STILL and max(shares) < _THICKENS:
        return "scar"
    # Soft tissue does not take half the uptake away.
    if np.mean(shares) >= _THICKENS and min(shares) > _STILL and defect.severity != "severe":
        return "attenuation"
    return None


def _share_of_normal(view: Contraction, inside: NDArray[np.intp], weights: Floats) -> Floats:
    """Thickening and its error, against these segments' own normal in a heart this vigorous."""
    shares = segment_means(np.array([view.thickening, view.error])) / NORMAL_THICKENING
    vigour = max(float(np.quantile(shares[0], 0.6)), _LEAST_VIGOUR)
    found: Floats = np.average(shares[:, inside], axis=1, weights=weights) / vigour
    return found
