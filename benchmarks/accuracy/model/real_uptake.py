"""A bundle on maps drawn from the uptake of real normal hearts, with defects put into them."""

from typing import Literal, NamedTuple

import numpy as np

from myopolar.domain.acquisition import Phase
from myopolar.domain.anatomy import SEGMENTS, VESSELS
from myopolar.domain.report import Report
from myopolar.domain.study import Floats
from myopolar.imaging.segments import IN_TERRITORY, segment_means, segments_to_grid
from myopolar.inference.perfusion.analyser import PerfusionAnalyser
from myopolar_train.simulation.maps.fields import Draw, distance_from, soften
from myopolar_train.simulation.maps.studies import study_of

# Per cent of the maximum, in AHA order, in 12 maps of 6 patients, model-labelled as near-uniform.
MEAN = np.array([75.0, 72, 69, 67, 75, 77, 87, 87, 84, 79, 85, 89, 85, 88, 82, 87, 84])
SD = np.array([8.0, 9, 6, 6, 6, 5, 8, 7, 6, 6, 5, 8, 7, 5, 4, 6, 5])

# The table does not say how segments vary together, so both ends are tried.
Spread = Literal["independent", "smooth"]
DEPTHS = (0.35, 0.20)

_PATCH_ANGLES_DEG = np.array([18.0, 270.0, 162.0])


class Detection(NamedTuple):
    """Fractions of studies. A defect is found when its own territory is positive."""

    called_normal: float
    territory: list[float]  # a defect of the whole territory, at each of `DEPTHS`
    patch: list[float]  # a rounded defect of about three segments, that deep at its centre only


def normal_maps(draw: Draw, spread: Spread) -> Floats:
    """Each segment has the table's mean and about its standard deviation."""
    if spread == "independent":
        segments = MEAN + SD * draw.rng.standard_normal((draw.n, SEGMENTS))
        maps: Floats = segments_to_grid(segments) + 2 * draw.smooth(0.3)
        return maps
    field = draw.smooth(0.5)
    field = field / segment_means(field).std()
    return np.asarray(soften(segments_to_grid(MEAN)) + field * soften(segments_to_grid(SD)))


def measure_real_uptake(
    analyser: PerfusionAnalyser, draw: Draw, spread: Spread, segmental: bool
) -> Detection:
    """Rest and stress are drawn independently, and defects go into stress."""
    stress, rest = normal_maps(draw, spread), normal_maps(draw, spread)
    vessels = np.arange(draw.n) % len(VESSELS)

    def reports(loss: Floats | float) -> list[Report | None]:
        pairs = np.stack([stress * (1 - loss), rest], axis=1)
        if segmental:
            pairs = segments_to_grid(segment_means(pairs))
        phases: list[dict[Phase, Floats]] = [{"stress": s, "rest": r} for s, r in pairs]
        outcomes = analyser.analyse([study_of(maps, segmental=segmental) for maps in phases])
        return [outcome.perfusion for outcome in outcomes]

    def found(loss: Floats) -> float:
        hits = zip(reports(loss), vessels, strict=True)
        return sum(bool(r and r.vessels[VESSELS[v]].defect.positive) for r, v in hits) / draw.n

    territory = soften(segments_to_grid(1.0 * IN_TERRITORY[vessels]))
    patch = np.exp2(-((distance_from(np.full(draw.n, 0.6), _PATCH_ANGLES_DEG[vessels]) / 0.9) ** 4))
    return Detection(
        sum(bool(report and not report.abnormal.positive) for report in reports(0)) / draw.n,
        [found(depth * territory) for depth in DEPTHS],
        [found(depth * patch) for depth in DEPTHS],
    )
