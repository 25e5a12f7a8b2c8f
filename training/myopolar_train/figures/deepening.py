"""How far a territory's probability falls while its defect is deepened."""

import numpy as np

from myopolar.domain.anatomy import SEGMENTS, VESSELS
from myopolar.domain.study import Floats
from myopolar.imaging.segments import IN_TERRITORY, segments_to_grid
from myopolar.inference.perfusion.analyser import PerfusionAnalyser
from myopolar_train.simulation.fields import Draw
from myopolar_train.simulation.normal import acquired, normal_hearts
from myopolar_train.simulation.studies import study_of

TOLERANCE = 0.03
DEPTHS = np.array([0, 0.05, 0.1, 0.15, 0.2, 0.3, 0.45, 0.7])


def deepened(analyser: PerfusionAnalyser, draw: Draw, segments: int) -> Floats:
    """(n, depths): the territory's probability as so many of its segments are lowered at stress."""
    hearts = acquired(draw, normal_hearts(draw, draw.chance(0.5)))
    vessels = np.arange(draw.n) % len(VESSELS)
    order = draw.rng.random((draw.n, SEGMENTS)) - IN_TERRITORY[vessels]
    outlines = segments_to_grid(1.0 * (order.argsort(axis=1).argsort(axis=1) < segments))
    chances = []
    for heart, outline, vessel in zip(hearts, outlines, vessels, strict=True):
        studies = [study_of({"stress": heart * (1 - depth * outline)}) for depth in DEPTHS]
        reports = [outcome.perfusion for outcome in analyser.analyse(studies)]
        chances.append([r.vessels[VESSELS[vessel]].defect.probability if r else 0 for r in reports])
    return np.array(chances)


def falls(chances: Floats) -> Floats:
    """Each row's largest drop below an earlier value."""
    largest: Floats = (np.maximum.accumulate(chances, axis=1) - chances).max(axis=1)
    return largest
