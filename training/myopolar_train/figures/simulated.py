"""A bundle on simulated studies that it has not seen."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from myopolar.cohorts.measures import Agreement, agreement, auc, calibration_error
from myopolar.domain.acquisition import Phase
from myopolar.domain.anatomy import VESSELS
from myopolar.imaging.occlusion import Occlusion
from myopolar.imaging.segments import IN_TERRITORY
from myopolar.inference.bundle import Bundle
from myopolar.inference.perfusion.analyser import PerfusionAnalyser
from myopolar.inference.perfusion.normal_database import NormalDatabase
from myopolar.inference.perfusion.scoring import OnnxNetwork, score
from myopolar_train.simulation.studies import Simulated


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


def measure_simulated(analyser: PerfusionAnalyser, simulated: Simulated) -> SimulatedFigures:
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


def compare_localization(bundle: Bundle, simulated: Simulated) -> dict[str, tuple[float, float]]:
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
