"""One heart seen several times: the views agree on where its wall ends."""

from dataclasses import replace

import numpy as np

from app.imaging.ventricle.fit import Fit

_MOST_SHIFT_MM = 6.0


def harmonized(fits: list[Fit]) -> list[Fit]:
    """Give every view the same valve tilt, and the same length for its width.

    Each keeps its own centre and axis, since the patient moves between scans, and its own size,
    since the cavity may dilate. The surer view counts for more. A caller's base is never moved.
    """
    if len(fits) < 2:
        return fits
    weights = [1 / max(0.5 if fit.corrected else fit.base_error_mm, 0.5) ** 2 for fit in fits]
    widths = np.sqrt([fit.wall.radius_mm for fit in fits])
    slenderness = np.average([fit.wall.length_mm for fit in fits] / widths, weights=weights)
    tilt = np.average([fit.wall.tilt for fit in fits], axis=0, weights=weights)

    def shared(fit: Fit, width: float) -> Fit:
        longer_mm = 0 if fit.corrected else slenderness * width - fit.wall.length_mm
        base_mm = fit.wall.base_mm + float(np.clip(longer_mm, -_MOST_SHIFT_MM, _MOST_SHIFT_MM))
        return replace(fit, wall=replace(fit.wall, base_mm=base_mm, tilt=tilt))

    return list(map(shared, fits, widths))
