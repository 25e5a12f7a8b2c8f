"""Perfusion defects, from those that shade into normal to dense ones over half the wall."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from myopolar.domain.anatomy import RINGS, SECTORS, SEGMENTS
from myopolar.domain.study import Floats
from myopolar.imaging.grid import turn_deg
from myopolar.imaging.logistic import expit
from myopolar.imaging.quantification import MILD_DEFICIT
from myopolar.imaging.segments import IN_TERRITORY, Flags, segment_means, segments_to_grid
from myopolar_train.simulation.maps.fields import ANGLE_DEG, RADIUS, Draw, distance_from, soften

Vessels = NDArray[np.int_]

# In the order LAD, LCx, RCA.
_PREVALENCE = (0.40, 0.27, 0.33)
_BED_ANGLE_DEG = np.array([25.0, 268.0, 168.0])
# Readers pass over one mildly low segment: a defect is two mild ones or a moderate one, at least.
_LEAST_SUMMED_LOSS = 0.25


class Lesion(NamedTuple):
    """One defect in each of n hearts; a depth of 0 is none."""

    shape: Floats  # (n, 23, 20), 0 to 1
    depth: Floats  # (n, 1, 1), the fraction of uptake lost at its core

    def abnormal_segments(self) -> Flags:
        """A segment is abnormal from a mean loss of 10%, or up to 20% at a deep defect's rim."""
        depth = self.depth[:, 0]
        least = np.clip(0.35 * depth, MILD_DEFICIT, 2 * MILD_DEFICIT)
        loss = segment_means(self.shape) * depth
        abnormal = loss >= least
        named: Flags = abnormal & (
            (loss * abnormal).sum(axis=1, keepdims=True) >= _LEAST_SUMMED_LOSS
        )
        return named


def lesions(draw: Draw, present: Flags) -> tuple[Lesion, Lesion]:
    """A defect at stress in the hearts that have one, and what is left of it at rest."""
    shape = np.zeros((draw.n, RINGS, SECTORS))
    kinds = draw.rng.choice(3, draw.n, p=(0.45, 0.3, 0.25))
    for kind, outline in enumerate((_bed, _patch, _block)):
        rows = np.flatnonzero(present.ravel() & (kinds == kind))
        shape[rows] = _shapes(Draw(draw.rng, len(rows)), outline)
    depth = present * (0.12 + 0.85 * draw.rng.beta(1.15, 2.1, present.shape))
    # Deep defects are more often scar. Of the rest, most clear and some improve.
    scar = draw.chance(0.15 + 0.5 * depth)
    left = np.where(scar, draw.uniform(0.9, 1.05), draw.chance(0.35) * draw.uniform(0.3, 0.8))
    return Lesion(shape, depth), Lesion(shape, np.minimum(depth * left, 0.98))


def widespread_ischaemia(draw: Draw, present: Flags) -> tuple[Lesion, Lesion]:
    """Two territories are low together at stress, so that the third looks bright."""
    territory = segments_to_grid(1.0 * IN_TERRITORY)[draw.rng.integers(3, size=draw.n)]
    bed = _bed(draw, draw.rng.integers(3, size=draw.n))
    spared = np.where(
        draw.chance(0.5), bed, np.where(draw.chance(0.5), territory, soften(territory))
    )
    shape = (1 - spared) * np.exp(draw.uniform(0, 0.25) * draw.smooth(0.9).clip(-2, 2))
    depth = present * draw.uniform(0.12, 0.4)
    return Lesion(shape, depth), Lesion(shape, depth * draw.chance(0.25) * draw.uniform(0, 0.5))


def _shapes(draw: Draw, outline: Callable[[Draw, Vessels], Floats]) -> Floats:
    vessel = draw.rng.choice(len(_PREVALENCE), draw.n, p=_PREVALENCE)
    shapes = outline(draw, vessel)
    mottled = shapes * np.exp(draw.uniform(0, 0.2) * draw.smooth(0.4))
    capped: Floats = np.minimum(mottled / shapes.max(axis=(1, 2), keepdims=True), 1)
    return capped


def _bed(draw: Draw, vessel: Vessels) -> Floats:
    """A strip of wall beyond a stenosis. The LAD's usually wraps the apex; the others' seldom."""
    lad = (vessel == 0)[:, None, None]
    centre_deg = draw.normal(_BED_ANGLE_DEG[vessel, None, None], 20)
    half_width_deg = draw.uniform(28, 62) + draw.chance(0.12) * draw.uniform(0, 45)
    softness = draw.uniform(0.15, 1)
    around = expit((half_width_deg - np.abs(turn_deg(ANGLE_DEG, centre_deg))) / (14 * softness))
    outer = np.where(lad, draw.uniform(0.45, 1.2), draw.uniform(0.75, 1.5))
    inner = np.where(lad, draw.uniform(-0.4, 0.3), draw.uniform(0, 0.6))
    along = expit((outer - RADIUS) / (0.07 * softness)) * expit(
        (RADIUS - inner) / (0.07 * softness)
    )
    wraps = draw.chance(np.where(lad, 0.65, 0.08) * (inner < 0.2))
    apex = wraps * expit((draw.uniform(0.15, 0.45) - RADIUS) / (0.06 * softness))
    return np.maximum(around * along, apex)


def _patch(draw: Draw, vessel: Vessels) -> Floats:
    """A rounded defect anywhere in a bed, as from a branch."""
    nearest = np.where(vessel == 0, 0.0, 0.35)[:, None, None]
    centre_deg = draw.normal(_BED_ANGLE_DEG[vessel, None, None], 28)
    distance = distance_from(draw.uniform(nearest, 0.88), centre_deg)
    return np.exp2(-((distance / draw.uniform(0.55, 1.25)) ** draw.uniform(2, 6)))


def _block(draw: Draw, vessel: Vessels) -> Floats:
    """Whole segments of one territory, from a single one to all of them."""
    territory = IN_TERRITORY[vessel]
    nearness = segment_means(-distance_from(draw.uniform(0, 1), draw.uniform(0, 360)))
    rank = np.where(territory, -nearness, np.inf).argsort(axis=1).argsort(axis=1)
    count = np.where(draw.chance(0.45)[:, 0], SEGMENTS, draw.rng.integers(1, 6, (draw.n, 1)))
    block = segments_to_grid((territory & (rank < count)).astype(float))
    return np.where(draw.chance(0.5), block, soften(block))
