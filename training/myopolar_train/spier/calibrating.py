"""The calibrators of a classifier that has no outputs of its own for segments or studies."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple, get_args

import numpy as np

from myopolar.cohorts.measures import auc
from myopolar.domain.acquisition import Phase
from myopolar.domain.report import Evidence
from myopolar.domain.study import Floats
from myopolar.imaging.normal_limits import scale_to
from myopolar.imaging.occlusion import Occlusion
from myopolar.imaging.segments import IN_TERRITORY, Flags
from myopolar.inference.manifest import MIN_PER_CLASS, Calibration, Network
from myopolar.inference.perfusion.normal_database import NormalDatabase
from myopolar.inference.perfusion.scoring import Forward, score
from myopolar.inference.perfusion.views import given_stress
from myopolar_train.adaptation.calibrating import unchanged
from myopolar_train.adaptation.regression import fit_line
from myopolar_train.adaptation.site import class_counts
from myopolar_train.calibration import at_the_maps_threshold, calibrate
from myopolar_train.cohort.cases import Case
from myopolar_train.simulation.studies import simulate
from myopolar_train.spier.maps import Maps
from myopolar_train.spier.presets import INPUTS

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


def in_proportion(held_out: Maps, cases: Sequence[Case]) -> Maps:
    """Leave out as large a share of the normal studies as the abnormal ones have lost.

    A normal study's maps are known to be normal, but an abnormal study's may not have been read.
    """
    read = [any(m.abnormal for m in case.labels.maps) for case in cases if case.labels.abnormal]
    normal = [case for case in held_out.cases if case.labels.abnormal is False]
    surplus = set(normal[round(len(normal) * sum(read) / max(len(read), 1)) :])
    return held_out[np.array([case not in surplus for case, _ in held_out.sources])]


def refit(
    like: Calibration, logits: Floats, truth: Flags, evidence: Evidence, patients: tuple[int, int]
) -> Calibration:
    """With the threshold of `like`. A prior keeps a few well-parted patients from certainty."""
    slope, intercept = fit_line(logits, truth.astype(float), np.ones(len(truth)))
    line = like.model_copy(update={"slope": slope, "intercept": intercept, "evidence": evidence})
    return _counting(line, patients)


def _counting(line: Calibration, patients: tuple[int, int]) -> Calibration:
    return line.model_copy(update={"positives": patients[0], "negatives": patients[1]})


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
    vessels, segments = (
        _counting(calibrate(scores, labels, evidence, was.threshold, was.threshold_rule), sizes)
        for was, scores, labels in (
            (like.vessels, found[best].vessels, truth @ IN_TERRITORY.T),
            (like.segments, found[best].segments, truth),
        )
    )
    return Parts(best, vessels, segments)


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
        return _counting(unchanged(like), (0, 0)).model_copy(update={"evidence": "simulated"})
    stress, rest = (np.array([highest[case][p] for case in pairs]) for p in ("stress", "rest"))
    truth = np.array([case.labels.abnormal for case in pairs])
    likelier = np.maximum(stress, given_stress(rest, stress))
    return at_the_maps_threshold(refit(like, likelier, truth, evidence, sizes))
