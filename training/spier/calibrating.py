"""The calibrators of a classifier that has no outputs of its own for segments or studies."""

from collections import defaultdict
from typing import NamedTuple, get_args

import numpy as np

from app.cohorts.measures import auc
from app.cohorts.sizes import MIN_PER_CLASS
from app.domain.acquisition import Phase
from app.domain.report import Evidence
from app.domain.study import Floats
from app.imaging.limits import scale_to
from app.imaging.localization import Occlusion
from app.imaging.segments import IN_TERRITORY, Flags
from app.inference.manifest import Calibration, Network
from app.inference.normal_database import NormalDatabase
from app.inference.scoring import Forward, score
from app.inference.views import given_stress
from training.adaptation.calibrating import unchanged
from training.adaptation.site import class_counts
from training.calibration import at_the_maps_threshold, calibrate
from training.cohort.cases import Case
from training.simulation.studies import simulate
from training.spier.maps import Maps
from training.spier.presets import INPUTS

_SIMULATED_STUDIES = 400


class Examples(NamedTuple):
    """Maps whose segments are known."""

    scaled: Floats  # (n, 460)
    normal: Floats  # (n, 460)
    segments: Flags  # (n, 17)
    evidence: Evidence
    class_sizes: tuple[int, int]


class Parts(NamedTuple):
    """The fields of a `Network` that say where a defect lies."""

    localization: Occlusion
    vessels: Calibration
    segments: Calibration


def refit(
    like: Calibration, scores: Floats, truth: Flags, evidence: Evidence, patients: tuple[int, int]
) -> Calibration:
    """With the threshold of `like`. Patients are counted, however many scores each one gives."""
    fitted = calibrate(scores, truth, evidence, like.threshold, like.threshold_rule)
    return fitted.model_copy(update={"positives": patients[0], "negatives": patients[1]})


def marked_examples(maps: Maps, normals: NormalDatabase, evidence: Evidence) -> Examples | None:
    """The abnormal maps whose segments were read, and the same share of the normal maps."""
    share = maps.marked.sum() / maps.abnormal.sum()
    healthy = np.flatnonzero(~maps.abnormal)
    maps = maps[np.r_[np.flatnonzero(maps.marked), healthy[: round(share * len(healthy))]]]
    if min(maps.class_sizes()) < MIN_PER_CLASS:
        return None
    normal = np.array(
        [
            normals.of_map(case.study.maps[place], case.study.identity.patient.sex).mean
            for case, place in maps.sources
        ]
    )
    scaled = scale_to(normal, maps.values)
    return Examples(scaled, normal, maps.segments, evidence, maps.class_sizes())


def simulated_examples(phase: Phase, normals: NormalDatabase, seed: int) -> Examples:
    """For a cohort with too few segment labels."""
    simulated = simulate(np.random.default_rng(seed), _SIMULATED_STUDIES)
    truth = simulated.maps[phase]
    sizes = int(truth.abnormal.sum()), int((~truth.abnormal).sum())
    return Examples(*simulated.scaled(phase, normals), truth.segments, "simulated", sizes)


def calibrate_parts(network: Forward, examples: Examples, like: Network) -> Parts:
    """Take the occlusion method that best tells the segments of the abnormal maps apart."""
    scaled, normal, truth, evidence, sizes = examples
    abnormal = truth.any(axis=1)
    found = {name: score(network, INPUTS, name, scaled, normal) for name in get_args(Occlusion)}
    best = max(found, key=lambda name: auc(found[name].segments[abnormal], truth[abnormal]).value)
    return Parts(
        best,
        refit(like.vessels, found[best].vessels, truth @ IN_TERRITORY.T, evidence, sizes),
        refit(like.segments, found[best].segments, truth, evidence, sizes),
    )


def calibrate_pairs(
    maps: Maps, logits: Floats, like: Calibration, evidence: Evidence
) -> Calibration:
    """The calibration of a study with both phases, from its maps' `logits` where not NaN."""
    highest: dict[Case, dict[str, float]] = defaultdict(dict)
    for (case, _), phase, logit in zip(maps.sources, maps.phases, logits.tolist(), strict=True):
        if case.labels.abnormal is not None and not np.isnan(logit):
            highest[case][phase] = max(logit, highest[case].get(phase, -np.inf))
    pairs = [case for case, phases in highest.items() if len(phases) == 2]
    sizes = class_counts((case, case.labels.abnormal) for case in pairs)
    if min(sizes) < MIN_PER_CLASS:
        # The likelier map's probability stands, and claims no evidence from studies.
        unfitted = {"evidence": "simulated", "positives": 0, "negatives": 0}
        return unchanged(like).model_copy(update=unfitted)
    stress, rest = (np.array([highest[case][p] for case in pairs]) for p in ("stress", "rest"))
    truth = np.array([case.labels.abnormal for case in pairs])
    likelier = np.maximum(stress, given_stress(rest, stress))
    return at_the_maps_threshold(refit(like, likelier, truth, evidence, sizes))
