"""Whether a fit may be reported, and what a reader should know about one that may."""

import numpy as np
from scipy import ndimage

from myopolar.domain.findings import FindingCode
from myopolar.domain.study import Floats, Voxels
from myopolar.imaging.ventricle.correction import departure, impossibility
from myopolar.imaging.ventricle.fit import SURE_LOGIT, Fit
from myopolar.imaging.ventricle.interpolation import to_index
from myopolar.imaging.ventricle.orientation import Orientation, contradiction, suspicion
from myopolar.imaging.ventricle.sampling import Samples

# Having learnt half-missing hearts, the network gives some lumps of gut better than even odds.
_LEAST_LOGIT = 3.0
_LEAST_CORRECTED_LOGIT = -5.0  # a caller has seen the slices
_SURE_AXIS_ERROR_DEG, _MOST_AXIS_ERROR_DEG = 2.7, 4.0
_MOST_BASE_ERROR_MM = 3.5
_LEAST_RIDGE_SHARE = 0.35
_MOST_UNSEEN_SHARE = 0.05
_MOST_OVERSHADOWED_SHARE = 0.4
_MOST_ROUGHNESS = 0.055

_CORRECT = "check the slices and supply the centre, axis and base"


def failure(voxels: Voxels, fit: Fit, samples: Samples, orientation: Orientation) -> str | None:
    """Why no map can be made from this fit, with the cure, or None if one can."""
    # The ridge is measured in the counts, so it does not depend on the network being right.
    walled = (samples.ridge > 0.12 * samples.level).mean() >= _LEAST_RIDGE_SHARE
    if walled and _unseen_share(voxels, samples.nodes_mm) > _MOST_UNSEEN_SHARE:
        return "part of the ventricle lies outside the volume; reconstruct with wider limits"
    if fit.corrected and not (walled and fit.logit > _LEAST_CORRECTED_LOGIT):
        return f"no ventricular wall lies round the centre and axis supplied; {_CORRECT} again"
    if fit.automatic and _is_sure(fit.automatic) and (sign := impossibility(fit, fit.automatic)):
        return f"{sign}; {_CORRECT} again, or return to the automatic fit"
    if not fit.corrected and not (walled and fit.logit > _LEAST_LOGIT):
        return f"no left ventricle was found; if the volume shows one, {_CORRECT}"
    if samples.overshadowed.mean() > _MOST_OVERSHADOWED_SHARE:
        return "activity outside the heart hides much of the wall; image again once it has cleared"
    return None if fit.corrected else _doubt(fit, orientation)


def _doubt(fit: Fit, orientation: Orientation) -> str | None:
    if sign := contradiction(fit, orientation):
        return (
            f"{sign}, so the file's orientation may be wrong; export the transaxial reconstruction "
            f"again, or if the orientation is right, {_CORRECT}"
        )
    if fit.axis_error_deg > _MOST_AXIS_ERROR_DEG:
        return f"the long axis of the ventricle is uncertain; {_CORRECT}"
    if fit.base_error_mm > _MOST_BASE_ERROR_MM:
        return f"the valve plane of the ventricle is uncertain; {_CORRECT}"
    return None


def cautions(
    voxels: Voxels, fit: Fit, samples: Samples, orientation: Orientation
) -> dict[FindingCode, str]:
    """Findings about a usable fit, by code. Each ends a sentence that names the view."""
    found = {}
    # Where no ventricle was found, there is nothing for a correction to depart from.
    rival = fit.automatic if fit.automatic and fit.automatic.logit > _LEAST_LOGIT else None
    if rival and (sign := departure(fit, rival)):
        found[FindingCode.FIT_DOUBTFUL] = f"{sign}, which can make or hide a defect; check both."
    elif not _is_sure(fit):
        found[FindingCode.FIT_DOUBTFUL] = (
            "the ventricle was hard to outline, as when much of its wall is missing; check the "
            "contours."
        )
    if sign := suspicion(orientation) or contradiction(fit, orientation):
        found[FindingCode.ORIENTATION_DOUBTFUL] = (
            f"{sign}, so any wall or territory that is named may be the opposite one; check the "
            "slices."
        )
    if samples.overshadowed.mean() > 0.03:
        found[FindingCode.EXTRACARDIAC_ACTIVITY] = (
            "liver or gut as hot as the heart lies against the wall, and may hide or mimic a defect"
            " there."
        )
    rim_mm = samples.nodes_mm[-1:] - 6 * fit.wall.frame.axis
    if _unseen_share(voxels, np.concatenate([samples.nodes_mm + 4 * samples.normals, rim_mm])):
        found[FindingCode.FIELD_OF_VIEW] = (
            "the ventricle reaches the edge of the volume, where uptake may read low."
        )
    if _roughness(samples) > _MOST_ROUGHNESS:
        found[FindingCode.LOW_COUNTS] = (
            "the wall is noisy, as with low counts; small defects are unreliable."
        )
    return found


def _is_sure(fit: Fit) -> bool:
    return (
        fit.logit >= SURE_LOGIT
        and fit.axis_error_deg <= _SURE_AXIS_ERROR_DEG
        and fit.base_error_mm <= _MOST_BASE_ERROR_MM
    )


def _roughness(samples: Samples) -> float:
    """Noise beyond the apex, as a share of good wall. Scaled files do not keep true counts."""
    uptake = samples.uptake[6:20]
    smooth = ndimage.gaussian_filter(uptake, (2, 1), mode=("nearest", "wrap"))
    return float(np.median(np.abs(uptake - smooth)) / samples.level)


def _unseen_share(voxels: Voxels, points_mm: Floats) -> float:
    counts = voxels.counts
    index = np.rint(to_index(voxels.affine, points_mm)).astype(int).reshape(-1, 3)
    inside = index[((index >= 0) & (index < counts.shape)).all(axis=1)]
    unseen = len(index) - len(inside)
    for i, j, k in inside[counts[tuple(inside.T)] == 0]:
        # A field of view is convex, so a zero with counts on both sides was seen: it is a defect.
        lines = (counts[:, j, k], i), (counts[i, :, k], j), (counts[i, j], k)
        unseen += not any(line[:at].any() and line[at:].any() for line, at in lines)
    return unseen / len(index)
