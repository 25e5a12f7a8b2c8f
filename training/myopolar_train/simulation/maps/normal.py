"""Normal hearts that differ as much as real ones do, between patients and between cameras."""

import numpy as np

from myopolar.domain.anatomy import SEGMENTS
from myopolar.domain.study import Floats
from myopolar.imaging.segments import Flags, segments_to_grid
from myopolar_train.simulation.maps.fields import (
    ANGLE_DEG,
    RADIUS,
    Draw,
    bell,
    distance_from,
    ramp,
    soften,
    wall,
)


def normal_hearts(draw: Draw, female: Flags) -> Floats:
    """What a patient's rest and stress maps have in common."""
    hearts: Floats = np.multiply(*hearts_and_shadows(draw, female))
    return hearts


def hearts_and_shadows(
    draw: Draw, female: Flags, camera: Draw | None = None
) -> tuple[Floats, Floats]:
    """Normal hearts as two factors. The second is soft tissue, which another view changes.

    Each has a camera of its own, unless one `camera`, which corrects no attenuation, is given.
    """
    corrected = camera.chance(0) if camera else draw.chance(0.25)
    camera = camera or draw
    blotchy = np.exp(camera.chance(0.3) * camera.uniform(0.02, 0.09) * draw.smooth(0.5))
    profile, shadows = _profile(camera, corrected), _attenuation(draw, female, corrected)
    return profile * blotchy * _unevenness(draw), shadows


def acquired(draw: Draw, hearts: Floats) -> Floats:
    """One acquisition of each heart, with its own valve plane, hot spots and unevenness."""
    mishaps, texture = acquisition(draw)
    return hearts * mishaps * texture


def acquisition(draw: Draw) -> tuple[Floats, Floats]:
    """Two factors: a misplaced valve plane and spill from the gut; hot spots and unevenness."""
    tilt = (1 + np.cos(np.radians(ANGLE_DEG - draw.uniform(0, 360)))) / 2
    overshoot = draw.chance(0.25) * draw.skewed(0.6) * ramp(draw.uniform(0.8, 0.92))
    spill = draw.chance(0.12) * draw.skewed(0.45)
    papillary = distance_from(draw.uniform(0.25, 0.85), draw.uniform(0, 360))
    gut = distance_from(draw.uniform(0.4, 1), draw.normal(185, 30))
    valve = 1 - overshoot * (1 - draw.uniform(0, 1) * tilt)
    mishaps = valve * (1 + spill * bell(gut, draw.uniform(0.25, 0.6)))
    hot = 1 + draw.chance(0.4) * draw.skewed(0.25) * bell(papillary, draw.uniform(0.2, 0.45))
    return mishaps, hot * np.exp(draw.skewed(0.06) * draw.smooth(0.2)) * _unevenness(draw)


def heavy_shadows(draw: Draw, female: Flags) -> Floats:
    """A diaphragm or breast that mimics a defect, as in patients who are given a second view."""
    angle_deg = draw.normal(np.where(female & draw.chance(0.7), 5, 178), 15)
    place = distance_from(draw.uniform(0.5, 0.9), angle_deg)
    return 1 - draw.chance(0.15) * draw.uniform(0.1, 0.3) * bell(place, draw.uniform(0.5, 0.8))


def shadows_when_prone(draw: Draw, shadows: Floats) -> Floats:
    """Most of the diaphragm and breast move away, and the sternum and table come in front."""
    sternum = distance_from(draw.uniform(0.4, 0.9), draw.normal(45, 20))
    new = 1 - draw.skewed(0.2) * bell(sternum, draw.uniform(0.45, 0.8))
    return shadows ** draw.uniform(0, 0.6) * new


def shadows_when_corrected(draw: Draw, shadows: Floats) -> Floats:
    """Correction can go too far, thins the apex, and marks a wall where the CT is misaligned."""
    apex = bell(distance_from(draw.skewed(0.2), draw.uniform(0, 360)), draw.uniform(0.25, 0.6))
    edge = bell(distance_from(draw.uniform(0.2, 0.7), draw.normal(330, 35)), 0.6)
    misaligned = draw.chance(0.15) * draw.skewed(0.3)
    left: Floats = shadows ** draw.uniform(-0.2, 0.4)
    return left * (1 - draw.skewed(0.18) * apex) * (1 - misaligned * edge)


def _profile(draw: Draw, corrected: Flags) -> Floats:
    fall_off = draw.chance(0.85) * draw.uniform(0, 0.3) * ramp(draw.uniform(0.5, 0.8))
    depth = draw.skewed(np.where(corrected, 0.05, 0.2)) * RADIUS  # the base lies deepest
    # Under a flat valve plane the map runs on into the membranous septum.
    membranous = np.where(draw.chance(0.25), draw.uniform(0.15, 0.65), draw.skewed(0.2))
    septum = wall(draw.normal(95, 12), draw.uniform(30, 50)) * ramp(draw.uniform(0.65, 0.85))
    # Attenuation hides the thinness of the apex, and correction brings it out.
    thinning = draw.skewed(np.where(corrected, 0.22, 0.08)) - draw.skewed(0.08)
    apex = bell(distance_from(draw.skewed(0.2), draw.uniform(0, 360)), draw.uniform(0.25, 0.6))
    lateral = draw.normal(0.025, 0.03) * np.cos(np.radians(ANGLE_DEG - draw.normal(285, 25)))
    return (
        (1 - fall_off)
        * (1 - depth)
        * (1 - membranous * septum)
        * (1 - thinning * apex)
        * (1 + lateral * np.minimum(RADIUS / 0.5, 1))
    )


def _attenuation(draw: Draw, female: Flags, corrected: Flags) -> Floats:
    """Men are lower inferiorly and women anteriorly (Cuberas-Borrós et al., 2010)."""
    uncorrected = np.where(corrected, 0.3, 1)
    diaphragm = uncorrected * draw.uniform(0, np.where(female, 0.12, 0.21))
    inferior = wall(draw.normal(175, 15), draw.uniform(28, 50)) * (0.5 + 0.6 * RADIUS)
    breast = uncorrected * draw.skewed(np.where(female, 0.32, 0.12))
    anterior = distance_from(draw.uniform(0.5, 0.9), draw.normal(5, 20))
    return (1 - diaphragm * inferior) * (1 - breast * bell(anterior, draw.uniform(0.45, 0.8)))


def _unevenness(draw: Draw) -> Floats:
    by_segment = segments_to_grid(draw.rng.standard_t(5, (draw.n, SEGMENTS)).clip(-4, 4))
    by_segment = np.where(draw.chance(0.5), by_segment, 1.3 * soften(by_segment))
    field = (
        draw.uniform(0.01, 0.035) * draw.smooth(0.9)
        + draw.uniform(0.01, 0.045) * draw.smooth(0.4)
        + draw.chance(0.6) * draw.uniform(0, 0.06) * by_segment
    )
    # The apex is nearest the camera, and far from the valve plane, the diaphragm and the gut.
    return np.exp(field * np.minimum(0.5 + 1.2 * RADIUS, 1))
