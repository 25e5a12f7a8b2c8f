"""A bundle on simulated studies that it has not seen: maps, phantoms and deepening defects."""

from dataclasses import dataclass
from itertools import islice
from typing import Literal, NamedTuple, get_args

import numpy as np

from myopolar.cohorts.measures import Agreement, agreement, auc, calibration_error
from myopolar.domain.acquisition import Phase
from myopolar.domain.anatomy import SEGMENTS, VESSELS
from myopolar.domain.study import Floats
from myopolar.imaging.occlusion import Occlusion
from myopolar.imaging.segments import (
    IN_TERRITORY,
    Flags,
    segment_means,
    segments_to_grid,
    territory_maxima,
)
from myopolar.inference.bundle import Bundle
from myopolar.inference.perfusion.analyser import PerfusionAnalyser
from myopolar.inference.perfusion.normal_database import NormalDatabase
from myopolar.inference.perfusion.scoring import OnnxNetwork, score
from myopolar_train.simulation.maps.fields import Draw
from myopolar_train.simulation.maps.normal import acquired, normal_hearts
from myopolar_train.simulation.maps.studies import SimulatedStudies, study_of
from myopolar_train.simulation.volumes.pairs import mapped_pairs


@dataclass(frozen=True, slots=True)
class PhaseFigures:
    """Segments and vessels are counted on the abnormal maps alone."""

    maps: Agreement
    segments: Agreement
    vessels: list[float]


@dataclass(frozen=True, slots=True)
class SimulatedFigures:
    """From reports, as a caller gets them."""

    phases: dict[Phase, PhaseFigures]
    study: Agreement
    calibration_errors: dict[str, float]
    nondiagnostic: int


def measure_simulated(analyser: PerfusionAnalyser, simulated: SimulatedStudies) -> SimulatedFigures:
    """Nondiagnostic studies are counted, and left out of the rest."""
    outcomes = analyser.analyse(list(simulated.studies()))
    read = np.array([outcome.perfusion is not None for outcome in outcomes])
    reports = [outcome.perfusion for outcome in outcomes if outcome.perfusion]
    phases, errors = {}, {}
    for column, (phase, truth) in enumerate(simulated.maps.items()):
        maps = [report.maps[column] for report in reports]
        abnormal, segments = truth.abnormal[read], truth.segments[read]
        named = np.array([[segment.positive for segment in m.segments] for m in maps])
        phases[phase] = PhaseFigures(
            agreement([m.abnormal.positive for m in maps], abnormal),
            agreement(named[abnormal], segments[abnormal]),
            (named @ IN_TERRITORY.T == truth.vessels[read])[abnormal].mean(axis=0).tolist(),
        )
        errors[f"{phase} map"] = calibration_error([m.abnormal.probability for m in maps], abnormal)
        errors[f"{phase} segments"] = calibration_error(
            [[segment.probability for segment in m.segments] for m in maps], segments
        )
    errors["territories"] = calibration_error(
        [[report.vessels[vessel].defect.probability for vessel in VESSELS] for report in reports],
        (simulated.maps["stress"].vessels | simulated.maps["rest"].vessels)[read],
    )
    abnormal = simulated.abnormal[read]
    errors["study"] = calibration_error([r.abnormal.probability for r in reports], abnormal)
    study = agreement([report.abnormal.positive for report in reports], abnormal)
    return SimulatedFigures(phases, study, errors, int((~read).sum()))


class VerdictFigures(NamedTuple):
    """On studies that all have the same views. The last three are shares."""

    auc: float
    calibration_error: float
    equivocal: float
    falsely_normal: float  # of the abnormal studies
    falsely_abnormal: float  # of the normal ones


def measure_verdicts(analyser: PerfusionAnalyser, simulated: SimulatedStudies) -> VerdictFigures:
    """Nondiagnostic studies are left out."""
    outcomes = analyser.analyse(list(simulated.studies()))
    truth = simulated.abnormal[[outcome.perfusion is not None for outcome in outcomes]]
    reports = [outcome.perfusion for outcome in outcomes if outcome.perfusion]
    chances = [report.abnormal.probability for report in reports]
    verdicts = np.array([report.verdict for report in reports])
    return VerdictFigures(
        auc(chances, truth).value,
        calibration_error(chances, truth),
        np.mean(verdicts == "equivocal"),
        np.mean(verdicts[truth] == "normal"),
        np.mean(verdicts[~truth] == "abnormal"),
    )


def compare_localization(
    bundle: Bundle, simulated: SimulatedStudies
) -> dict[str, tuple[float, float]]:
    """Each method's AUC for segments and for territories, on the abnormal stress maps."""
    network, truth = bundle.perfusion.networks["stress"], simulated.maps["stress"]
    forward = OnnxNetwork(bundle.files[network.file])
    normals = NormalDatabase.from_json(bundle.files[bundle.perfusion.limits])
    scaled, normal = (part[truth.abnormal] for part in simulated.scaled("stress", normals))
    methods: list[Literal["head"] | Occlusion] = [*get_args(Occlusion), "head"]
    areas: dict[str, tuple[float, float]] = {}
    for method in methods:
        scores = score(forward, network.inputs, method, scaled, normal)
        areas[method] = (
            auc(scores.segments, truth.segments[truth.abnormal]).value,
            auc(scores.vessels, truth.vessels[truth.abnormal]).value,
        )
    return areas


_MODERATE_LOSS = 0.25
_NO_LOSS = 0.02


def measure_phantoms(analyser: PerfusionAnalyser, seed: int, patients: int) -> dict[str, Flags]:
    """For each kind of case, which were called rightly. Nondiagnostic counts as wrong."""
    pairs = list(islice(mapped_pairs(seed, diseased_share=0.5), patients))
    outcomes = analyser.analyse([study_of({"stress": p.stress, "rest": p.rest}) for p in pairs])
    reports = [outcome.perfusion for outcome in outcomes]
    named, passed = (
        np.array(
            [[bool(r and r.vessels[v].defect.positive == call) for v in VESSELS] for r in reports]
        )
        for call in (True, False)
    )
    loss = territory_maxima(segment_means(np.array([pair.stress_loss for pair in pairs])))
    healthy = np.asarray((loss < _NO_LOSS).all(axis=1))
    return {
        "Normal hearts called normal": np.asarray(passed[healthy].all(axis=1)),
        "Territories with a segment 25% or more down, named": named[loss >= _MODERATE_LOSS],
        "Spared territories of diseased hearts, not named": passed[
            (loss < _NO_LOSS) & ~healthy[:, None]
        ],
    }


FALL_TOLERANCE = 0.03
DEEPENING_DEPTHS = np.array([0, 0.05, 0.1, 0.15, 0.2, 0.3, 0.45, 0.7])


def deepened(analyser: PerfusionAnalyser, draw: Draw, segments: int) -> Floats:
    """(n, depths): the territory's probability as so many of its segments are lowered at stress."""
    hearts = acquired(draw, normal_hearts(draw, draw.chance(0.5)))
    vessels = np.arange(draw.n) % len(VESSELS)
    order = draw.rng.random((draw.n, SEGMENTS)) - IN_TERRITORY[vessels]
    outlines = segments_to_grid(1.0 * (order.argsort(axis=1).argsort(axis=1) < segments))
    chances = []
    for heart, outline, vessel in zip(hearts, outlines, vessels, strict=True):
        studies = [
            study_of({"stress": heart * (1 - depth * outline)}) for depth in DEEPENING_DEPTHS
        ]
        reports = [outcome.perfusion for outcome in analyser.analyse(studies)]
        chances.append([r.vessels[VESSELS[vessel]].defect.probability if r else 0 for r in reports])
    return np.array(chances)


def largest_falls(chances: Floats) -> Floats:
    """Each row's largest drop below an earlier value."""
    largest: Floats = (np.maximum.accumulate(chances, axis=1) - chances).max(axis=1)
    return largest
